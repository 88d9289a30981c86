"""A dataset's typed Parquet file: numbers and dates as floats, words as they were written, vectors as maps.

Format 2 also keeps the text of numbers and dates. The metadata gives the style in which each row group's numbers were
printed, and one more column maps a column's position to the text of each cell that is not in that style.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from measurefit.arrays import Integers
from measurefit.problems import InputError
from measurefit.tables.batch import Batch, Cells
from measurefit.tables.cells.json_values import json_values
from measurefit.tables.cells.words import read_id
from measurefit.tables.columns import buffers
from measurefit.tables.columns.buffers import NUMBER, TEXT, TIMESTAMP, Arrow
from measurefit.tables.columns.conversion import words
from measurefit.tables.columns.raw import NO_ROWS, RawColumn
from measurefit.tables.dataset.number_styles import NATIVE, Style
from measurefit.tables.dataset.rereading import WORDS, StoredColumnReader, column_readers
from measurefit.tables.names import find_names, require_names
from measurefit.tables.nesting import fields_of_empty
from measurefit.tables.schema import Column, TableInfo

FORMAT_VERSION = 2
_READABLE_VERSIONS = ("1", "2")
_VERSION_KEY, _STYLES_KEY = b"measurefit.table_format", b"measurefit.number_styles"
_VERBATIM = " verbatim"
"""No column's name starts with a space."""
VERBATIM_TYPE = pa.map_(pa.int32(), TEXT)
_LARGEST_WHOLE_ID = 1e15


class StoredCells(NamedTuple):
    """One column of a chunk, ready to be written."""

    array: Arrow
    style: Style = NATIVE
    verbatim_rows: Integers = NO_ROWS
    verbatim_texts: Arrow = None


class RowGroup(NamedTuple):
    arrays: list[Arrow]
    styles: list[Style]


def row_group(columns: Sequence[StoredCells]) -> RowGroup:
    kept = [(position, cells) for position, cells in enumerate(columns) if len(cells.verbatim_rows)]
    rows = np.concatenate([NO_ROWS, *(cells.verbatim_rows for _, cells in kept)])
    positions = np.repeat(np.array([at for at, _ in kept], np.int32), [len(cells.verbatim_rows) for _, cells in kept])
    texts = pa.concat_arrays([buffers.from_texts([]), *(cells.verbatim_texts for _, cells in kept)])
    if len(kept) > 1:
        order = np.argsort(rows, kind="stable")
        positions, texts = positions[order], texts.take(buffers.from_numpy(order))
    starts = np.bincount(rows + 1, minlength=len(columns[0].array) + 1).cumsum(dtype=np.int32)
    verbatim = pa.MapArray.from_arrays(buffers.from_numpy(starts), buffers.from_numpy(positions), texts)
    return RowGroup([*(cells.array for cells in columns), verbatim], [cells.style for cells in columns])


class TableWriter:
    def __init__(self, path: Path, types: dict[str, Any], repetitive: list[str]) -> None:
        """Only the `repetitive` columns are compressed. Measurements hardly shrink, and trying triples the time."""
        self._schema = pa.schema([*types.items(), (_VERBATIM, VERBATIM_TYPE)])
        verbatim = [f"{_VERBATIM}.key_value.{leaf}" for leaf in ("key", "value")]
        self._writer = pq.ParquetWriter(
            path,
            self._schema,
            compression=dict.fromkeys([*repetitive, *verbatim], "lz4"),
            use_dictionary=[*(name for name, kind in types.items() if pa.types.is_dictionary(kind)), *verbatim],
            write_batch_size=2**16,
            write_statistics=False,
            store_schema=False,
        )
        self._styles: dict[Style, int] = {}
        self._groups: list[list[int]] = []

    def write(self, group: RowGroup) -> None:
        self._writer.write_batch(pa.RecordBatch.from_arrays(group.arrays, schema=self._schema))
        self._groups.append([self._styles.setdefault(style, len(self._styles)) for style in group.styles])

    def close(self) -> None:
        styles = json.dumps({"styles": list(self._styles), "row_groups": self._groups}, separators=(",", ":"))
        self._writer.add_key_value_metadata({_VERSION_KEY: str(FORMAT_VERSION), _STYLES_KEY: styles})
        self._writer.close()


