import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from measurefit.problems import InputError
from measurefit.tables.scoring.frames import read_frame

TRAINING = "bolts,sealed,zip,day,y\n4,true,00123,31/01/2024,a\n2.5,false,12345,01/02/2024,b\n"
ROW = {"bolts": 4, "sealed": True, "zip": "00123", "day": "2024-02-03"}
READ = {name: [value] for name, value in ROW.items()}


@pytest.fixture(scope="module")
def reader(uploads):
    return uploads.reader(TRAINING)


@pytest.mark.parametrize(
    "change",
    [{}, {"bolts": "4"}, {"bolts": 4.0}, {"bolts": np.int64(4)}, {"sealed": "TRUE"}, {"sealed": 1}, {"zip": 123}],
)
def test_json_values_are_read_with_the_training_types(uploads, reader, change):
    assert uploads.score_rows(reader, [ROW | change | {"other": [1]}]) == READ


def test_columns_match_whatever_their_order_case_and_padding(uploads, reader):
    assert uploads.score_rows(reader, [{f" {name.upper()}": value for name, value in reversed(ROW.items())}]) == READ
    assert uploads.score_file(reader, "DAY ,Zip,sealed,BOLTS\n03/02/2024,123,TRUE,4\n") == (READ, [])


def test_null_is_a_missing_value(uploads, reader):
    assert uploads.score_rows(reader, [dict.fromkeys(ROW)]) == {name: [None] for name in ROW}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (ROW | {"bolts": "broken"}, "Row 2, column 'bolts': 'broken' is not a number"),
        (ROW | {"bolts": True}, "Row 2, column 'bolts': True"),
        (ROW | {"bolts": float("inf")}, "Row 2, column 'bolts': inf"),
        (ROW | {"bolts": 10**400}, "Row 2, column 'bolts'"),
        (ROW | {"zip": {"a": 1}}, "Row 2, column 'zip'"),
        (ROW | {"day": "soon"}, "Row 2, column 'day': 'soon' is not a date"),
        ({"bolt": 1, "sealed": True, "zip": "1", "day": None}, "Row 2 has no column 'bolts'. Did you mean 'bolt'"),
        ([1, 2], "Row 2 is"),
    ],
)
def test_a_bad_json_row_is_refused_by_row_column_and_value(reader, row, cause):
    with pytest.raises(InputError, match=cause):
        reader.read([ROW, row])


def test_junk_in_a_file_is_a_missing_value_with_a_warning_even_alone(uploads):
    values, [warning] = uploads.score_file(uploads.reader("x,y\n1.5,a\n"), "x\nbroken\n")
    assert values == {"x": [None]}
    assert "'broken' in row 1" in warning


def test_a_unit_that_training_lacked_is_not_dropped(uploads):
    with pytest.raises(InputError, match="'x' is in '%', and training had numbers with no unit"):
        uploads.score_file(uploads.reader("x,y\n0.5,a\n"), "x\n50%\n")
    assert uploads.score_rows(uploads.reader("x,y\n5%,a\n"), [{"x": "50%"}, {"x": 50}]) == {"x": [50, 50]}


def test_a_row_of_missing_values_keeps_its_place(uploads):
    assert uploads.score_file(uploads.reader("a,b,y\n1,2,c\n"), "a,b\n1,2\n,\n3,4\n")[0]["a"] == [1, None, 3]
    assert uploads.score_file(uploads.reader("a,y\n1,c\n"), 'a\n1\n\n2,5\n""\n\n')[0] == {"a": [1, None, 2.5, None]}


def test_the_decimal_mark_follows_the_file_and_is_never_guessed(uploads):
    points, commas = uploads.reader("a,b,y\n1.5,2.5,c\n"), uploads.reader("a;b;y\n1,5;2,5;c\n")
    assert uploads.score_file(points, "a;b\n1,234;0,5\n")[0]["a"] == [1.234]
    assert uploads.score_file(commas, "a;b\n1,234;7\n")[0]["a"] == [1.234]
    assert uploads.score_file(commas, "a,b\n1.234,7\n")[0]["a"] == [1.234]
    with pytest.raises(InputError, match="`decimal`"):
        uploads.score_file(points, "a;b\n1,234;7\n")
    assert uploads.score_file(points, "a;b\n1,234;7\n", decimal=",")[0]["a"] == [1.234]


