import bz2
import datetime
import gzip
import io
import json
import lzma
import pickle
from collections import Counter
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.datasets import load_svmlight_file

from measurefit.limits import Limits
from measurefit.problems import InputError
from measurefit.tables.dataset.labels import read_labels
from tests.tables.workbooks import ods, workbook, xlsb, zipped

TABLE = {"size": [1.125, None, 3.0], "zip": ["00123", "12345", None], "day": ["2024-01-31"] * 3, "ok": [True] * 3}
ROWS = [dict(zip(TABLE, row, strict=True)) for row in zip(*TABLE.values(), strict=True)]
CSV = b"size,zip,day,ok\n1.125,00123,2024-01-31,true\n,12345,2024-01-31,true\n3,,2024-01-31,true\n"
ARFF = """% A comment
@RELATION parts
@attribute size integer
@attribute\tzip {00123,12345}
@attribute 'day' date "yyyy-MM-dd"
@attribute ok {true,false}
@data
1.125,00123,2024-01-31,true
?,'12345',2024-01-31,true
{0 3, 1 ?, 2 2024-01-31}
"""


def parquet(table):
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


TYPED = TABLE | {"day": [datetime.date(2024, 1, 31)] * 3}
FILES = {
    "csv": CSV,
    "parquet": parquet(pa.table(TYPED)),
    "parquet with an index": pd.DataFrame(TYPED, index=[9, 2, 4]).to_parquet(),
    "excel": workbook(Notes=[["Read me"]], Data=[[], [None, *TYPED], *zip([None] * 3, *TYPED.values(), strict=True)]),
    "ods": ods([TYPED, *zip(*TYPED.values(), strict=True)]),
    "xlsb": xlsb({number: dict(enumerate(row)) for number, row in enumerate([TABLE, *map(dict.values, ROWS)])}),
    "json array": json.dumps(ROWS, indent=2).encode(),
    "json lines": "\n".join(json.dumps({k: v for k, v in row.items() if v}) for row in ROWS).encode(),
    "json wrapper": json.dumps({"count": 3, "rows": ROWS}).encode(),
    "arff": ARFF.encode(),
}
PACKINGS = {
    "plain": bytes,
    "gzip": lambda data: gzip.compress(data, mtime=0),
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zip": lambda data: zipped({"README.txt": "About", "__MACOSX/._t": b"\0", "folder/t": data}),
}


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("kind", FILES)
def test_each_format_in_each_packing_gives_the_same_table(uploads, small_blocks, kind, packing):
    assert uploads.read(PACKINGS[packing](FILES[kind])) == TABLE


@pytest.mark.parametrize("kind", FILES)
def test_each_format_scores_the_same(uploads, kind):
    assert uploads.score_file(uploads.reader(CSV), FILES[kind])[0] == TABLE


@pytest.mark.parametrize(
    ("kind", "packing"), [("csv", "gzip"), ("csv", "zip"), ("parquet", "plain"), ("excel", "plain")]
)
def test_a_file_that_is_cut_short_is_refused(uploads, kind, packing):
    with pytest.raises(InputError, match=r"cut short|cannot be read"):
        uploads.upload(PACKINGS[packing](FILES[kind])[:-12])


def test_a_json_array_that_is_cut_between_rows_is_refused(uploads):
    with pytest.raises(InputError, match="Line 2 is not valid JSON"):
        uploads.upload('[{"a": 1},\n{"a": 2}')


def test_several_files_make_one_table_by_their_names(uploads):
    first, second = "a,b\n1,x\n", "B;a\ny;2,5\n"
    assert (
        uploads.read(first, second)
        == uploads.read(zipped({"1": first, "2": second}))
        == {"a": [1, 2.5], "b": ["x", "y"]}
    )
    for other, absent in (("a\n1\n", "b"), ("a,b,c\n1,2,3\n", "c")):
        with pytest.raises(InputError, match=f"same columns.*'{absent}'"):
            uploads.upload(first, other)


def test_the_sheet_option_takes_a_name_or_a_number(uploads):
    book = workbook(One=[["a", "b"], [1, 2]], Two=[["a", "b"], [3, 4]])
    assert [uploads.read(book, sheet=sheet)["a"] for sheet in (None, "two", "2")] == [[1], [3], [3]]
    assert "'Two'" in uploads.upload(book).info.warnings[0].message
    with pytest.raises(InputError, match="the sheets are 'One', 'Two'"):
        uploads.upload(book, sheet="Three")


def test_a_workbook_number_is_not_swayed_by_a_decimal_comma_in_text(uploads):
    assert uploads.read(workbook(S=[["a", "b"], [1.234, "2,5"], [2, "1.234"]])) == {"a": [1.234, 2], "b": [2.5, 1234]}


@pytest.mark.parametrize(("row", "cause"), [(10**6, "stray cell far from its table"), (10, "MAX_UNPACKED_BYTES")])
def test_a_cell_far_from_the_table_is_refused_and_not_padded_out(uploads, row, cause):
    book = xlsb({0: {0: "a", 1: "b"}, 1: {0: 1, 1: 2}, row: {16_000: 1}})
    with pytest.raises(InputError, match=cause):
        uploads.upload(book, limits=Limits(max_unpacked_bytes=10**6))


