"""The encoder's description of each kind of column."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from measurefit.arrays import Floats, Integers, SparseRows
from measurefit.encoding.dates import AsOf
from measurefit.encoding.feature import Feature
from measurefit.encoding.quantities import Quantity, measure_quantities
from measurefit.encoding.words import words_of
from measurefit.tables.batch import Batch, numbers_in, vectors_in, words_in
from measurefit.tables.names import fold_case

LARGEST_FEATURE = 1e15
"""Far past anything in training, and small enough that no product overflows, even in float32."""


@dataclass(frozen=True)
class Numbers:
    """All dense features. A quantity, or `fill` where it is missing, is held between `low` and `high`, and then
    becomes (value − origin) / span."""

    quantities: list[Quantity]
    fill: Floats
    origin: Floats
    span: Floats
    low: Floats
    high: Floats
    as_of: AsOf

    def __post_init__(self) -> None:
        shapes = {array.shape for array in self._arrays}
        if shapes != {(len(self.quantities),)} or not ((self.span > 0) & (self.low <= self.high)).all():
            raise ValueError("the number features are inconsistent")

    @property
    def _arrays(self) -> tuple[Floats, ...]:
        return self.fill, self.origin, self.span, self.low, self.high

    def measure(self, batch: Batch) -> Floats:
        """Quantities × rows in the table's own units, with NaN for a missing value."""
        return measure_quantities(self.quantities, batch, self.as_of.moment if batch.as_of is None else batch.as_of)

    def encode(self, batch: Batch) -> Floats:
        values = self.measure(batch)
        np.copyto(values, self.fill[:, None], where=np.isnan(values))
        np.minimum(np.maximum(values, self.low[:, None], out=values), self.high[:, None], out=values)
        values -= self.origin[:, None]
        values /= self.span[:, None]
        return values

    def feature(self, index: int) -> Feature:
        quantity = self.quantities[index]
        units = float(self.origin[index]), float(self.span[index]), float(self.fill[index])
        return Feature(quantity.column, quantity.name(self.as_of.column), *units)

    def ranges(self) -> dict[str, tuple[float, float]]:
        names = (quantity.name(self.as_of.column) for quantity in self.quantities)
        return dict(zip(names, zip(self.low.tolist(), self.high.tolist(), strict=True), strict=True))

    def take(self, kept: Integers) -> Self:
        fill, origin, span, low, high = (array[kept] for array in self._arrays)
        return type(self)([self.quantities[i] for i in kept], fill, origin, span, low, high, self.as_of)


@dataclass(frozen=True)
class MissingFlag:
    """One feature: 1 where a number or a date is missing."""

    column: str

    def __len__(self) -> int:
        return 1

    def codes(self, batch: Batch) -> Integers:
        return np.isnan(numbers_in(batch, self.column)).view(np.int8) - np.int8(1)

    def feature(self, index: int) -> Feature:
        return Feature(self.column, f"{self.column} is missing")

    def needed(self, used: Integers) -> Integers:
        return used

    def take(self, kept: Integers) -> Self:
        return self


@dataclass(frozen=True)
class Category:
    """A 0/1 feature for each level, then one for a missing value, then one for every other value."""

    column: str
    levels: list[str]

    def __len__(self) -> int:
        return len(self.levels) + 2

    @cached_property
    def places(self) -> dict[str, int]:
        return {level: place for place, level in enumerate(self.levels)}

    @cached_property
    def folded_places(self) -> dict[str, int]:
        return {fold_case(level): place for level, place in reversed(self.places.items())}

    def place(self, value: str) -> int:
        """A value that training never saw is matched without regard to case."""
        exact = self.places.get(value)
        return self.folded_places.get(fold_case(value), len(self.levels) + 1) if exact is None else exact

    def codes(self, batch: Batch) -> Integers:
        cells = words_in(batch, self.column)
        return np.array([*map(self.place, cells.values), len(self.levels)], np.int32)[cells.codes]

    def unknown(self, batch: Batch) -> list[str]:
        """The batch's values that are scored as "other"."""
        cells = words_in(batch, self.column)
        if self.places.keys() >= set(cells.values):
            return []
        present = (cells.values[code] for code in np.unique(cells.codes) if code >= 0)
        return [value for value in present if self.place(value) > len(self.levels)]

    def feature(self, index: int) -> Feature:
        if index < len(self.levels):
            return Feature(self.column, f"{self.column} = {self.levels[index]}")
        return Feature(self.column, f"{self.column} is {'missing' if index == len(self.levels) else 'any other value'}")

    def needed(self, used: Integers) -> Integers:
        """All levels, or one with no weight could not be told from one never seen."""
        return np.arange(len(self))

    def take(self, kept: Integers) -> Self:
        return self


@dataclass(frozen=True)
class Text:
    """A 0/1 feature for each word: whether the cell has it."""

    column: str
    words: list[str]

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def places(self) -> dict[str, int]:
        return {word: place for place, word in enumerate(self.words)}

    def encode(self, batch: Batch) -> SparseRows:
        cells, places = words_in(batch, self.column), self.places
        present, rows = np.unique(cells.codes, return_inverse=True)
        texts = (cells.values[code] if code >= 0 else "" for code in present.tolist())
        found = [sorted([places[word] for word in words_of(text) if word in places]) for text in texts]
        starts = np.cumsum([0, *map(len, found)], dtype=np.int64)
        indices = np.fromiter(chain.from_iterable(found), np.int32, int(starts[-1]))
        return SparseRows(starts, indices, np.ones(len(indices)), len(self)).take(rows)

    def feature(self, index: int) -> Feature:
        word = self.words[index]
        return Feature(self.column, f"{self.column} has {word}" if " " in word else f'{self.column} has "{word}"')

    def needed(self, used: Integers) -> Integers:
        return used

    def take(self, kept: Integers) -> Self:
        return replace(self, words=[self.words[i] for i in kept])


@dataclass(frozen=True)
class Vector:
    """A feature for each index that training saw: its value, held between `low` and `high`, over its span."""

    column: str
    indices: Integers
    spans: Floats
    low: Floats
    high: Floats

    def __post_init__(self) -> None:
        shapes = {array.shape for array in (self.indices, self.spans, self.low, self.high)}
        if len(shapes) > 1 or not len(self.indices) or not (self.spans > 0).all():
            raise ValueError("a vector's indices and spans are inconsistent")

    def __len__(self) -> int:
        return len(self.indices)

    def encode(self, batch: Batch) -> SparseRows:
        cells = vectors_in(batch, self.column)
        if self.indices[-1] - self.indices[0] == len(self) - 1:
            places = np.clip(cells.indices - self.indices[0], 0, len(self) - 1)
        else:
            places = np.minimum(np.searchsorted(self.indices, cells.indices), len(self) - 1)
        known = (self.indices[places] == cells.indices) & (cells.values != 0) & ~np.isnan(cells.values)
        starts, places = np.concatenate([[0], known.cumsum()])[cells.starts], places[known]
        values = np.clip(cells.values[known], self.low[places], self.high[places]) / self.spans[places]
        values = np.clip(values, -LARGEST_FEATURE, LARGEST_FEATURE)
        return SparseRows(starts, places.astype(np.int32), values, len(self))

    def feature(self, index: int) -> Feature:
        return Feature(self.column, f"{self.column}[{self.indices[index]}]", span=float(self.spans[index]))

    def needed(self, used: Integers) -> Integers:
        return used

    def take(self, kept: Integers) -> Self:
        return type(self)(self.column, self.indices[kept], self.spans[kept], self.low[kept], self.high[kept])
