"""How one cell is read. Files, JSON rows and data frames all come down to these functions."""

from collections.abc import Callable
from typing import Any

from measurefit.tables.cells.dates import read_date
from measurefit.tables.cells.numbers import read_number
from measurefit.tables.schema import CellFormat

QUANTITY_READERS: dict[str, Callable[[Any, CellFormat], float]] = {"number": read_number, "datetime": read_date}
"""By column type. Each gives NaN for a missing value, and raises ValueError for a cell that it cannot read."""

NOUNS = {
    "number": "a number",
    "datetime": "a date",
    "category": "a single value",
    "text": "text",
    "vector": 'a vector such as {"3": 0.5}',
}
