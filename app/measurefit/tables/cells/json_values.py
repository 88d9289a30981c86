"""Typed cells as JSON values, for previews and for the ids that predictions echo."""

import math
import re
from itertools import pairwise
from typing import Any

from measurefit.arrays import SparseRows
from measurefit.tables.batch import Cells, Words
from measurefit.tables.cells.dates import spell_date
from measurefit.tables.cells.numbers import LARGEST_EXACT
from measurefit.tables.schema import Column

_INTEGER = re.compile(r"(-?(?:0|[1-9][0-9]{0,14}))(\.0+)?")


def json_values(cells: Cells, column: Column) -> list[Any]:
    """A missing value is None, a date ISO text and a vector `{"3": 0.5}`. An id that no float holds stays text."""
    if isinstance(cells, Words):
        values = [*(_word(word, column) for word in cells.values), None]
        return [values[code] for code in cells.codes.tolist()]
    if isinstance(cells, SparseRows):
        indices, entries = list(map(str, cells.indices.tolist())), cells.values.tolist()
        return [dict(zip(indices[a:b], entries[a:b], strict=True)) for a, b in pairwise(cells.starts.tolist())]
    return [None if math.isnan(value) else _quantity(value, column) for value in cells.tolist()]


def _word(word: str, column: Column) -> str | int | bool:
    if column.type == "number" and (integer := _INTEGER.fullmatch(word)):
        return int(integer[1])
    return word == "true" if column.form.truth == ("false", "true") and word in column.form.truth else word


def _quantity(value: float, column: Column) -> str | float:
    if column.type == "datetime":
        return spell_date(value)
    return int(value) if column.whole and value.is_integer() and abs(value) < LARGEST_EXACT else value
