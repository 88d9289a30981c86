"""The same cells give the same values and ids as JSON rows, tensors, a frame, a file and a stored dataset."""

import csv
import io

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from measurefit.problems import InputError
from measurefit.tables.schema import Column
from measurefit.tables.scoring.frames import read_frame
from measurefit.tables.scoring.rows import RowReader


def as_csv(table, delimiter=","):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows([list(table), *zip(*table.values(), strict=True)])
    return file.getvalue()


def table_of(cells, **more):
    return {"x": list(cells), "y": ["a"] * len(cells)} | more


def stored(uploads, reader, content, **options):
    table = uploads.upload(content, **options)
    ids = {column.name: table.ids(column) for column in reader.optional}
    return uploads.values(table.batches(reader.columns), reader.columns) | ids


def routes(uploads, reader, table, delimiter=",", **options):
    """Functions that each give the values by one route. Only the upload gets the options."""
    columns, rows = reader.columns + reader.optional, pd.DataFrame(table, dtype=object).to_dict("records")
    return {
        "json": lambda: uploads.score_rows(reader, rows),
        "tensors": lambda: uploads.values([reader.read_columns(table, len(rows))], columns),
        "frame": lambda: uploads.values([read_frame(reader, pd.DataFrame(table))], columns),
        "file": lambda: uploads.score_file(reader, as_csv(table, delimiter))[0],
        "dataset": lambda: stored(uploads, reader, as_csv(table, delimiter), **options),
    }


def assert_everywhere(expected, *arguments, **options):
    found = {name: route()["x"] for name, route in routes(*arguments, **options).items()}
    assert found == dict.fromkeys(found, expected)


IDS = ["C536001", "12E3", "007", "+4915112345678", "1.10", "1e3", "NA", "-999", "$5", "1234567890123456789", "1,234"]


@pytest.mark.parametrize("odd", IDS)
@pytest.mark.parametrize("place", [0, 59])
def test_an_id_comes_back_as_it_was_written(uploads, small_blocks, odd, place):
    ids = [str(536000 + n) for n in range(60)]
    ids[place] = odd
    assert_everywhere(ids, uploads, RowReader([], [Column(name="x", type="category")]), table_of(ids), missing="-999")


def test_ids_are_integers_only_if_the_model_and_all_the_cells_say_so(uploads):
    numbers, words = (Column(name="x", type=kind) for kind in ("number", "category"))
    plain, signed = (uploads.upload(as_csv(table_of(ids))) for ids in (["7", "", "8"], ["7", "+8"]))
    assert (plain.ids(numbers), plain.ids(words, 2), signed.ids(numbers)) == ([7, None, 8], ["8"], [7, "+8"])
    assert plain.has_integer_ids(numbers)
    assert not plain.has_integer_ids(words)
    assert not signed.has_integer_ids(numbers)
    assert plain.ids(Column(name="other", type="number")) == []


@pytest.mark.parametrize(
    "cells",
    [
        ["1.10", "1.1", "2.5", "007", "1e3"],
        ["1.10", "2.50", "3.25"],
        ["20240505.123456789", "20240505.123456781"],
        ["31/01/2024", "01/02/2024"],
        ["2024-01-31T10:00:00+02:00"],
        ["5%", "10%"],
    ],
)
def test_numbers_and_dates_are_levels_as_they_were_written(uploads, cells):
    assert_everywhere(cells, uploads, RowReader([Column(name="x", type="category")]), table_of(cells))


NUMERALS = st.one_of(
    st.from_regex(r"\A[-+]?[0-9]{1,3}(\.[0-9]{1,4})?([eE][-+]?[01]?[0-9])?\Z"),
    st.integers(-(10**20), 10**20).map(str),
    st.floats(-1e9, 1e9).map(str),
    st.sampled_from(["", "NA", " 5 ", "-0", "5.", ".5", "1.50e+01", "1.5E-00"]),
)


@settings(max_examples=150)
@given(st.lists(NUMERALS, min_size=1, max_size=8), st.sampled_from(["number", "category", "id"]), st.booleans())
def test_generated_cells_read_alike_by_every_route(uploads, cells, kind, declared):
    column = Column(name="x", type="number" if kind == "id" else kind)
    reader = RowReader([], [column]) if kind == "id" else RowReader([column])
    ways = routes(uploads, reader, table_of(cells), types="x:number" if declared else None)
    found = [route() for route in ways.values()]
    assert found == found[:1] * len(found)


@pytest.mark.parametrize(
    ("trained", "cell", "unit"),
    [
        ("68 kg", "150 lb", "lb"),
        ("68kg", "150lb", "lb"),
        ("$5", "€5", "€"),
        ("68", "68%", "%"),
        ("5%", "$5", r"\$"),
        ("68", "150 lb", "lb"),
    ],
)
def test_another_unit_is_refused_by_name(uploads, trained, cell, unit):
    for route in routes(uploads, uploads.reader(as_csv(table_of([trained]))), table_of([cell] * 3)).values():
        with pytest.raises(InputError, match=f"'x'.* is in '{unit}'"):
            route()


def test_bare_numbers_are_in_the_unit_of_training(uploads):
    assert_everywhere([70, 71], uploads, uploads.reader("x,y\n68 kg,a\n"), table_of(["70", "71"]))


def test_a_currency_is_the_same_by_its_sign_and_by_its_code(uploads):
    assert_everywhere([5, 6], uploads, uploads.reader("x,y\n€68,a\n"), table_of(["EUR 5", "6 EUR"]))


