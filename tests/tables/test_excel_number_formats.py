"""A workbook's number says what its cell shows."""

import pytest

from measurefit.problems import InputError
from measurefit.tables.schema import Column
from measurefit.tables.scoring.rows import RowReader
from tests.tables.test_routes import stored
from tests.tables.workbooks import Shown, ods, workbook, xls, xlsb

WRITERS = {
    "xlsx": lambda rows: workbook(Notes=[["Read me"]], Data=rows),
    "ods": ods,
    "xls": xls,
    "xlsb": lambda rows: xlsb({number: dict(enumerate(row)) for number, row in enumerate(rows)}),
}


@pytest.fixture(params=WRITERS)
def book(request):
    """Writes one column of cells, away from the sheet's corner."""
    return lambda *cells: WRITERS[request.param]([[None], [None, "x", "y"], *([None, cell, "a"] for cell in cells)])


@pytest.fixture
def percentages(book):
    return book(Shown(0.9, "0%"), Shown(0.07, "0.0%"), Shown(0.01234, "0.00%"), Shown(1, "0%"))


def test_a_cell_that_shows_a_percentage_equals_that_text(uploads, percentages):
    reader, expected = uploads.reader("x,y\n90%,a\n"), {"x": [90, 7, 1.234, 100]}
    assert uploads.score_file(reader, percentages)[0] == stored(uploads, reader, percentages) == expected
    assert uploads.score_rows(uploads.reader(percentages), [{"x": "90%"}]) == {"x": [90]}


def test_a_fraction_pasted_as_text_among_percentages_is_one_of_them(uploads):
    assert uploads.read(workbook(S=[["x", "y"], *([Shown(x, "0%"), "a"] for x in (0.9, "0.5", "5%"))]))["x"] == [
        90,
        50,
        5,
    ]


def test_percentages_are_refused_where_training_had_bare_numbers(uploads, percentages):
    with pytest.raises(InputError, match="is in '%'"):
        uploads.score_file(uploads.reader("x,y\n90,a\n"), percentages)


def test_a_model_of_the_first_release_still_gets_the_fractions_that_it_was_trained_on(uploads, percentages):
    reader, expected = RowReader([Column(name="x", type="number")]), {"x": [0.9, 0.07, 0.01234, 1]}
    assert uploads.score_file(reader, percentages)[0] == stored(uploads, reader, percentages) == expected


def test_a_cell_that_shows_another_currency_is_refused(uploads, book):
    euros = book(*[Shown(-1.234, "#,##0.00\\ [$€-407]")] * 5)
    assert uploads.score_file(uploads.reader("x,y\n5 €,a\n"), euros)[0] == {"x": [-1.234] * 5}
    with pytest.raises(InputError, match="is in '€'"):
        uploads.score_file(uploads.reader("x,y\n$5,a\n"), euros)


@pytest.mark.parametrize(
    ("code", "shown"),
    [("00000", "00123"), ('0"%"', "123"), ("0\\%", "123"), ("[$-409]0.0", "123"), ('"$"#,##0_);[Red](0)', "$123")],
)
def test_a_format_is_told_from_its_literal_text(uploads, code, shown):
    table = uploads.upload(workbook(S=[["x", "y"], [Shown(123, code), "a"]]))
    assert table.ids(Column(name="x", type="category")) == [shown]
