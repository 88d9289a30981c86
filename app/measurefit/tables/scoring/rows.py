"""JSON rows to be scored. Each cell is read on its own, so the other rows of a request never change it."""

import math
from collections.abc import Callable, Mapping, Sequence
from reprlib import repr as abridged
from typing import Any, TypeVar

import numpy as np

from measurefit.problems import InputError
from measurefit.tables.batch import Batch, Cells, Words
from measurefit.tables.cells import NOUNS, QUANTITY_READERS
from measurefit.tables.cells.dates import DateOrderError
from measurefit.tables.cells.numbers import fits_unit, parse_number
from measurefit.tables.cells.vectors import read_vector, stack_vectors
from measurefit.tables.cells.words import clean_text, read_id, read_word, to_text
from measurefit.tables.columns.training_formats import describe_unit_mismatch
from measurefit.tables.names import find_names, require_names
from measurefit.tables.nesting import flattened
from measurefit.tables.schema import CellFormat, Column

T = TypeVar("T")
_PLAIN_NUMBERS, _PLAIN_WORDS = {int, float, type(None)}, {str, type(None)}
_FIRST, _MISSING = (np.broadcast_to(np.int32(code), 1) for code in (0, -1))


class RowReader:
    """Reads `columns`, which have to be there, and `optional` ones where they are.

    An optional column is an id to be echoed. It comes as Words, just as it was written, for `json_values`.
    `target` lets a file with no header leave out the column that held the labels.
    """

    def __init__(self, columns: Sequence[Column], optional: Sequence[Column] = (), target: str | None = None) -> None:
        self.columns, self.target = list(columns), target
        self.optional = [column for column in optional if all(column.name != other.name for other in columns)]
        self._numbers = [column for column in columns if column.type == "number" and not column.form.gaps]
        self._number_names = [column.name for column in self._numbers]
        self._others = [column for column in columns if column.type != "number" or column.form.gaps]

    def read(self, rows: Sequence[Mapping[str, Any]]) -> Batch:
        """JSON rows. A cell that cannot be read is an error."""
        try:
            cells = self._read_needed(rows)
        except (KeyError, TypeError):
            cells = self._read_needed(_with_column_names(rows, self.columns))
        for column in self.optional:
            holders = [flattened(row, ()) for row in rows] if "." in column.name else rows
            keys = _keys_for(column.name, holders)
            if any(key is not None for key in keys):
                ids = [None if key is None else row[key] for row, key in zip(holders, keys, strict=True)]
                cells[column.name] = _words(ids, column, read_id)
        return Batch(len(rows), cells)

    def _read_needed(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Cells]:
        flat = [row[name] for name in self._number_names for row in rows]
        matrix = _plain_matrix(flat)
        if matrix is None:
            cells, slow = {}, self.columns
        else:
            matrix = matrix.reshape(len(self._numbers), len(rows))
            cells, slow = dict(zip(self._number_names, matrix, strict=True)), self._others
        for column in slow:
            name = column.name
            cells[name] = _read_values([row[name] for row in rows], column)
        return cells

    def read_columns(self, given: Mapping[str, list[Any]], rows: int) -> Batch:
        """As `read`, from each column's JSON values."""
        names, values = list(given), list(given.values())
        cells: dict[str, Cells] = {}
        places = require_names([column.name for column in self.columns], names, "The request")
        for column, place in zip(self.columns, places, strict=True):
            plain = _plain_matrix(values[place]) if column.type == "number" and not column.form.gaps else None
            cells[column.name] = _read_values(values[place], column) if plain is None else plain
        for column in self.optional:
            if (at := find_names([column.name], names)[0]) is not None:
                cells[column.name] = _words(values[at], column, read_id)
        return Batch(rows, cells)


def _plain_matrix(values: list[Any]) -> Any:
    """The values as floats, if each is null or a finite number; otherwise None."""
    if not _PLAIN_NUMBERS.issuperset(map(type, values)):
        return None
    try:
        matrix = np.array(values, np.float64)
    except OverflowError:
        return None
    infinite = math.inf in values or -math.inf in values if len(values) < 64 else np.isinf(matrix).any()
    return None if infinite else matrix


def _read_values(values: list[Any], column: Column) -> Cells:
    if column.type == "category" or column.type == "text":
        return _words(values, column, read_word)
    if column.type == "vector":
        return stack_vectors(_each(values, column, read_vector))
    return np.array(_each(values, column, QUANTITY_READERS[column.type]), np.float64)


def _words(values: list[Any], column: Column, read: Callable[[Any, CellFormat], str | None]) -> Words:
    if len(values) == 1 and type(values[0]) is str:
        word = read(values[0], column.form)
        return Words([word], _FIRST) if word else Words([], _MISSING)
    if not _PLAIN_WORDS.issuperset(map(type, values)):
        values = _each(values, column, lambda value, _: to_text(value))
    words: list[str] = []
    codes = dict.fromkeys(values, -1)
    for value in codes:
        if word := read(value, column.form):
            codes[value] = len(words)
            words.append(word)
    return Words(words, np.fromiter(map(codes.__getitem__, values), np.int32, len(values)))


def _each(values: list[Any], column: Column, read: Callable[[Any, CellFormat], T]) -> list[T]:
    found: list[T] = []
    try:
        for value in values:
            found.append(read(value, column.form))
    except (ValueError, RecursionError) as error:
        raise cell_error(len(found) + 1, column, values[len(found)], isinstance(error, DateOrderError)) from None
    return found


def cell_error(row: int, column: Column, value: object, is_date: bool = False) -> InputError:
    reason = "could be in either order. Write it as year-month-day" if is_date else f"is not {NOUNS[column.type]}"
    written = parse_number(clean_text(value)) if column.type == "number" and isinstance(value, str) else None
    if written and not fits_unit(written.unit, column.form):
        reason = describe_unit_mismatch(written.unit, column)
    return InputError(f"Row {row}, column {column.name!r}: {abridged(value)} {reason}. For a missing value, give null.")


def _with_column_names(rows: Sequence[Any], columns: Sequence[Column]) -> list[dict[str, Any]]:
    """The rows under the columns' own names."""
    names, renamed = [column.name for column in columns], []
    matches: dict[tuple[str, ...], list[str]] = {}
    dotted = [name for name in names if "." in name]
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise InputError(f"Row {number} is {abridged(row)}, not an object from column to value.")
        if dotted:
            row = flattened(row, dotted)
        if (keys := tuple(row)) not in matches:
            matches[keys] = [keys[at] for at in require_names(names, list(map(str, keys)), f"Row {number}")]
        renamed.append({name: row[key] for name, key in zip(names, matches[keys], strict=True)})
    return renamed


def _keys_for(name: str, rows: Sequence[Mapping[str, Any]]) -> list[str | None]:
    """Each row's own spelling of a name."""
    matches: dict[tuple[str, ...], str | None] = {}

    def match(keys: tuple[str, ...]) -> str | None:
        if keys not in matches:
            [position] = find_names([name], list(map(str, keys)))
            matches[keys] = None if position is None else keys[position]
        return matches[keys]

    return [name if name in row else match(tuple(row)) for row in rows]
