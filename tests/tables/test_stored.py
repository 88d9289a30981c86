import io

import numpy as np
import pyarrow.parquet as pq
import pytest

from measurefit.problems import InputError
from measurefit.tables.dataset.stored import StoredTable
from measurefit.tables.schema import Column, TableInfo


def read_as(uploads, training, other):
    columns = [column.bare() for column in uploads.upload(training).info.columns]
    return uploads.values(uploads.upload(other).batches(columns), columns)


@pytest.mark.parametrize(("start", "count"), [(0, 3), (37, 50), (195, 20), (300, 5)])
def test_a_table_rebuilt_from_its_record_gives_any_range_of_rows(uploads, small_blocks, start, count):
    rows = [{"n": n, "word": f"w{n % 7}"} for n in range(200)]
    table = uploads.upload("n,word\n" + "".join("{n},{word}\n".format(**row) for row in rows))
    assert pq.ParquetFile(table.open()).num_row_groups > 5
    info = TableInfo.model_validate_json(table.info.model_dump_json())
    rebuilt = StoredTable(table.key, info, lambda: io.BytesIO(table.open().read_bytes()))
    assert rebuilt.preview(start, count) == rows[start : start + count]


def test_a_range_of_vectors_starts_at_its_own_row(uploads):
    assert uploads.upload("1 1:1\n0 2:2 3:3\n1 4:4\n").preview(1, 1) == [{"label": 0, "features": {"2": 2, "3": 3}}]


def test_another_table_is_read_in_the_training_types_and_spellings(uploads):
    training = "zip,ok,size,when,note\n00123,yes,1.5,soon,a\n12345,no,2,2024-01-01,b\n"
    other = "NOTE,Size ,ok,zip,when\n,007,1,123,2024-01-31\n,8,0,12345,2024-02-01\n"
    assert read_as(uploads, training, other) == {
        "zip": ["00123", "12345"],
        "ok": ["yes", "no"],
        "size": [7, 8],
        "when": ["2024-01-31", "2024-02-01"],
        "note": [None, None],
    }


@pytest.mark.parametrize(
    ("training", "other", "cause"),
    [
        ("size,y\n1,a\n", "sizes,y\n1,a\n", "no column 'size'"),
        ("x,y\n1,a\n", "x,y\nbig,a\n", "'big' in row 1"),
        ("x,y\n1,a\n", "x,y\n2024-01-01,a\n", "has to be a number"),
    ],
)
def test_a_conversion_that_would_lose_cells_is_refused(uploads, training, other, cause):
    with pytest.raises(InputError, match=cause):
        read_as(uploads, training, other)


def test_a_word_that_was_junk_among_numbers_is_a_level_to_a_model_of_categories(uploads):
    assert read_as(uploads, "x,y\nb,a\n", "x,y\n" + "1,a\n" * 50 + "b,a\n")["x"] == ["1"] * 50 + ["b"]


@pytest.mark.parametrize("pattern", ["{}", "{:.0f}", "{:.2f}", "{:.17g}", "{:.6e}", "{:.18E}", " {:.3f}"])
@pytest.mark.parametrize("mark", ".,")
def test_numbers_in_one_style_keep_their_text_in_next_to_no_room(uploads, pattern, mark):
    values = np.random.default_rng(0).normal(0, 1000, 5000)
    values[::3] = values[::3].round(1)
    cells = [pattern.format(value).replace(".", mark) for value in values.tolist()]
    table = uploads.upload("x;y\n" + "".join(f"{cell};a\n" for cell in cells), decimal=mark)
    assert table.ids(Column(name="x", type="category")) == [cell.strip() for cell in cells]
    assert table.open().stat().st_size < 1.05 * 8 * len(cells)


def test_a_later_format_is_refused_by_its_version(uploads, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("measurefit.tables.dataset.stored.FORMAT_VERSION", 999)
        table = uploads.upload("x,y\n1,a\n")
    with pytest.raises(InputError, match="format 999"):
        table.preview(0, 1)
