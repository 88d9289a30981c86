"""The encoder's description of each kind of column."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from measurefit.arrays import Floats, Integers, SparseRows
from measurefit.modeling.encoding.calendar import PARTS, calendar_part
from measurefit.modeling.encoding.words import words_of
from measurefit.modeling.learner import Feature
from measurefit.tables.batch import Batch, Words
from measurefit.tables.names import fold

LARGEST_FEATURE = 1e15
"""Far past anything in training, and small enough that no product overflows, even in float32."""


def numbers_in(batch: Batch, column: str) -> Floats:
    cells = batch.cells[column]
    assert isinstance(cells, np.ndarray)
    return cells


def words_in(batch: Batch, column: str) -> Words:
    cells = batch.cells[column]
    assert isinstance(cells, Words)
    return cells


def vectors_in(batch: Batch, column: str) -> SparseRows:
    cells = batch.cells[column]
    assert isinstance(cells, SparseRows)
    return cells


@dataclass(frozen=True)
class Numbers:
    """All dense features: (value, or `fill` for a gap, − origin) / span."""

    columns: list[str]
    parts: list[str]
    """The calendar part of a date column; empty for a number column."""
    fill: Floats
    origin: Floats
    span: Floats

    def __post_init__(self) -> None:
        shapes = {(len(self.columns),), (len(self.parts),), self.fill.shape, self.origin.shape, self.span.shape}
        if len(shapes) > 1 or set(self.parts) - {"", *PARTS} or not (self.span > 0).all():
            raise ValueError("the number features are inconsistent")

    def encode(self, batch: Batch) -> Floats:
        values = raw_numbers(batch, self.columns, self.parts)
        np.copyto(values, self.fill[:, None], where=np.isnan(values))
        np.minimum(np.maximum(values, self._limits[0], out=values), self._limits[1], out=values)
        values -= self.origin[:, None]
        values /= self.span[:, None]
        return values

    @cached_property
    def _limits(self) -> Floats:
        with np.errstate(over="ignore"):
            reach = LARGEST_FEATURE * self.span
            return np.stack([self.origin - reach, self.origin + reach])[:, :, None]

    def feature(self, index: int) -> Feature:
        column, part = self.columns[index], self.parts[index]
        name = f"{part}({column})" if part else column
        return Feature(column, name, float(self.origin[index]), float(self.span[index]), float(self.fill[index]))

    def take(self, kept: Integers) -> Self:
        columns, parts = [self.columns[i] for i in kept], [self.parts[i] for i in kept]
        return type(self)(columns, parts, self.fill[kept], self.origin[kept], self.span[kept])


def raw_numbers(batch: Batch, columns: list[str], parts: list[str]) -> Floats:
    """features × rows, with NaN for a gap."""
    cells = [
        calendar_part(part, numbers_in(batch, column)) if part else batch.cells[column]
        for column, part in zip(columns, parts, strict=True)
    ]
    return np.array(cells, float).reshape(len(columns), batch.rows)


@dataclass(frozen=True)
class GapFlag:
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
    """A 0/1 feature for each level, then one for a gap, then one for every other value."""

    column: str
    levels: list[str]

    def __len__(self) -> int:
        return len(self.levels) + 2

    @cached_property
    def places(self) -> dict[str, int]:
        return {level: place for place, level in enumerate(self.levels)}

    @cached_property
    def folded_places(self) -> dict[str, int]:
        return {fold(level): place for level, place in reversed(self.places.items())}

    def place(self, value: str) -> int:
        """A value that training never saw is matched without regard to case."""
        exact = self.places.get(value)
        return self.folded_places.get(fold(value), len(self.levels) + 1) if exact is None else exact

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
    """A feature for each index that training saw: its value / span. Other indices have none."""

    column: str
    indices: Integers
    spans: Floats

    def __post_init__(self) -> None:
        if self.indices.shape != self.spans.shape or not len(self.indices) or not (self.spans > 0).all():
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
        values = np.clip(cells.values[known] / self.spans[places], -LARGEST_FEATURE, LARGEST_FEATURE)
        return SparseRows(starts, places.astype(np.int32), values, len(self))

    def feature(self, index: int) -> Feature:
        return Feature(self.column, f"{self.column}[{self.indices[index]}]", span=float(self.spans[index]))

    def needed(self, used: Integers) -> Integers:
        return used

    def take(self, kept: Integers) -> Self:
        return replace(self, indices=self.indices[kept], spans=self.spans[kept])
