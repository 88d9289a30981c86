"""The numbers that a model works out from a row: a number column, an entry of a vector, or something of a date."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from measurefit.arrays import Floats
from measurefit.encoding.calendar import DAY, PARTS, calendar_part
from measurefit.tables.batch import Batch, numbers_in, vectors_in


@dataclass(frozen=True)
class Quantity:
    column: str
    kind: Literal["value", "entry", "age", "days", "year", "month", "weekday", "hour"] = "value"
    """`age` is the whole days from the date to the moment of scoring, and `days` is the time from it to the date in
    another column. Only models of release 0.1.0 read a `year`."""
    index: int | None = None
    """Of an `entry`."""
    until: str | None = None
    """The other column of `days`."""

    def __post_init__(self) -> None:
        if (self.kind == "entry") != (self.index is not None) or (self.kind == "days") != (self.until is not None):
            raise ValueError(f"what is read of {self.column!r} is inconsistent")

    @property
    def columns(self) -> list[str]:
        return [self.column] if self.until is None else [self.column, self.until]

    def name(self, as_of_column: str | None = None) -> str:
        if self.kind == "value":
            return self.column
        if self.kind == "entry":
            return f"{self.column}[{self.index}]"
        if self.kind in PARTS:
            return f"{self.kind}({self.column})"
        if self.until in (None, as_of_column):
            return f"days since {self.column}"
        return f"days from {self.column} to {self.until}"


def measure_quantities(quantities: Sequence[Quantity], batch: Batch, moment: float | None) -> Floats:
    """Quantities × rows, with NaN for a missing value. `moment` is what ages are counted to, in seconds since 1970."""
    entries: dict[str, Floats] = {}

    def derived(quantity: Quantity) -> Floats:
        if quantity.index is not None:
            if quantity.column not in entries:
                width = 1 + max(each.index or 0 for each in quantities if each.column == quantity.column)
                entries[quantity.column] = _first_entries(batch, quantity.column, width)
            return np.asarray(entries[quantity.column][quantity.index])
        seconds = numbers_in(batch, quantity.column)
        if quantity.until is not None:
            return (numbers_in(batch, quantity.until) - seconds) / DAY
        if quantity.kind == "age":
            return np.floor(((np.nan if moment is None else moment) - seconds) / DAY)
        return calendar_part(quantity.kind, seconds)

    values = [batch.cells[each.column] if each.kind == "value" else derived(each) for each in quantities]
    return np.array(values, float).reshape(len(quantities), batch.rows)


def _first_entries(batch: Batch, column: str, width: int) -> Floats:
    """Indices × rows. An entry that is absent is zero."""
    vectors, entries = vectors_in(batch, column), np.zeros((width, batch.rows))
    wanted = (vectors.indices < width) & ~np.isnan(vectors.values)
    entries[vectors.indices[wanted], vectors.row_numbers()[wanted]] = vectors.values[wanted]
    return entries
