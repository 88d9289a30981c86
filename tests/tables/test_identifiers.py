import numpy as np
import pytest

from measurefit.encoding.usable import is_id

RANDOM = np.random.default_rng(0)
SCATTERED = RANDOM.choice(90_000_000, 300, replace=False) + 10_000_000
SORTED = np.sort(RANDOM.choice(90_000, 300, replace=False) + 30_000)
PACKED = RANDOM.permutation(400)[:300] + 150


def taken_for_id(uploads, name, values):
    info = uploads.upload(f"{name},y\n" + "".join(f"{value},a\n" for value in values), header=True).info
    return is_id(info.columns[0], info.rows)


@pytest.mark.parametrize(
    "name",
    ["CustomerId", "customer_id", "ID", "userid", "id_client", "Account Number", "InvoiceNo", "customer", "orderID2"],
)
def test_different_integers_under_the_name_of_an_id_are_ids(uploads, name):
    assert taken_for_id(uploads, name, SCATTERED)
    assert taken_for_id(uploads, name, ["", *SORTED, SORTED[0]])
    assert not taken_for_id(uploads, name, SCATTERED % 7)


@pytest.mark.parametrize(
    "name",
    ["salary", "paid", "bid", "lipid", "x", "reynolds_number", "number_of_users", "price_index", "loan", "index"],
)
def test_a_measurement_is_no_id_however_its_values_lie(uploads, name):
    assert not any(taken_for_id(uploads, name, values) for values in (SCATTERED, SORTED, SORTED[::-1], PACKED))


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("row", range(1, 31), True),
        ("No.", range(501, 531), True),
        ("instant", range(1, 301), True),
        ("age", range(20, 80), False),
        ("age", range(100), False),
        ("customer_age", range(100), False),
        ("Alter", range(20, 80), False),
        ("year", range(1800, 2025), False),
    ],
)
def test_consecutive_integers_are_row_numbers_unless_they_measure(uploads, name, values, expected):
    assert taken_for_id(uploads, name, values) is expected
