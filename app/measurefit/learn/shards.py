"""Encoded rows, as solvers see them."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from threading import RLock
from typing import Any, Self, TypeVar

import numpy as np

from measurefit.arrays import Flags, Floats, Integers, SparseRows

T = TypeVar("T")


@dataclass(frozen=True)
class Features:
    """Rows of features: a dense block of numbers, then a sparse one of levels, flags, words and vector entries.

    Features are numbered through both blocks, dense first. Shards hold float32; prediction uses float64.
    """

    dense: Floats
    """Features × rows, so that each feature is contiguous."""
    sparse: SparseRows

    @classmethod
    def stack(cls, blocks: Sequence[Self]) -> Self:
        return cls(np.hstack([b.dense for b in blocks]), SparseRows.stack([b.sparse for b in blocks]))

    def __len__(self) -> int:
        return len(self.sparse)

    @property
    def width(self) -> int:
        return len(self.dense) + self.sparse.width

    def take(self, rows: Integers) -> Self:
        return type(self)(self.dense.take(rows, axis=1), self.sparse.take(rows))


@dataclass(frozen=True)
class BinaryProblem:
    """One two-class problem: the rows in some parts of the table, with one class against the rest."""

    positive: int
    parts: tuple[int, ...]


@dataclass(frozen=True)
class Shard:
    """A run of consecutive rows. A step reads nothing else, and never writes to its arrays."""

    features: Features
    labels: Integers
    """Each row's class, as an index."""
    parts: Integers
    """int8. Validation cuts the table into parts, and every fold is a set of them."""
    first_row: int = 0
    """The count of rows in the shards before this one."""
    _cache: dict[Hashable, Any] = field(default_factory=dict, repr=False, compare=False)
    _lock: RLock = field(default_factory=RLock, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.labels)

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        """`compute()`, once for each key. A cache can be lost at any time, so the key must determine the value."""
        if key not in self._cache:
            with self._lock:
                if key not in self._cache:
                    self._cache[key] = compute()
        value: T = self._cache[key]
        return value

    def members(self, parts: tuple[int, ...]) -> Integers:
        """The positions of the rows in these parts."""
        return self.cached(("members", parts), lambda: np.flatnonzero(inside(self.parts, parts)).astype(np.int32))

    def signs(self, rows: BinaryProblem) -> Integers:
        """For every row: 1 if positive, -1 if negative, and 0 if it is not one of `rows`."""
        counted = self.cached(("inside", rows.parts), lambda: inside(self.parts, rows.parts).view(np.int8))
        signs: Integers = counted * ((self.labels == rows.positive).view(np.int8) * np.int8(2) - np.int8(1))
        return signs


def inside(parts: Integers, wanted: tuple[int, ...]) -> Flags:
    """Whether each row's part is one of these. Several times faster than `numpy.isin` for so few."""
    flags: Flags = reduce(np.logical_or, (parts == part for part in wanted), np.zeros(len(parts), bool))
    return flags