def test_a_workbook_error_is_a_missing_value_with_a_warning(uploads):
    [warning] = uploads.upload(workbook(S=[["a", "b"], [1, 2], ["#DIV/0!", 3]])).info.warnings
    assert "'#DIV/0!' in row 2" in warning.message


def test_typed_formats_lose_no_digit(uploads):
    ids = [2**62 + 1, 5]
    table = pa.table({"id": ids, "price": [Decimal("1.125"), None], "kind": pa.array(["a", "b"]).dictionary_encode()})
    assert uploads.read(parquet(table)) == {"id": list(map(str, ids)), "price": [1.125, None], "kind": ["a", "b"]}
    assert uploads.read(json.dumps([{"id": number} for number in ids]))["id"] == list(map(str, ids))


def test_libsvm_matches_scikit_learn(uploads):
    text = "# A comment\n-1\n+1 qid:3 1:0.5 8:-2e-1 # why\n\n-1\t2:1  3:4 \n"
    matrix, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    table = uploads.upload(text)
    [batch] = table.batches(table.info.columns)
    assert (table.info.column("features").width, batch.cells["label"].tolist()) == (9, labels.tolist())
    assert (batch.cells["features"].matrix() != matrix).nnz == 0
    assert uploads.read("1 5:1 2:3\n")["features"] == [{"2": 3, "5": 1}]


@pytest.mark.parametrize("entry", ["3:x", "3", "1:5", "2:1e999", "-2:1", "4:nan"])
def test_a_bad_libsvm_entry_is_refused_by_its_line(uploads, entry):
    with pytest.raises(InputError, match=f"Line 3 has '{entry}'"):
        uploads.upload(f"1 1:1\n\n0 1:2 {entry}\n")


@pytest.mark.parametrize(
    "row", ["1,99999,2024-01-31,true", "x,00123,?,true", "1,00123", "{9 1}", "{0}", "1,'00123,?,true"]
)
def test_a_bad_arff_row_is_refused_by_its_line(uploads, row):
    with pytest.raises(InputError, match="Line 11 is not valid ARFF"):
        uploads.upload(f"{ARFF}{row}\n")


WEKA = r"""@relation 'all of it' % a remark
@attribute 'unit price' NUMERIC % in euros
@attribute kind{ a, 'b, c' }
@attribute note string
@attribute seen date "dd-MM-yyyy'T'HH:mm"
@attribute bag relational
  @attribute inner numeric
@end bag
@DATA
007	a	'5% of it\'s'	01-02-2024T10:30	"1\n2" % tabs
1.234 , 'b, c' , "x y" , ? , ? , {5}
{1 'b, c', 2 z}, {0.5}
"""


def test_arff_is_read_as_weka_describes_it(uploads):
    assert uploads.read(WEKA) == {
        "unit price": [7, 1.234, 0],
        "kind": ["a", "b, c", "b, c"],
        "note": ["5% of it's", "x y", "z"],
        "seen": ["2024-02-01 10:30:00", None, None],
        "bag": ["1\n2", None, None],
    }
    assert [warning.code for warning in uploads.upload(WEKA).info.warnings] == ["row_weights"]
    assert uploads.score_file(uploads.reader("seen,y\n2024-01-31,a\n"), WEKA)[0]["seen"][0] == "2024-02-01 10:30:00"


NOISE = np.random.default_rng(0).bytes(3000)
FOREIGN = {
    "png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + NOISE,
    "pdf": b"%PDF-1.4\n1 0 obj\n<< /Type /Catalog >>\nendobj\n%%EOF\n",
    "jpeg": b"\xff\xd8\xff\xe0\0\x10JFIF" + NOISE,
    "sqlite": b"SQLite format 3\0" + NOISE,
    "html": b"<!DOCTYPE html>\n<html><body>Not found, sorry</body></html>\n",
    "docx": zipped({"[Content_Types].xml": "<Types/>", "word/document.xml": "<document/>"}),
    "pickle": pickle.dumps(TABLE),
    "noise": NOISE,
    "packed noise": gzip.compress(NOISE, mtime=0),
}


@pytest.mark.parametrize("encoding", [None, "windows-1252"])
@pytest.mark.parametrize("kind", FOREIGN)
def test_a_file_of_another_kind_is_not_a_table(uploads, kind, encoding):
    with pytest.raises(InputError, match=r"This is not a table\."):
        uploads.upload(FOREIGN[kind], encoding=encoding)
    with pytest.raises(InputError, match=r"This is not a table\."):
        uploads.score_file(uploads.reader(CSV), FOREIGN[kind], encoding=encoding)


