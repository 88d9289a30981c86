import itertools

import pytest

from measurefit.limits import Limits
from measurefit.tables.cells.json_values import json_values
from measurefit.tables.dataset.ingest import ingest
from measurefit.tables.dataset.stored import StoredTable
from measurefit.tables.schema import ReadOptions, SourceFile
from measurefit.tables.scoring.files import read_files
from measurefit.tables.scoring.rows import RowReader


class Uploads:
    """Uploads and scores files that are given as text, bytes or paths."""

    def __init__(self, folder):
        self.folder, self.numbers = folder, itertools.count()

    def source(self, content):
        if not isinstance(content, str | bytes):
            return SourceFile(content, content.name)
        path = self.folder / f"file{next(self.numbers)}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return SourceFile(path, "table")

    def upload(self, *contents, limits=None, **options):
        out = self.folder / f"stored{next(self.numbers)}.parquet"
        info = ingest(list(map(self.source, contents)), ReadOptions(**options), limits or Limits(), out)
        return StoredTable(out.name, info, lambda: out)

    def read(self, *contents, **options):
        """The uploaded table as a list of values for each column."""
        table = self.upload(*contents, **options)
        return self.values(table.batches(table.info.columns), table.info.columns)

    def reader(self, training, target="y", optional=()):
        columns = [column.bare() for column in self.upload(training).info.columns if column.name != target]
        needed = [column for column in columns if column.name not in optional]
        return RowReader(needed, [column for column in columns if column.name in optional], target)

    def score_rows(self, reader, rows):
        return self.values([reader.read(rows)], reader.columns + reader.optional)

    def score_file(self, reader, content, **options):
        """The values of each column, and the warnings' messages."""
        found = list(read_files(reader, [self.source(content)], ReadOptions(**options), Limits()))
        values = self.values([batch for batch, _ in found], reader.columns + reader.optional)
        return values, [warning.message for _, warnings in found for warning in warnings]

    @staticmethod
    def values(batches, columns):
        values = {}
        for batch in batches:
            for column in columns:
                if column.name in batch.cells:
                    values.setdefault(column.name, []).extend(json_values(batch.cells[column.name], column))
        return values


@pytest.fixture(scope="module")
def uploads(tmp_path_factory):
    return Uploads(tmp_path_factory.mktemp("tables"))


@pytest.fixture
def small_blocks(monkeypatch):
    """Cut even a short text into many chunks."""
    monkeypatch.setattr("measurefit.tables.formats.delimited.block_bytes", lambda width: 40)
    monkeypatch.setattr("measurefit.tables.formats.delimited._HEAD_BYTES", 200)
    monkeypatch.setattr("measurefit.tables.formats.files.File.text.__defaults__", (64,))
