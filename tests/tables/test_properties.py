import csv
import datetime
import gzip
import io
import json
import math

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from measurefit.problems import InputError
from measurefit.tables.cells import QUANTITY_READERS
from measurefit.tables.columns import buffers
from measurefit.tables.columns.conversion import quantities
from measurefit.tables.columns.raw import RawColumn
from measurefit.tables.schema import CellFormat

WORDS = st.text('abé漢 ,;"\n|\t', max_size=6).map(lambda middle: f"w{middle}z")
CELLS = [
    st.integers(-(10**9), 10**9),
    st.floats(-1e6, 1e6).map(lambda number: round(number, 2)),
    st.floats(allow_nan=False, allow_infinity=False, min_value=-1e15, max_value=1e15),
    WORDS,
    st.booleans(),
    st.dates(datetime.date(1950, 1, 1), datetime.date(2050, 1, 1)),
]
OR_MISSING = {cells: st.none() | cells for cells in CELLS}
LABELS = st.sampled_from(["up", "down"])
FORMS = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t|"),
        "decimal": st.sampled_from(".,"),
        "grouped": st.booleans(),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "line_end": st.sampled_from(["\n", "\r\n"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
        "missing": st.sampled_from(["", "NA", "?", "null"]),
        "date": st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%d %b %Y", "%d/%m/%Y", "%m/%d/%Y"]),
        "title": st.booleans(),
        "trailing": st.booleans(),
        "pack": st.sampled_from([bytes, gzip.compress]),
    }
)


@st.composite
def tables(draw):
    """Each column has a value in its first row, and the last column has no missing values."""
    rows = draw(st.integers(2, 12))
    table = {}
    for position, cells in enumerate(draw(st.lists(st.sampled_from(CELLS), min_size=1, max_size=5))):
        table[f"c{position}"] = [draw(cells), *(draw(OR_MISSING[cells]) for _ in range(rows - 1))]
    return table | {"y": [draw(LABELS) for _ in range(rows)]}


def written(table, form):
    def cell(value):
        if isinstance(value, datetime.date):
            return value.strftime(form["date"])
        if type(value) in (int, float):
            text = f"{value:,}" if form["grouped"] else str(value)
            return text.translate(str.maketrans(".,", ",.")) if form["decimal"] == "," else text
        return form["missing"] if value is None else value

    file = io.StringIO()
    writer = csv.writer(file, delimiter=form["delimiter"], quoting=form["quoting"], lineterminator=form["line_end"])
    writer.writerows([["Monthly report"], []] if form["title"] else [])
    for row in [list(table), *zip(*table.values(), strict=True)]:
        writer.writerow([*map(cell, row), *[""] * form["trailing"]])
    return form["pack"](file.getvalue().encode(form["encoding"]))


def as_json(table):
    return json.loads(json.dumps(table, default=str))


def options_for(form):
    return {"decimal": form["decimal"], "date_order": "mdy" if form["date"][1] == "m" else "dmy"}


@settings(max_examples=300)
@given(tables(), FORMS)
def test_a_table_in_any_form_reads_back_or_asks_for_an_option(uploads, table, form):
    data = written(table, form)
    assert uploads.read(data, **options_for(form)) == as_json(table)
    # Between commas, 1.234 and "1,234" with no other hint are read as with a decimal point.
    if not form["decimal"] == form["delimiter"] == ",":
        try:
            outcome = uploads.read(data)
        except InputError as error:
            outcome = str(error)
        assert outcome == as_json(table) or "`decimal`" in outcome or "`date_order`" in outcome


@given(tables(), FORMS)
def test_a_row_reads_the_same_as_json_and_as_a_file_alone_and_in_a_batch(uploads, table, form):
    reader = uploads.reader(pd.DataFrame(table, dtype=object).to_csv(index=False), target=None)
    expected = as_json(table)
    rows = [dict(zip(expected, row, strict=True)) for row in zip(*expected.values(), strict=True)]
    assert uploads.score_rows(reader, rows) == expected
    assert uploads.score_file(reader, written(table, form), **options_for(form))[0] == expected
    last = {name: values[-1:] for name, values in table.items()}
    assert uploads.score_rows(reader, rows[-1:]) == as_json(last)
    assert uploads.score_file(reader, written(last, form), **options_for(form))[0] == as_json(last)


NEAR_NUMBERS = st.text("0123456789.,-+e $%", max_size=7) | st.sampled_from(["nan", "inf", "NA", "1e999", "0x1"])
NEAR_DATES = st.from_regex(
    r"\A20[0-9]{2}-[01][0-9]-[0-3][0-9]([T ][0-2][0-9](:[0-6]0(:[0-6]0(\.5)?)?)?(Z|\+01|-01:30)?)?\Z"
)


@settings(max_examples=500)
@given(
    st.tuples(st.just("number"), st.lists(NEAR_NUMBERS, min_size=1, max_size=3))
    | st.tuples(st.just("datetime"), st.lists(NEAR_DATES, min_size=1, max_size=2)),
    st.sampled_from(".,"),
)
def test_a_column_at_once_reads_as_its_cells_do_one_by_one(column, decimal):
    (kind, cells), form = column, CellFormat(decimal=decimal)
    expected, unreadable = [], []
    for row, cell in enumerate(cells):
        try:
            expected.append(QUANTITY_READERS[kind](cell, form))
        except ValueError:
            expected.append(math.nan)
            unreadable.append(row)
    values, rows = quantities(RawColumn(buffers.from_texts(["x", *cells]).slice(1)), kind, form)
    np.testing.assert_array_equal(values, expected)
    assert rows.tolist() == unreadable


STARTS = [b"", b"a,b\n1,2\n", b"1 1:", b'[{"a":', b"@relation r\n@attribute a real\n", b"PAR1\x15", b"PK\x03\x04"]
STARTS += [b"\x1f\x8b", b"\xd0\xcf\x11\xe0", b"\xff\xfe", b"@relation r\n@attribute a {x}\n@data\n"]
PIECES = st.sampled_from([*',;\t "\n\r\0:{}[]#.-1a?', "é", "\ufeff", "1e999", "01/02/03", "@data\n", '"a"', "Total"])


@settings(max_examples=500)
@given(
    st.sampled_from(STARTS), st.binary(max_size=40) | st.lists(PIECES, max_size=30).map(lambda p: "".join(p).encode())
)
def test_any_bytes_give_a_table_or_an_input_error(uploads, start, rest):
    try:
        table = uploads.upload(start + rest)
    except InputError:
        return
    assert len(table.preview(0, 100)) == table.info.rows > 0
    assert table.info.model_validate_json(table.info.model_dump_json()) == table.info