def test_the_types_that_parquet_declares_are_kept(uploads):
    codes = [str(5000 + n) for n in range(40)]
    frame = pd.DataFrame({"levels": pd.Categorical(codes), "numbered": pd.Categorical(range(40)), "strings": codes})
    frame = frame.assign(amounts=[f"{n}.5" for n in range(40)], days="2024-01-31", counts=range(40))
    types = [column.type for column in uploads.upload(frame.to_parquet()).info.columns]
    assert types == ["category", "category", "category", "number", "datetime", "number"]
    assert uploads.upload(frame.to_parquet(), types="levels:number").info.column("levels").type == "number"
    assert uploads.read(frame[["strings"]].to_parquet())["strings"][0] == 5000


def test_a_number_that_a_file_holds_as_one_is_the_same_level_as_in_json_rows(uploads):
    reader = uploads.reader("x,y\n1.234,a\nother,a\n")
    for content in (workbook(S=[["x", "y"], [1.234, 1], [1000.0, 1]]), '{"x": 1.234}\n{"x": 1e3}'):
        assert uploads.score_file(reader, content)[0] == {"x": ["1.234", "1000"]}


FAR = 10**17
ODD = {
    "struct of nanoseconds": pa.array([{"at": 1714903200123456789}, None], pa.struct({"at": pa.timestamp("ns")})),
    "list of nanoseconds": pa.array([[1714903200123456789], None], pa.list_(pa.timestamp("ns", "Europe/Paris"))),
    "list of far dates": pa.array([[FAR], None], pa.list_(pa.timestamp("ms"))),
    "list of durations": pa.array([[1], None], pa.list_(pa.duration("ns"))),
    "map by date": pa.array([[(19000, 1)], None], pa.map_(pa.date32(), pa.int8())),
    "far date": pa.array([FAR, None], pa.timestamp("ms")),
    "unknown zone": pa.array([1, None], pa.timestamp("ms", "Mars/Olympus")),
    "time": pa.array([1, None], pa.time64("ns")),
    "bytes": pa.array([b"\xff\0", None]),
    "fixed bytes": pa.array([b"\xff\xfe", None], pa.binary(2)),
    "uuid": pa.array([b"0123456789abcdef", None], pa.uuid()),
    "half": pa.array([np.float16(1.5), None], pa.float16()),
    "wide decimal": pa.array([Decimal("1.5"), None], pa.decimal256(60, 30)),
    "unsigned": pa.array([2**64 - 1, None], pa.uint64()),
    "view": pa.array(["a", None], pa.string_view()),
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((2, 2, 2))),
    "coded bytes": pa.array([b"\xff", None]).dictionary_encode(),
    "nulls": pa.nulls(2),
}


@pytest.mark.parametrize("kind", ODD)
def test_a_column_of_an_odd_type_does_not_cost_the_table(uploads, kind):
    data = parquet(pa.table({"odd": ODD[kind], "x": [1, 2]}))
    odd, x = uploads.read(data).values()
    assert (x, odd[0] is None) == ([1, 2], kind == "nulls")
    assert uploads.score_file(uploads.reader("x,y\n1,a\n"), data)[0] == {"x": [1, 2]}


ORIGINALS = [
    ("bank-additional.csv", 21, "y", {"no": 3668, "yes": 451}),
    ("winequality-red.csv", 12, "quality", {5: 681, 6: 638, 7: 199, 4: 53, 8: 18, 3: 10}),
    ("breast-cancer-wisconsin.data", 11, "column_11", {2: 458, 4: 241}),
    ("wpbc.data", 35, "column_2", {"N": 151, "R": 47}),
    (
        "yeast.data",
        10,
        "column_10",
        {
            "CYT": 463,
            "NUC": 429,
            "MIT": 244,
            "ME3": 163,
            "ME2": 51,
            "ME1": 44,
            "EXC": 35,
            "VAC": 30,
            "POX": 20,
            "ERL": 5,
        },
    ),
    ("SMSSpamCollection", 2, "column_1", {"ham": 4827, "spam": 747}),
    ("spam.csv", 5, "v1", {"ham": 4825, "spam": 747}),
    ("Algerian_forest_fires_dataset_UPDATE.csv", 14, "Classes", {"fire": 138, "not fire": 106}),
    ("vote.arff", 17, "Class", {"democrat": 267, "republican": 168}),
    ("ReutersGrain-test.arff", 2, "class-att", {0: 547, 1: 57}),
    ("medical.arff", 1494, "Class-4-753_0", {0: 712, 1: 266}),
    ("heart_scale", 2, "label", {-1: 150, 1: 120}),
    ("Raisin_Dataset.xlsx", 8, "Class", {"Kecimen": 450, "Besni": 450}),
    ("titanic3.xls", 14, "survived", {0: 809, 1: 500}),
    ("bank-full.parquet", 21, "y", {"no": 36548, "yes": 4640}),
]


@pytest.mark.parametrize(("name", "columns", "target", "counts"), ORIGINALS)
def test_published_files_read_to_their_published_counts(uploads, public_data, name, columns, target, counts):
    table = uploads.upload(public_data / "originals" / name, encoding="windows-1252" if name == "spam.csv" else None)
    labels = read_labels(table, target, Limits())
    assert (table.info.rows, len(table.info.columns)) == (sum(counts.values()), columns)
    assert Counter(labels.classes[code] for code in labels.codes) == counts
