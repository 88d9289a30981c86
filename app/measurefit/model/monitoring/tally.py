"""What a model has read of some new rows, as counts. Tallies add up, so the rows may come in any number of pieces."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.encoding.blocks import Vector
from measurefit.encoding.calendar import DAY
from measurefit.encoding.encoder import Encoder
from measurefit.model.monitoring.profiles import Histograms, Profile, Profiles
from measurefit.tables.batch import Batch, numbers_in, vectors_in, words_in
from measurefit.tables.schema import Column

K = TypeVar("K")
V = TypeVar("V")

CYCLE_DAYS = {"hour": 1, "weekday": 7, "month": 365}
LEVELS_KEPT = 6
VECTOR_MARGIN = 10.0
"""In ranges of a wide vector's entries. Most indices were seen too seldom to have a usual range of their own."""


class FarValues(NamedTuple):
    rows: int
    lowest: float
    highest: float

    def plus(self, other: "FarValues") -> "FarValues":
        return FarValues(self.rows + other.rows, min(self.lowest, other.lowest), max(self.highest, other.highest))


class UnseenLevels(NamedTuple):
    rows: int
    levels: list[str]
    """The first few in alphabetical order, which are the same however the rows were split."""

    def plus(self, other: "UnseenLevels") -> "UnseenLevels":
        return UnseenLevels(self.rows + other.rows, sorted({*self.levels, *other.levels})[:LEVELS_KEPT])


@dataclass
class Tally:
    rows: int = 0
    flagged: int | None = None
    """How many rows the model's own threshold flagged. None where another rule decided."""
    far: dict[int, FarValues] = field(default_factory=dict)
    """By the place of a quantity in the encoder. Its wide vectors follow the quantities."""
    missing: dict[str, int] = field(default_factory=dict)
    """By column, of those that had no missing value in training."""
    unseen: dict[int, UnseenLevels] = field(default_factory=dict)
    """By the place of a category in the encoder."""
    bins: Integers | None = None
    """The `RowCounter`'s profiles × bins."""
    days: dict[str, dict[int, int]] = field(default_factory=dict)
    """For each date whose hour, weekday or month is read, the rows on each day since 1970."""

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.rows + other.rows,
            _sum(self.flagged, other.flagged),
            _merged(self.far, other.far, FarValues.plus),
            _merged(self.missing, other.missing, operator.add),
            _merged(self.unseen, other.unseen, UnseenLevels.plus),
            _sum(self.bins, other.bins),
            _merged(self.days, other.days, lambda left, right: _merged(left, right, operator.add)),
        )


def _sum(left: Any, right: Any) -> Any:
    return right if left is None else left if right is None else left + right


def _merged(left: dict[K, V], right: dict[K, V], add: Callable[[V, V], V]) -> dict[K, V]:
    return left | {key: add(left[key], value) if key in left else value for key, value in right.items()}


class RowCounter:
    """Makes one model's tallies."""

    def __init__(self, columns: Sequence[Column], encoder: Encoder, profiles: Profiles) -> None:
        self.columns, self.encoder, self.expectations, self._stored = columns, encoder, profiles.expectations, profiles
        self._lowest, self._highest = self.expectations.lowest[:, None], self.expectations.highest[:, None]
        complete = set(self.expectations.complete)
        self._complete_numbers = [c.name for c in columns if c.name in complete and c.type in ("number", "datetime")]
        self._complete_words = [c.name for c in columns if c.name in complete and c.type in ("category", "text")]
        self._cyclic = {quantity.column for quantity in profiles.dates.quantities if quantity.kind in CYCLE_DAYS}

    @cached_property
    def profiles(self) -> list[Profile]:
        """Of each column, and then of each thing that is read of a date."""
        return [*self._stored.of(self.columns), *self._stored.dates.of(self.columns)]

    @cached_property
    def ranges(self) -> list[tuple[float, float]]:
        """The training range at each place of `Tally.far`."""
        numbers, vectors = self.encoder.numbers, self.encoder.vectors
        of_vectors = [(float(vector.low.min()), float(vector.high.max())) for vector in vectors]
        return [*zip(numbers.low.tolist(), numbers.high.tolist(), strict=True), *of_vectors]

    @cached_property
    def training_bins(self) -> Integers:
        return np.vstack([self._stored.counts, self._stored.dates.counts]).astype(np.int64)

    @cached_property
    def _histograms(self) -> Histograms:
        return Histograms(self.profiles)

    def count(self, batch: Batch, *, binned: bool = True) -> Tally:
        """Bins take most of the time, and are of no use to a few rows that nothing will be added to."""
        tally, values = Tally(batch.rows), self.encoder.numbers.measure(batch)
        # A missing value is not within the limits either, so ordinary rows are done after this one test.
        if not ((values >= self._lowest) & (values <= self._highest)).all():
            self._count_odd_numbers(batch, values, tally)
        for place, vector in enumerate(self.encoder.vectors, self.encoder.dense_width):
            if far := _far_entries(vector, *self.ranges[place], batch):
                tally.far[place] = far
        self._count_odd_words(batch, tally)
        if binned:
            moment = self.encoder.numbers.as_of.moment if batch.as_of is None else batch.as_of
            tally.bins = self._histograms.count(batch, moment)
            tally.days = {name: _rows_by_day(numbers_in(batch, name)) for name in self._cyclic}
        return tally

    def _count_odd_numbers(self, batch: Batch, values: Floats, tally: Tally) -> None:
        is_far = (values < self._lowest) | (values > self._highest)
        for place in np.flatnonzero(is_far.any(axis=1)).tolist():
            far = values[place, is_far[place]]
            tally.far[place] = FarValues(len(far), float(far.min()), float(far.max()))
        if self._complete_numbers:
            missing = np.isnan(np.array([batch.cells[name] for name in self._complete_numbers])).sum(axis=1).tolist()
            tally.missing |= {name: rows for name, rows in zip(self._complete_numbers, missing, strict=True) if rows}

    def _count_odd_words(self, batch: Batch, tally: Tally) -> None:
        for name in self._complete_words:
            codes = words_in(batch, name).codes
            if rows := int(codes.item() < 0 if batch.rows == 1 else np.count_nonzero(codes < 0)):
                tally.missing[name] = rows
        for place, category in enumerate(self.encoder.categories):
            if levels := category.unknown(batch):
                rows = int(np.count_nonzero(category.codes(batch) > len(category.levels)))
                tally.unseen[place] = UnseenLevels(rows, sorted(set(levels))[:LEVELS_KEPT])


def _far_entries(vector: Vector, low: float, high: float, batch: Batch) -> FarValues | None:
    cells = vectors_in(batch, vector.column)
    margin = VECTOR_MARGIN * (high - low)
    places = np.flatnonzero((cells.values < low - margin) | (cells.values > high + margin))
    if not len(places) or not len(places := places[np.isin(cells.indices[places], vector.indices)]):
        return None
    far = cells.values[places]
    return FarValues(len(np.unique(cells.row_numbers()[places])), float(far.min()), float(far.max()))


def _rows_by_day(seconds: Floats) -> dict[int, int]:
    days, rows = np.unique(np.floor(seconds[~np.isnan(seconds)] / DAY).astype(np.int64), return_counts=True)
    return dict(zip(days.tolist(), rows.tolist(), strict=True))
