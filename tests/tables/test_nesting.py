import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from measurefit.problems import InputError
from measurefit.tables.schema import Column
from measurefit.tables.scoring.frames import read_frame
from measurefit.tables.scoring.rows import RowReader
from tests.tables.test_formats import parquet
from tests.tables.test_routes import stored

ROWS = [
    {"n": 1, "account": {"id": "007", "plan": "basic", "bill": {"charge": 65.6}}},
    {"n": 2, "account": {"id": "008", "plan": None, "bill": None}},
    {"n": 3, "account": None},
]
FLAT = {
    "n": [1, 2, 3],
    "account.id": ["007", "008", None],
    "account.plan": ["basic", None, None],
    "account.bill.charge": [65.6, None, None],
}
FILES = {"json": json.dumps, "parquet": lambda rows: parquet(pa.Table.from_pylist(rows))}


@pytest.fixture(scope="module")
def reader(uploads):
    return uploads.reader(json.dumps(ROWS), optional=["account.id"])


@pytest.mark.parametrize("kind", FILES)
def test_the_fields_of_nested_objects_are_columns(uploads, reader, kind):
    content = FILES[kind](ROWS)
    assert uploads.read(content) == uploads.score_file(reader, content)[0] == stored(uploads, reader, content) == FLAT


def test_rows_to_score_may_be_nested_or_flat(uploads, reader):
    flat = [dict(zip(FLAT, row, strict=True)) for row in zip(*FLAT.values(), strict=True)]
    assert uploads.score_rows(reader, ROWS) == uploads.score_rows(reader, flat) == FLAT
    with pytest.raises(InputError, match=r"Row 1 has no column 'account\.plan'"):
        reader.read([{"n": 1, "account": {"plans": "basic", "bill": None}}])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_a_frame_may_hold_structs_or_dicts(uploads, reader, make):
    assert uploads.values([read_frame(reader, make(ROWS))], reader.columns + reader.optional) == FLAT


def test_the_fields_of_an_object_that_is_null_throughout_a_file_are_missing(uploads, reader):
    content, expected = json.dumps(ROWS[2]), {"n": [3], "account.plan": [None], "account.bill.charge": [None]}
    assert uploads.score_file(reader, content)[0] == expected
    assert uploads.values(uploads.upload(content).batches(reader.columns), reader.columns) == expected


@pytest.mark.parametrize(("kind", "charge"), [("json", '"65.6"'), ("parquet", "65.6")])
def test_a_model_of_the_first_release_still_gets_the_object_as_text(uploads, kind, charge):
    reader, content = RowReader([Column(name="a", type="text")]), FILES[kind]([{"n": 1, "a": {"charge": 65.6}}])
    expected = {"a": [f'{{"charge": {charge}}}']}
    assert uploads.score_file(reader, content)[0] == stored(uploads, reader, content) == expected
    assert uploads.read(content, types="a:text") == {"n": [1]} | expected


@pytest.mark.parametrize("kind", FILES)
def test_an_object_of_indices_is_a_vector(uploads, kind):
    rows = [{"n": 1, "v": {"3": 0.5}}, {"n": 2, "v": {"1": 2, "7": 1}}]
    assert uploads.read(FILES[kind](rows))["v"] == [row["v"] for row in rows]


def test_a_list_and_a_lookup_table_stay_one_column(uploads):
    rows = [{"tags": ["a"], "seen": {f"user{n}": True}} for n in range(1100)]
    assert list(uploads.read(json.dumps(rows))) == ["tags", "seen"]


def test_keys_that_are_too_large_for_indices_are_fields(uploads):
    assert uploads.read('{"n": 1, "at": {"1714903200": 5}}\n' * 2) == {"n": [1, 1], "at.1714903200": [5, 5]}
