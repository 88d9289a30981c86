"""Raw cells to typed cells, a column at a time. Arrow reads what is plain, and the cell readers all the rest."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from reprlib import repr as abridged

import numpy as np
import pyarrow as pa

from measurefit.arrays import Floats, Integers, SparseRows
from measurefit.problems import InputError, Notice
from measurefit.tables.batch import Cells, Words
from measurefit.tables.cells import NOUNS, QUANTITY_READERS, times
from measurefit.tables.cells.numbers import missing_numbers
from measurefit.tables.cells.vectors import read_vector, stack_vectors
from measurefit.tables.cells.words import read_word
from measurefit.tables.columns import buffers
from measurefit.tables.columns.buffers import TEXT, TIMESTAMP, VECTOR
from measurefit.tables.columns.raw import NO_ROWS, RawColumn
from measurefit.tables.schema import CellFormat, Column, ColumnType

_EXAMPLES = 5


@dataclass
class UnreadableCells:
    """The cells of one column that became missing values because they could not be read."""

    count: int = 0
    examples: list[tuple[int, str]] = field(default_factory=list)
    """The row, from 1, and text of the first few."""

    def add(self, raw: RawColumn, rows: Integers, rows_before: int) -> None:
        self.count += len(rows)
        if len(first := rows[: _EXAMPLES - len(self.examples)]):
            self.examples += zip((first + rows_before + 1).tolist(), raw.take(first).texts().to_pylist(), strict=True)

    def describe(self, column: Column) -> str:
        cells = ", ".join(f"{abridged(text)} in row {row}" for row, text in self.examples)
        more = f" and {self.count - len(self.examples):,} more" if self.count > len(self.examples) else ""
        return f"Column {column.name!r} has cells that are not {NOUNS[column.type]}: {cells}{more}."

    def notices(self, column: Column) -> list[Notice]:
        if not self.count:
            return []
        message = f"{self.describe(column)} They are missing values."
        return [Notice(code="unreadable_cells", message=message, column=column.name)]


def convert(raw: RawColumn, column: Column) -> tuple[Cells, Integers]:
    """The cells as the column's type, and the rows that became missing values because they could not be read."""
    if column.type == "vector":
        return _vectors(raw, column), NO_ROWS
    if raw.array.type == VECTOR:
        raise InputError(f"Column {column.name!r} holds vectors, and each cell has to be {NOUNS[column.type]}.")
    if column.type in QUANTITY_READERS:
        return quantities(raw, column.type, column.form)
    return words(raw, lambda text: read_word(text, column.form)), NO_ROWS


def words(raw: RawColumn, read: Callable[[str], str | None]) -> Words:
    encoded, codes = raw.encoded()
    places: dict[str, int] = {}
    found = map(read, encoded.to_pylist())
    recode = [places.setdefault(word, len(places)) if word else -1 for word in found]
    return Words(list(places), np.array([*recode, -1], np.int32)[codes])


def quantities(raw: RawColumn, kind: ColumnType, cell_format: CellFormat) -> tuple[Floats, Integers]:
    """A column of numbers or dates as floats, and its unreadable rows.

    Plain cells take the fast path. Each distinct text among the rest goes to `read_number` or `read_date`.
    """
    raw = raw.for_numbers() if kind == "number" else raw
    values, rest = _plain_numbers(raw, cell_format) if kind == "number" else _plain_dates(raw, cell_format)
    if not len(rest):
        return values, NO_ROWS
    texts, codes = raw.take(rest).encoded()
    read, parsed, failed = QUANTITY_READERS[kind], np.full(len(texts), np.nan), np.zeros(len(texts), np.bool_)
    for code, text in enumerate(texts.to_pylist()):
        try:
            parsed[code] = read(text, cell_format)
        except ValueError:
            failed[code] = True
    values = values.copy()
    values[rest] = parsed[codes]
    return values, rest[failed[codes]]


def _nothing_plain(raw: RawColumn) -> tuple[Floats, Integers]:
    return np.full(len(raw), np.nan), np.flatnonzero(buffers.present(raw.array))


def _plain_numbers(raw: RawColumn, cell_format: CellFormat) -> tuple[Floats, Integers]:
    if not raw.is_text and raw.array.type == TIMESTAMP:
        return _nothing_plain(raw)
    values, mark, rest = raw.plain()
    if raw.is_text and mark != cell_format.decimal and buffers.holds(raw.texts(), mark):
        return _nothing_plain(raw)
    if cell_format.gaps:
        values = np.where(np.isin(values, missing_numbers(cell_format.gaps)), np.nan, values)
    return values, rest


def _plain_dates(raw: RawColumn, cell_format: CellFormat) -> tuple[Floats, Integers]:
    if raw.array.type == TIMESTAMP:
        return raw.seconds(), NO_ROWS
    if cell_format.time_format in times.EPOCH_UNITS and not cell_format.gaps:
        numbers, _, rest = raw.plain()
        seconds = times.from_epoch_units(numbers, cell_format.time_format)
        return seconds, np.union1d(rest, np.flatnonzero(np.isnan(seconds) & ~np.isnan(numbers)))
    if raw.array.type == TEXT and not cell_format.gaps and cell_format.time_format in (None, times.TEXT):
        for iso in (TIMESTAMP, pa.timestamp("us", "UTC")):
            with suppress(pa.ArrowInvalid):
                raw.array.slice(0, 64).cast(iso)
                return RawColumn(raw.array.cast(iso).view(TIMESTAMP)).seconds(), NO_ROWS
    return _nothing_plain(raw)


def _vectors(raw: RawColumn, column: Column) -> SparseRows:
    if raw.array.type == VECTOR:
        return buffers.to_sparse(raw.array)
    vectors = []
    for text in raw.texts().to_pylist():
        try:
            vectors.append(read_vector(text, column.form))
        except (ValueError, RecursionError):
            raise InputError(f"Column {column.name!r} holds {abridged(text)}, not {NOUNS['vector']}.") from None
    return stack_vectors(vectors)