def test_dates_in_another_order_need_the_option(uploads, reader):
    text = "bolts,sealed,zip,day\n4,true,123,02/03/2024\n4,true,123,02/13/2024\n"
    with pytest.raises(InputError, match="`date_order`"):
        uploads.score_file(reader, text)
    assert uploads.score_file(reader, text, date_order="mdy")[0]["day"] == ["2024-02-03", "2024-02-13"]
    with pytest.raises(InputError, match="year-month-day"):
        uploads.reader("day,y\n2024-01-31,a\n").read([{"day": "02/03/2024"}])


@pytest.mark.parametrize("cell", ["45322", "45322.5"])
def test_dates_that_lost_their_format_are_not_scored_as_missing_values(uploads, reader, cell):
    with pytest.raises(InputError, match=f"'day' holds '{cell}'.*Format the column as dates"):
        uploads.score_file(reader, f"bolts,sealed,zip,day\n4,true,123,{cell}\n")


def test_a_file_with_no_header_may_leave_out_only_the_target(uploads):
    reader = uploads.reader("7,up,tin,0.5\n3,down,zinc,1.5\n4,up,tin,2.5\n", target="column_2")
    expected = {"column_1": [9], "column_3": ["lead"], "column_4": [3.5]}
    for text in ("9,up,lead,3.5\n", "9,lead,3.5\n", "column_4,column_3,column_1\n3.5,lead,9\n"):
        assert uploads.score_file(reader, text)[0] == expected
    with pytest.raises(InputError, match="no header and 2 columns"):
        uploads.score_file(reader, "9,lead\n")


def test_vectors_may_be_narrower_or_wider_than_in_training_and_need_no_label(uploads):
    reader, vectors = uploads.reader("1 1:1 8:1\n0 2:1\n", target="label"), [{"1": 2}, {"1": 2, "9": 1}]
    for text in ("1 1:2\n0 1:2 9:1\n", "1:2\n1:2 9:1\n", '{"features": {"1": 2}}\n{"features": {"9": 1, "1": 2}}'):
        assert uploads.score_file(reader, text)[0] == {"features": vectors}
    assert uploads.score_rows(reader, [{"features": vector} for vector in vectors]) == {"features": vectors}
    for vector in ({"-1": 1}, {"a": 1}, {"1": "x"}, [1, 2]):
        with pytest.raises(InputError, match="Row 1, column 'features'"):
            reader.read([{"features": vector}])


def test_an_id_is_echoed_where_present_with_every_digit(uploads):
    reader, ids = uploads.reader("id,x,y\n1,2,a\n", optional=["id"]), [17, "1234567890123456789", "007", "NA"]
    assert uploads.score_rows(reader, [{"x": 1}]) == {"x": [1]}
    assert uploads.score_rows(reader, [{"x": 1, "ID": 1234567890123456789}])["id"] == ids[1:2]
    assert uploads.score_file(reader, "id,x\n" + "".join(f"{value},1\n" for value in ids))[0]["id"] == ids


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pd.DataFrame,
        pa.table,
        pl.DataFrame,
        lambda data: pl.DataFrame(data, dict.fromkeys(data, pl.Object)),
        lambda data: pd.DataFrame(data).convert_dtypes(),
        lambda d: pd.DataFrame(d, dtype=object),
    ],
)
def test_a_data_frame_reads_as_its_rows_do(uploads, reader, make):
    data = {name: [value, None] for name, value in ROW.items()}
    assert uploads.values([read_frame(reader, make(data))], reader.columns) == data
    with pytest.raises(InputError, match="Row 2, column 'bolts': 'broken'"):
        read_frame(reader, make(data | {"bolts": ["1", "broken"]}))


@pytest.mark.filterwarnings("ignore:Determining the column names")
def test_a_frame_that_holds_no_rows_yet_is_refused_by_its_type(reader):
    with pytest.raises(InputError, match="Cannot read a LazyFrame"):
        read_frame(reader, pl.LazyFrame([ROW]))


def test_scoring_a_file_imports_no_heavy_library(uploads):
    script = """
import sys
from pathlib import Path
from measurefit.limits import Limits
from measurefit.tables.schema import Column, ReadOptions, SourceFile
from measurefit.tables.scoring.files import read_files
from measurefit.tables.scoring.rows import RowReader

types = {"bolts": "number", "sealed": "category", "day": "datetime"}
reader = RowReader([Column(name=name, type=kind) for name, kind in types.items()])
[(batch, _)] = read_files(reader, [SourceFile(Path(sys.argv[1]), "t")], ReadOptions(date_order="dmy"), Limits())
print(batch.rows, {"pandas", "scipy", "sklearn", "numba"} & set(sys.modules))
"""
    assert (
        subprocess.check_output([sys.executable, "-c", script, uploads.source(TRAINING).path], text=True) == "2 set()\n"
    )
