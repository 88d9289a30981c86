import math
import subprocess
import sys
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from measurefit.problems import InputError
from measurefit.tables.formats.scanning import scan

NUMBERS = [
    st.integers(-2000, 2000).map(str),
    st.integers(-(10**19), 10**19).map(str),
    st.integers(1000, 99_999).map(lambda number: f"{number / 1000:.3f}"),
    st.builds("{:.{}f}".format, st.floats(-1e9, 1e9), st.integers(0, 16)),
]
ODD_CELLS = st.text('0123.,-+e "', max_size=5) | st.sampled_from(
    ["", "007", "-0", "5.", ".5", "NA", "tin", "é", '"4"', '""', '"a,b"', '"a""b"', '"a\nb"', "\n", "Total", "c0"]
)


@st.composite
def texts(draw):
    """Columns of numbers of one kind each, with a few cells of any other."""
    kinds = draw(st.lists(st.sampled_from(NUMBERS), min_size=1, max_size=4))
    rows = [[draw(kind) for kind in kinds] for _ in range(draw(st.integers(1, 10)))]
    for cell in draw(st.lists(ODD_CELLS, max_size=4)):
        rows[draw(st.integers(0, len(rows) - 1))][draw(st.integers(0, len(kinds) - 1))] = cell
    delimiter = draw(st.sampled_from(",;\t|"))
    return "".join(delimiter.join(row) + "\n" for row in [[f"c{at}" for at in range(len(kinds))], *rows])


def outcome(uploads, text, options):
    try:
        table = uploads.upload(text, **options)
    except InputError as error:
        return str(error)
    return table.info, pq.ParquetFile(table.open()).read(use_threads=False).to_pydict()


@settings(max_examples=400)
@given(texts(), st.sampled_from([{}, {"decimal": ","}, {"missing": "0"}, {"types": "c0:category"}]), st.booleans())
def test_the_scanner_changes_no_result(uploads, text, options, short_chunks):
    with mock.patch("measurefit.tables.formats.reader.MAX_CHUNK_ROWS", 3 if short_chunks else 100):
        scanned = outcome(uploads, text, options)
        with mock.patch("measurefit.tables.dataset.ingest.scan", None):
            assert scanned == outcome(uploads, text, options)


@given(st.lists(st.from_regex(r"\A-?(0|[1-9][0-9]{0,6})(\.[0-9]{1,8})?\Z"), min_size=1))
def test_short_numbers_are_read_to_the_nearest_float_without_their_text(cells):
    _, column = scan("".join(f"a,{cell}\n" for cell in cells).encode(), ",", False, 2)
    assert column.decimals == {len(cell.partition(".")[2]) for cell in cells}
    assert column.plain().values.tobytes() == np.array(list(map(float, cells))).tobytes()


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
@pytest.mark.parametrize("levels", [7, 10_000, 10_001])
def test_a_profile_over_many_chunks_agrees_with_numpy(uploads, monkeypatch, levels, scale):
    monkeypatch.setattr("measurefit.tables.formats.reader.MAX_CHUNK_ROWS", 3000)
    numbers = np.random.default_rng(0).permutation(np.arange(12_000) % levels) - 2.5
    [column, _] = uploads.upload("x,y\n,a\n" + "".join(f"{n},a\n" for n in numbers * scale)).info.columns
    assert (column.distinct, column.distinct_capped) == (min(levels, 10_000), levels > 10_000)
    assert (column.missing, column.min, column.max) == (1, numbers.min() * scale, numbers.max() * scale)
    assert math.isclose(column.mean, numbers.mean() * scale, rel_tol=1e-12)
    assert math.isclose(column.std, numbers.std() * scale, rel_tol=1e-12)


def test_one_small_table_compiles_all_that_any_upload_needs(tmp_path):
    script = """
from pathlib import Path
from measurefit.limits import Limits
from measurefit.tables.dataset import verbatim
from measurefit.tables.formats import scanning
from measurefit.tables.dataset.ingest import ingest
from measurefit.tables.schema import ReadOptions, SourceFile

loops = [scanning._scan, scanning._gather, verbatim._shapes]
for text in ["x,y\\n1,a\\n", 'x;y;z\\n"1,5";NA;2024-01-31\\n2;1e9;\\n', "x,y\\n" + "1,2.5\\n" * 140_000]:
    Path("in").write_text(text)
    ingest([SourceFile(Path("in"), "in")], ReadOptions(), Limits(), Path("out"))
    print({len(loop.signatures) for loop in loops})
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split() == ["{1}"] * 3