class _DatasetFile:
    """An open Parquet file of either format version."""

    def __init__(self, source: Any, reader: Any, columns: Sequence[Column]) -> None:
        reader.open(source, pre_buffer=False)
        self.reader, self.metadata = reader, reader.metadata
        self.key_values = self.metadata.metadata or {}
        if (version := self.key_values.get(_VERSION_KEY, b"none").decode()) not in _READABLE_VERSIONS:
            raise InputError(
                f"The dataset is stored in format {version}, and this release reads formats up to {FORMAT_VERSION}. "
                "Upgrade measurefit, or upload the file again."
            )
        # A name may hold a dot, which Arrow's own lookup takes for a nested field.
        self.leaves: dict[str, list[int]] = {}
        for leaf, path in enumerate(reader.column_paths):
            self.leaves.setdefault(path[0], []).append(leaf)
        if coded := [self.leaves[column.name][0] for column in columns if column.type in WORDS]:
            reader.open(source, metadata=self.metadata, read_dictionary=coded, pre_buffer=False)

    def read(self, group: int, names: Sequence[str], rows: slice) -> dict[str, Arrow]:
        wanted = [leaf for name in names for leaf in self.leaves[name]]
        table = self.reader.read_row_group(group, wanted, use_threads=False)[rows]
        return dict(zip(names, map(buffers.as_array, table.columns), strict=True))

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.leaves)}

    @cached_property
    def styles(self) -> list[list[Style]]:
        """By row group and position."""
        found = json.loads(self.key_values[_STYLES_KEY])
        styles = [Style(*style) for style in found["styles"]]
        return [[styles[index] for index in group] for group in found["row_groups"]]


@dataclass(frozen=True)
class _RowGroupSlice:
    """Some rows of one row group."""

    file: _DatasetFile
    group: int
    rows: slice
    first: int
    """The first row's number in the table."""
    arrays: dict[str, Arrow]

    def __len__(self) -> int:
        return int(self.rows.stop - self.rows.start)

    def cells(self, reader: StoredColumnReader) -> Cells:
        array = self.arrays[reader.stored.name]
        if reader.takes_stored_values:
            return buffers.to_numpy(array, np.float64, np.nan)
        return reader.read(self.as_written(reader.stored), buffers.present(array), self.first)

    def as_written(self, column: Column) -> RawColumn:
        """The cells as the uploaded file held them. Of numbers and dates, format 1 has only the values."""
        array = self.arrays[column.name]
        if array.type != NUMBER:
            return RawColumn(array)
        if column.type == "datetime":
            microseconds = np.rint(buffers.to_numpy(array, np.float64) * 1e6).astype(np.int64)
            array = buffers.from_numpy(microseconds, buffers.present(array)).view(TIMESTAMP)
        if _VERBATIM not in self.file.leaves:
            return RawColumn(array)
        position = self.file.positions[column.name]
        style, (rows, positions, texts) = self.file.styles[self.group][position], self._verbatim
        entries = np.full(len(self), -1)
        own = np.flatnonzero(positions == position)
        entries[rows[own]] = own
        verbatim = texts.take(buffers.from_numpy(entries, entries >= 0))
        if style == NATIVE:
            if not len(own):
                return RawColumn(array)
            return RawColumn(pc.coalesce(verbatim, RawColumn(array).texts()), entries < 0)
        values = buffers.to_numpy(array, np.float64, np.nan).tolist()
        printed = buffers.from_texts([style.to_text(value) if value == value else "" for value in values])
        return RawColumn(pc.coalesce(verbatim, printed))

    @cached_property
    def _verbatim(self) -> tuple[Integers, Integers, Arrow]:
        """Each kept cell's row in this slice, its column's position and its text."""
        cells = self.file.read(self.group, [_VERBATIM], self.rows)[_VERBATIM]
        starts = buffers.to_numpy(cells.offsets, np.int32)
        entries = slice(int(starts[0]), int(starts[-1]))
        rows = np.repeat(np.arange(len(self)), np.diff(starts))
        return rows, buffers.to_numpy(cells.keys, np.int32)[entries], cells.items[entries]


