import gzip
import io
import subprocess
import sys
import zipfile

import openpyxl
import pytest

from measurefit.limits import Limits
from measurefit.problems import LimitError

CSV = "a,b,c\n" + "1,2,3\n" * 100
UNDER_A_CAP = """
import resource, sys
from pathlib import Path
from measurefit.limits import Limits
from measurefit.problems import LimitError
from measurefit.tables.dataset.ingest import ingest
from measurefit.tables.schema import ReadOptions, SourceFile

resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (15, 15))
path = Path(sys.argv[1])
try:
    ingest([SourceFile(path, "big")], ReadOptions(), Limits(), path.with_suffix(".parquet"))
except LimitError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("content", "limit", "most"),
    [
        (CSV, "max_upload_bytes", len(CSV)),
        pytest.param(gzip.compress(CSV.encode(), mtime=0), "max_unpacked_bytes", len(CSV), id="gzip"),
        (CSV, "max_columns", 3),
        ('{"a": 1, "b": 2}\n{"c": 3}\n', "max_columns", 3),
        ("1 1:1\n0 70:1\n", "max_sparse_features", 70),
    ],
)
def test_a_limit_admits_its_value_and_refuses_more_by_name(uploads, content, limit, most):
    assert uploads.upload(content, limits=Limits(**{limit: most})).info.rows
    with pytest.raises(LimitError, match=f"MEASUREFIT_{limit.upper()}"):
        uploads.upload(content, limits=Limits(**{limit: most - 1}))


def test_the_files_of_one_upload_share_the_limit_on_unpacked_bytes(uploads):
    packed = gzip.compress(CSV.encode())
    with pytest.raises(LimitError, match="MAX_UNPACKED_BYTES"):
        uploads.upload(packed, packed, limits=Limits(max_unpacked_bytes=len(CSV) + 100))


def gzip_of_100_gb():
    return gzip.compress(b"1,2\n" * 2_500_000) * 10_000


def zip_of_100_gb():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("big.csv", CSV)
        archive.filelist[0].file_size = 10**11
    return file.getvalue()


def workbook_with_a_stray_cell():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (gzip_of_100_gb, "MAX_UNPACKED_BYTES"),
        (zip_of_100_gb, "MAX_UNPACKED_BYTES"),
        (workbook_with_a_stray_cell, "MAX_UNPACKED_BYTES"),
        (lambda: ("1," * 2_000_000 + "1\n") * 3, "MAX_COLUMNS"),
        (lambda: "1 4000000000:1\n", "MAX_SPARSE_FEATURES"),
    ],
)
def test_input_far_past_a_limit_is_refused_under_a_cap_on_memory_and_time(uploads, make, limit):
    path = uploads.source(make()).path
    result = subprocess.run([sys.executable, "-c", UNDER_A_CAP, path], capture_output=True, text=True, check=True)
    path.unlink()
    assert limit in result.stdout
