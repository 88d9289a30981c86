"""A dataset's typed Parquet file: numbers and dates as floats, words as they were written, vectors as maps."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from measurefit.problems import InputError
from measurefit.tables import buffers
from measurefit.tables.batch import Batch, Cells
from measurefit.tables.buffers import MOMENT, NUMBER, Arrow
from measurefit.tables.cells import NOUNS
from measurefit.tables.conversion import Unreadable, convert
from measurefit.tables.json_values import json_values
from measurefit.tables.names import require_names
from measurefit.tables.raw import RawColumn
from measurefit.tables.schema import Column, TableInfo

FORMAT_VERSION = 1
_VERSION_KEY = b"measurefit.table_format"
_WORDS = ("category", "text")


def open_writer(path: Path, schema: Any, repetitive: list[str]) -> Any:
    """Only the `repetitive` columns are compressed. Measurements hardly shrink, and trying triples the time."""
    writer = pq.ParquetWriter(
        path,
        schema,
        compression=dict.fromkeys(repetitive, "lz4"),
        use_dictionary=[field.name for field in schema if pa.types.is_dictionary(field.type)],
        write_batch_size=2**16,
        write_statistics=False,
        store_schema=False,
    )
    writer.add_key_value_metadata({_VERSION_KEY: str(FORMAT_VERSION)})
    return writer


@dataclass(frozen=True)
class StoredTable:
    key: str
    """Its name in storage."""
    info: TableInfo
    open: Callable[[], Any]
    """Gives the file's path, or the file itself, seekable."""

    def batches(self, columns: Sequence[Column], start: int = 0, stop: int | None = None) -> Iterator[Batch]:
        """A range of rows, read as these columns, which may be another table's."""
        names = [column.name for column in self.info.columns]
        own = [self.info.columns[at] for at in require_names([c.name for c in columns], names, "The dataset")]
        for stored, wanted in zip(own, columns, strict=True):
            _check_conversion(stored, wanted, self.info.rows)
        return self._batches(own, columns, start, stop)

    def _batches(self, own: list[Column], columns: Sequence[Column], start: int, stop: int | None) -> Iterator[Batch]:
        for first, rows, arrays in self.arrays(own, start, stop):
            cells = zip(arrays, own, columns, strict=True)
            yield Batch(rows, {wanted.name: _read(array, stored, wanted, first) for array, stored, wanted in cells})

    def arrays(
        self, columns: Sequence[Column], start: int = 0, stop: int | None = None
    ) -> Iterator[tuple[int, int, list[Arrow]]]:
        """Of each row group in the range: the first row, the number of rows, and these columns as they are stored."""
        names = [column.name for column in columns]
        stop = self.info.rows if stop is None else min(stop, self.info.rows)
        with closing(pq.ParquetReader()) as reader:
            source = self.open()
            reader.open(source, pre_buffer=False)
            metadata = reader.metadata
            version = (metadata.metadata or {}).get(_VERSION_KEY, b"none").decode()
            if version != str(FORMAT_VERSION):
                raise InputError(
                    f"The dataset is stored in format {version}, and this release reads format {FORMAT_VERSION}. "
                    "Upgrade measurefit, or upload the file again."
                )
            # A name may hold a dot, which Arrow's own lookup takes for a nested field.
            leaves: dict[str, list[int]] = {}
            for leaf, path in enumerate(reader.column_paths):
                leaves.setdefault(path[0], []).append(leaf)
            if words := [leaves[column.name][0] for column in columns if column.type in _WORDS]:
                reader.open(source, metadata=metadata, read_dictionary=words, pre_buffer=False)
            wanted, end = [leaf for name in dict.fromkeys(names) for leaf in leaves[name]], 0
            for group in range(metadata.num_row_groups):
                begin, end = end, end + metadata.row_group(group).num_rows
                first, last = max(start, begin), min(stop, end)
                if first < last:
                    table = reader.read_row_group(group, wanted, use_threads=False).slice(first - begin, last - first)
                    arrays = dict(zip(dict.fromkeys(names), table.columns, strict=True))
                    yield first, last - first, [buffers.in_one_piece(arrays[name]) for name in names]

    def preview(self, start: int, count: int) -> list[dict[str, Any]]:
        """Rows as JSON values."""
        columns, rows = self.info.columns, []
        for batch in self.batches(columns, start, start + count):
            values = [json_values(batch.cells[column.name], column) for column in columns]
            rows += [dict(zip(batch.cells, row, strict=True)) for row in zip(*values, strict=True)]
        return rows


def _check_conversion(stored: Column, wanted: Column, rows: int) -> None:
    """Words can be read as any type. Numbers and dates can only be spelled out, and only if no cell was lost."""
    if stored.type == wanted.type or stored.type in _WORDS or stored.missing - stored.unreadable == rows:
        return
    if wanted.type not in _WORDS or stored.type == "vector":
        raise InputError(
            f"Column {stored.name!r} is of type {stored.type}, and each cell has to be {NOUNS[wanted.type]}."
        )
    if stored.unreadable:
        raise InputError(
            f"Column {stored.name!r} was read as type {stored.type}, which made gaps of its words, and is needed as "
            f"{wanted.type}. Upload the file with the option `types={stored.name}:{wanted.type}`."
        )


def _read(array: Arrow, stored: Column, wanted: Column, rows_before: int) -> Cells:
    if stored.type == wanted.type and array.type == NUMBER and wanted.form.gaps in (None, stored.form.gaps):
        return buffers.to_numpy(array, np.float64, np.nan)
    if stored.type == "datetime":
        microseconds = np.rint(buffers.to_numpy(array, np.float64) * 1e6).astype(np.int64)
        array = buffers.from_numpy(microseconds, buffers.present(array)).view(MOMENT)
    if stored.form.gaps and not wanted.form.gaps:
        wanted = wanted.with_form(gaps=stored.form.gaps)
    raw = RawColumn(array)
    cells, unreadable = convert(raw, wanted)
    if len(unreadable):
        junk = Unreadable()
        junk.add(raw, unreadable, rows_before)
        raise InputError(
            f"{junk.describe(wanted)} To take them as gaps, upload the file with the option "
            f"`types={stored.name}:{wanted.type}`."
        )
    return cells
