import numpy as np
import pytest

from measurefit.model.compatibility import breaking_changes
from tests.problems import Workshop, churn, logins

QUICK = {"params": {"C": 100, "basis": "linear"}, "validation": {"method": "none"}}
TABLE = churn().assign(customer=np.arange(600), account=np.arange(600) + 1000)
FIELDS = QUICK | {"id_column": "customer", "ignore": ["noise"]}


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return Workshop(tmp_path_factory.mktemp("compatibility")).train(TABLE, **FIELDS)


@pytest.mark.parametrize(
    ("table", "fields", "difference"),
    [
        (TABLE.rename(columns={"churned": "left"}), {"target": "left"}, "its target is 'left'"),
        (TABLE, {"positive_label": "no"}, '"no" (positive)'),
        (TABLE.assign(churned=(TABLE.churned == "yes") * 1), {}, "1 (positive) and 0"),
        (TABLE, {"ignore": []}, "does not: 'noise'"),
        (TABLE.assign(tenure=np.where(TABLE.tenure < 12, "new", "old")), {}, "'tenure' as category, not as number"),
        (TABLE, {"id_column": "account"}, "its id column is 'account'"),
        (TABLE, {"id_column": None}, "no id column"),
    ],
)
def test_a_change_that_would_break_a_caller_is_named(shop, old, table, fields, difference):
    [change] = breaking_changes(old, shop.train(table, **FIELDS | fields))
    assert difference in change


def test_fewer_columns_and_names_in_another_case_break_nobody(shop, old):
    table = TABLE.drop(columns="plan").rename(columns={"tenure": "Tenure"})
    assert breaking_changes(old, shop.train(table, **FIELDS)) == []


def test_a_model_that_refuses_as_of_cannot_replace_one_that_takes_it(shop):
    table = logins("2024-06-30")
    [change] = breaking_changes(shop.train(table, as_of="2024-06-30", **QUICK), shop.train(table, **QUICK))
    assert "as_of" in change
