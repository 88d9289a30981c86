"""Kernels, and the views of the features that they read."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from measurefit.arrays import Floats, Integers, SparseRows
from measurefit.learn.mkl.formulas import FORMULAS
from measurefit.learn.shards import Features

RUNGS = 4
"""Gaussians at γ, 4γ, 16γ and 64γ are a ladder: each is the fourth power of the last, so one matrix holds all."""


@dataclass(frozen=True)
class Points:
    """Rows as one view sees them, in float32."""

    dense: Floats
    """Features × rows."""
    sparse: SparseRows

    def __len__(self) -> int:
        return len(self.sparse)

    @cached_property
    def squares(self) -> Floats:
        """Each row's squared length."""
        squares: Floats = np.einsum("ij,ij->j", self.dense, self.dense)
        if len(self.sparse.values):
            squares += np.bincount(self.sparse.row_numbers(), self.sparse.values**2, len(self))
        return squares

    @cached_property
    def postings(self) -> tuple[Integers, Integers, Floats]:
        """The feature, row and value of each sparse entry, sorted by feature."""
        order = np.argsort(self.sparse.indices, kind="stable")
        return self.sparse.indices[order], self.sparse.row_numbers()[order].astype(np.uint32), self.sparse.values[order]

    def take(self, rows: Integers) -> "Points":
        sparse = self.sparse.take(rows) if len(self.sparse.values) else SparseRows.empty(len(rows))
        taken = Points(self.dense.take(rows, axis=1), sparse)
        vars(taken)["squares"] = self.squares[rows]  # summed afresh, their last bits would depend on the count of rows
        return taken

    def between(self, start: int, stop: int) -> "Points":
        starts = self.sparse.starts[start : stop + 1]
        entries = slice(starts[0], starts[-1])
        sparse = SparseRows(
            starts - starts[0], self.sparse.indices[entries], self.sparse.values[entries], self.sparse.width
        )
        return Points(np.ascontiguousarray(self.dense[:, start:stop]), sparse)


@dataclass(frozen=True)
class View:
    """Some of the features. Numbers and common sparse features are read densely, and rare ones stay sparse."""

    dense: Integers
    """Sorted."""
    origin: Floats
    """What is taken from each of `dense`."""
    edges: Integers
    """The other features run from `edges[0]` up to `edges[1]`, from `edges[2]` up to `edges[3]`, and so on."""

    def points(self, features: Features) -> Points:
        first, block = len(features.dense), features.sparse
        numbers = int(np.searchsorted(self.dense, first))
        dense = np.zeros((len(self.dense), len(features)), np.float32)
        dense[:numbers] = features.dense[self.dense[:numbers]]
        dense[:numbers] -= self.origin[:numbers, None]
        if numbers == len(self.dense) and not len(self.edges):
            return Points(dense, SparseRows.empty(len(features)))
        rows, entries = block.row_numbers(), block.indices + first
        places = np.searchsorted(self.dense, entries)
        common = np.append(self.dense, -1)[places] == entries
        dense[places[common], rows[common]] = block.values[common]
        rare = ~common & (np.searchsorted(self.edges, entries, side="right") % 2 == 1)
        starts = np.concatenate([[0], rare.cumsum()])[block.starts]
        return Points(
            dense, SparseRows(starts, block.indices[rare], block.values[rare].astype(np.float32), block.width)
        )


def depends_on_distance(kind: str) -> bool:
    return kind == "additive" or (kind in FORMULAS and FORMULAS[kind].of_distance)


@dataclass(frozen=True)
class Kernel:
    """`scale` times scikit-learn's formula. An additive kernel is the mean of one-feature Gaussians."""

    kind: str
    """`linear`, `additive` or one of `FORMULAS`."""
    view: int
    gamma: float = 1.0
    degree: int = 1
    coef0: float = 0.0
    scale: float = 1.0

    @property
    def needs_rows(self) -> bool:
        """Whether its part of a score is a sum over rows, and not over single features."""
        return self.kind in FORMULAS


class Family(NamedTuple):
    """Kernels that one matrix gives: `base`, and the higher rungs of its ladder."""

    base: Kernel
    members: list[int]
    rungs: list[int]


@dataclass(frozen=True)
class Bank:
    views: list[View]
    kernels: list[Kernel]

    @cached_property
    def key(self) -> str:
        """Equal for equal banks."""
        digest = blake2b(repr(self.kernels).encode())
        for view in self.views:
            digest.update(b"|".join(array.tobytes() for array in (view.dense, view.origin, view.edges)))
        return digest.hexdigest()

    @cached_property
    def families(self) -> list[Family]:
        families: list[Family] = []
        ladders: dict[tuple[int, float], tuple[Family, int]] = {}
        for index, kernel in sorted(enumerate(self.kernels), key=lambda pair: pair[1].gamma):
            family, rung = Family(kernel, [], []), 0
            if kernel.kind == "rbf":
                family, rung = ladders.get((kernel.view, kernel.gamma), (family, rung))
            if not family.members:
                families.append(family)
                if kernel.kind == "rbf":
                    ladders |= {(kernel.view, kernel.gamma * 4**step): (family, step) for step in range(1, RUNGS)}
            family.members.append(index)
            family.rungs.append(rung)
        return families

    def points(self, features: Features) -> list[Points]:
        return [view.points(features) for view in self.views]