def test_the_files_of_one_dataset_have_to_state_the_same_units(uploads):
    with pytest.raises(InputError, match=r"'w' is in 'kg' .* in 'lb'"):
        uploads.upload(*(f"w,h\n{unit},cm\n70,180\n" for unit in ("kg", "lb")))


def test_the_option_gives_the_order_of_bare_digits_too(uploads):
    reader = RowReader([uploads.upload("x,y\n31012024,a\n", types="x:datetime").info.column("x").bare()])
    text, expected = "x,y\n02032024,a\n", {"x": ["2024-02-03"]}
    assert uploads.score_file(reader, text, date_order="mdy")[0] == expected
    assert stored(uploads, reader, text, date_order="mdy", types="x:datetime") == expected


def test_a_row_of_units_is_left_out_and_has_to_agree_with_training(uploads):
    text = "w,h\n{},cm\n70,180\n"
    for training in ("w,h,y\n68,170,a\n", "w,h,y\n[kg],[cm],\n68,170,a\n69,171,b\n", "w,h,y\n68 kg,170,a\n"):
        reader = uploads.reader(training)
        assert uploads.score_file(reader, text.format("kg"))[0] == {"w": [70], "h": [180]}
        assert stored(uploads, reader, text.format("kg")) == {"w": [70], "h": [180]}
        for route in (uploads.score_file, lambda *given: stored(uploads, *given)) if "kg" in training else ():
            with pytest.raises(InputError, match="'w' is in 'lb', and training was in 'kg'"):
                route(reader, text.format("lb"))


def test_titles_units_and_totals_are_left_out_of_a_file_to_score(uploads):
    text = "Monthly report\n\nname,w,h\n,kg,cm\nal,70,180\nbo,60,170\nTotal,130,350\n"
    reader = uploads.reader("w,h,y\n68,170,a\n")
    assert uploads.score_file(reader, text)[0] == stored(uploads, reader, text) == {"w": [70, 60], "h": [180, 170]}


def test_a_decimal_mark_that_the_cells_leave_open_is_that_of_training(uploads):
    assert_everywhere([1.234, 7], uploads, uploads.reader('x,y\n"2,5",a\n'), table_of(["1,234", "7"]))
    other = table_of(["1.234", "7"], z=["0.5", "1.5"])
    assert_everywhere([1234, 7], uploads, uploads.reader("x;y\n2,5;a\n"), other, ";")


def test_a_file_and_a_dataset_take_the_mark_from_a_column_that_the_model_does_not_read(uploads):
    reader, text = uploads.reader("x,y\n2.5,a\n"), "x;z\n1,234;0,5\n"
    assert uploads.score_file(reader, text)[0] == stored(uploads, reader, text) == {"x": [1.234]}


def test_a_mark_that_shows_only_after_rows_were_read_by_another_is_refused(uploads, small_blocks):
    with pytest.raises(InputError, match="`decimal` to `,`"):
        uploads.score_file(uploads.reader("x,y\n2.5,a\n"), as_csv(table_of(["1,234"] * 100 + ["2,5"])))


def test_a_date_order_that_the_upload_took_from_a_neighbour_is_that_of_training(uploads):
    reader, other = uploads.reader("x,y\n31/01/2024,a\n"), table_of(["02/03/2024"], z=["01/31/2024"])
    assert_everywhere(["2024-03-02"], uploads, reader, other)


def test_dates_in_another_order_than_in_training_need_the_option_in_a_dataset_too(uploads):
    reader, text = uploads.reader("x,y\n31/01/2024,a\n"), "x,y\n02/03/2024,a\n02/13/2024,a\n"
    with pytest.raises(InputError, match="`date_order`"):
        stored(uploads, reader, text)
    assert stored(uploads, reader, text, date_order="mdy") == {"x": ["2024-02-03", "2024-02-13"]}


def test_the_century_is_that_of_training(uploads):
    births, recent = (uploads.reader(as_csv(table_of(days))) for days in (["03/15/1931", "03/15/1975"], ["03/15/24"]))
    assert_everywhere(["1930-03-15"], uploads, births, table_of(["03/15/30"]))
    assert_everywhere(["2055-03-15"], uploads, recent, table_of(["03/15/55"]))


def test_a_model_of_the_first_release_keeps_its_pivot(uploads):
    reader = RowReader([Column(name="x", type="datetime", form={"date_order": "mdy"})])
    assert_everywhere(["2055-03-15", "1969-03-15"], uploads, reader, table_of(["03/15/55", "03/15/69"]))


@pytest.mark.parametrize(
    ("trained", "cell", "moment"),
    [("1714903200000", "86400000", "1970-01-02"), ("20240505", "20250131", "2025-01-31")],
)
@pytest.mark.parametrize("types", [None, "x:datetime"])
def test_the_time_format_is_that_of_training(uploads, trained, cell, moment, types):
    reader = RowReader([uploads.upload(as_csv(table_of([trained])), types="x:datetime").info.column("x").bare()])
    assert_everywhere([moment], uploads, reader, table_of([cell]), types=types)
    assert uploads.score_rows(reader, [{"x": int(cell)}, {"x": moment}]) == {"x": [moment] * 2}


def test_seconds_are_not_taken_for_the_milliseconds_of_training(uploads):
    reader = RowReader([uploads.upload("x,y\n1714903200000,a\n", types="x:datetime").info.column("x").bare()])
    with pytest.raises(InputError, match="1714903200 is not a date"):
        reader.read([{"x": 1714903200}])
    with pytest.raises(InputError, match="not a date: '1714903200'"):
        stored(uploads, reader, "x,y\n1714903200,a\n")
