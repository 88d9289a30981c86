"""Data frames to be scored."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from measurefit.problems import InputError
from measurefit.tables.batch import Batch, Cells
from measurefit.tables.cells.words import read_id
from measurefit.tables.columns import buffers
from measurefit.tables.columns.conversion import convert, words
from measurefit.tables.columns.raw import struct_fields, typed_column
from measurefit.tables.names import find_names, require_names
from measurefit.tables.nesting import flattened, parents
from measurefit.tables.schema import Column
from measurefit.tables.scoring.rows import RowReader, cell_error


def read_frame(reader: RowReader, table: Any) -> Batch:
    """A pandas, polars or Arrow table, or a dict of lists. A cell that cannot be read is an error."""
    keys, rows = _column_keys(table), _row_count(table)
    names = list(map(str, keys))
    fields = _nested_fields(table, dict(zip(names, keys, strict=True)), reader.columns + reader.optional)
    names += list(fields)

    def series_at(position: int) -> Any:
        return table[keys[position]] if position < len(keys) else fields[names[position]]

    cells = {}
    positions = require_names([column.name for column in reader.columns], names, "The table")
    for column, position in zip(reader.columns, positions, strict=True):
        cells[column.name] = _read(series_at(position), column, is_id=False)
    for column, found in zip(reader.optional, find_names([c.name for c in reader.optional], names), strict=True):
        if found is not None:
            cells[column.name] = _read(series_at(found), column, is_id=True)
    return Batch(rows, cells)


def _column_keys(table: Any) -> list[Any]:
    keys = table if isinstance(table, Mapping) else getattr(table, "column_names", getattr(table, "columns", None))
    if keys is None or not hasattr(table, "__len__"):
        raise InputError(f"Cannot read a {type(table).__name__}. Give a data frame, a dict of lists or a list of rows.")
    return list(keys)


def _row_count(table: Any) -> int:
    lengths = {len(values) for values in table.values()} if isinstance(table, Mapping) else {len(table)}
    if len(lengths) > 1:
        raise InputError(f"The columns differ in length, from {min(lengths)} to {max(lengths)} rows.")
    return max(lengths, default=0)


def _nested_fields(table: Any, keys: dict[str, Any], columns: Sequence[Column]) -> dict[str, Any]:
    """The fields of the structs and dicts that may hold one of these columns, by their dotted names."""
    names, wanted = list(keys), [column.name for column in columns if "." in column.name]
    absent = [name for name, at in zip(wanted, find_names(wanted, names), strict=True) if at is None]
    holders = find_names(list(dict.fromkeys(parent for name in absent for parent in parents(name))), names)
    fields: dict[str, Any] = {}
    for name in (names[at] for at in holders if at is not None):
        array = _typed_array(table[keys[name]])
        if array is not None and pa.types.is_struct(array.type):
            fields.update(struct_fields(name, array))
        else:
            values = _objects(table[keys[name]]) if array is None else array.to_pylist()
            rows = [flattened({name: value}, absent) for value in values]
            fields |= {field: [row.get(field) for row in rows] for field in dict.fromkeys(chain.from_iterable(rows))}
    return {name: values for name, values in fields.items() if name not in keys}


def _objects(series: Any) -> Any:
    return series.where(series.notna(), None) if hasattr(series, "notna") else series


def _read(series: Any, column: Column, is_id: bool) -> Cells:
    if (array := _typed_array(series)) is None:
        # Python objects of any mix of types are read as JSON values are.
        rows = [{column.name: value} for value in _objects(series)]
        reader = RowReader([], [column]) if is_id else RowReader([column])
        return reader.read(rows).cells.get(column.name, np.empty(0))
    raw = typed_column(array)
    if is_id:
        return words(raw, read_id)
    cells, unreadable = convert(raw, column)
    if len(unreadable):
        raise cell_error(unreadable[0] + 1, column, raw.take(unreadable[:1]).texts()[0].as_py())
    return cells


def _typed_array(series: Any) -> Any:
    if isinstance(series, list | tuple) or str(getattr(series, "dtype", "")).lower() == "object":
        return None
    array = series.to_arrow() if hasattr(series, "to_arrow") else series
    if not isinstance(array, pa.Array | pa.ChunkedArray):
        array = pa.array(array, from_pandas=True)
    return buffers.as_array(array) if isinstance(array, pa.ChunkedArray) else array
