"""The array types that every layer shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True)
class SparseRows:
    """Compressed sparse rows as plain arrays, which can be memory-mapped and need no SciPy to score."""

    starts: Integers
    """int64. Row i holds the entries from `starts[i]` up to `starts[i + 1]`."""
    indices: Integers
    """int32."""
    values: Floats
    width: int

    @classmethod
    def empty(cls, rows: int) -> Self:
        return cls(np.zeros(rows + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32), 0)

    @classmethod
    def stack(cls, blocks: Sequence[Self]) -> Self:
        """The blocks' rows, one block after another."""
        lengths = np.concatenate([[0], *(np.diff(block.starts) for block in blocks)])
        return cls(
            lengths.cumsum(dtype=np.int64),
            np.concatenate([block.indices for block in blocks]),
            np.concatenate([block.values for block in blocks]),
            max(block.width for block in blocks),
        )

    def __len__(self) -> int:
        return len(self.starts) - 1

    def row_numbers(self) -> Integers:
        """The row of each entry."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def take(self, rows: Integers) -> Self:
        lengths = self.starts[rows + 1] - self.starts[rows]
        starts = np.concatenate([[0], lengths]).cumsum(dtype=np.int64)
        entries = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], lengths)
        return type(self)(starts, self.indices[entries], self.values[entries], self.width)

    def matrix(self) -> Any:
        """The same rows as a SciPy `csr_array`."""
        from scipy.sparse import csr_array

        return csr_array((self.values, self.indices, self.starts), shape=(len(self), self.width))


def mean_and_std(values: Floats) -> tuple[float, float]:
    """Worked out in units of a power of two, which changes no digit, so that no square overflows or vanishes."""
    unit = float(np.ldexp(0.5, np.frexp(np.abs(values).max())[1]))
    scaled = values / unit
    return float(scaled.mean()) * unit, float(scaled.std()) * unit if scaled.max() > scaled.min() else 0.0