@dataclass(frozen=True)
class StoredTable:
    """A stored dataset, which can be read as its own columns or as those of any model."""

    key: str
    """Its name in storage."""
    info: TableInfo
    open: Callable[[], Any]
    """Gives the file's path, or the file itself, seekable."""

    def batches(self, columns: Sequence[Column], start: int = 0, stop: int | None = None) -> Iterator[Batch]:
        """A range of rows, read as these columns, which may be another table's."""
        own = self._stored_columns([column.name for column in columns])
        readers = column_readers(own, columns, self.info)
        slices = self._slices(own, start, stop)
        return (Batch(len(piece), {reader.wanted.name: piece.cells(reader) for reader in readers}) for piece in slices)

    def ids(self, id_column: Column, start: int = 0, stop: int | None = None) -> list[Any]:
        """A model's ids in a range of rows, as it echoes those of a file. Empty if the table has no such column."""
        if (own := self._find(id_column)) is None:
            return []
        slices = self._slices([own], start, stop)
        return [id for piece in slices for id in json_values(words(piece.as_written(own), read_id), id_column)]

    def has_integer_ids(self, id_column: Column) -> bool:
        """Whether each of the table's `ids` is an integer or missing."""
        own = self._find(id_column)
        if own is None or not (own.type == id_column.type == "number" and own.whole):
            return False
        return (own.text is None or own.text.bare) and max(own.max or 0, -(own.min or 0)) < _LARGEST_WHOLE_ID

    def arrays(self, column: Column) -> Iterator[Arrow]:
        """A column as it is stored, a row group at a time."""
        return (piece.arrays[column.name] for piece in self._slices([column], 0, None))

    def preview(self, start: int, count: int) -> list[dict[str, Any]]:
        """Rows as JSON values."""
        columns, rows = self.info.columns, []
        for batch in self.batches(columns, start, start + count):
            values = [json_values(batch.cells[column.name], column) for column in columns]
            rows += [dict(zip(batch.cells, row, strict=True)) for row in zip(*values, strict=True)]
        return rows

    def _stored_columns(self, wanted: list[str]) -> list[Column]:
        """The stored column for each name. An object that is null in every row stands in for its fields."""
        present = [*self.info.columns, *(Column(name=name, type="text") for name in self.info.objects)]
        names = [column.name for column in present]
        if empty := {column.name: column for column in self.info.columns if column.missing == self.info.rows}:
            fields = fields_of_empty(list(empty), wanted, names)
            names, present = [*names, *fields], [*present, *(empty[name] for name in fields.values())]
        return [present[place] for place in require_names(wanted, names, "The dataset")]

    def _find(self, column: Column) -> Column | None:
        [place] = find_names([column.name], [own.name for own in self.info.columns])
        return None if place is None else self.info.columns[place]

    def _slices(self, columns: Sequence[Column], start: int, stop: int | None) -> Iterator[_RowGroupSlice]:
        names = list(dict.fromkeys(column.name for column in columns))
        stop, end = self.info.rows if stop is None else min(stop, self.info.rows), 0
        with closing(pq.ParquetReader()) as reader:
            file = _DatasetFile(self.open(), reader, columns)
            for group in range(file.metadata.num_row_groups):
                begin, end = end, end + file.metadata.row_group(group).num_rows
                first, last = max(start, begin), min(stop, end)
                if first < last:
                    rows = slice(first - begin, last - begin)
                    yield _RowGroupSlice(file, group, rows, first, file.read(group, names, rows))
