"""Nyström features: explicit features whose inner products approximate the kernels, so that no matrix need exist.

For landmark rows L, a kernel's features are φ(x) = k(x, L)·W, where WWᵀ is the inverse of k(L, L).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import hstack

from measurefit.arrays import Floats, Integers, SparseRows
from measurefit.learn.executor import concatenate
from measurefit.learn.mkl.basis import Expansion, KernelBasis, KnotGrid, Knots
from measurefit.learn.mkl.building import BuildBudget, SharedBuild
from measurefit.learn.mkl.distinct import shard_fingerprints, splitmix
from measurefit.learn.mkl.kernels import Bank, Kernel, Points
from measurefit.learn.mkl.problem import SolverSettings
from measurefit.learn.shards import Features, Shard

f32 = np.float32
COARSE = KnotGrid(0.7, 1)
KNOT_ROWS, MAX_KNOTS = 2048, 64
FALLBACK_LANDMARKS = 64
"""So few are built however late it is. They stand in for a fit that the time limit leaves no time to build."""
BLOCK_ENTRIES = 2**22
RESIDUAL = 1e-3
"""A landmark that the others explain to within this much of a kernel's variance gives it no feature."""


class LandmarkDraw(NamedTuple):
    """The distinct rows of some parts with the least seeded fingerprints: a random sample, however rows are sharded."""

    parts: tuple[int, ...]
    landmarks: int
    seed: int

    @property
    def size(self) -> int:
        return max(self.landmarks, KNOT_ROWS)

    def deadline(self, settings: SolverSettings) -> float:
        """For building its features."""
        return settings.deadline if self.landmarks > FALLBACK_LANDMARKS else np.inf


class DrawnRows(NamedTuple):
    priorities: Integers
    rows: Features
    size: int


def draw_rows(shard: Shard, draw: LandmarkDraw) -> DrawnRows:
    members = shard.members(draw.parts)
    hashes = splitmix(shard_fingerprints(shard)[members] + np.uint64(draw.seed))
    priorities, firsts = np.unique(hashes, return_index=True)
    return DrawnRows(priorities[: draw.size], shard.features.take(members[firsts[: draw.size]]), draw.size)


def merge_draws(results: Sequence[DrawnRows]) -> Features:
    _, firsts = np.unique(concatenate([drawn.priorities for drawn in results]), return_index=True)
    return Features.stack([drawn.rows for drawn in results]).take(firsts[: results[0].size])


class MappedRows(NamedTuple):
    """Rows of explicit features."""

    dense: Floats
    """Rows × features. The last is the intercept's."""
    sparse: SparseRows
    """Its features are numbered after the dense ones."""
    squares: Floats
    """Each row's squared length in each block."""


@dataclass(frozen=True)
class FeatureMap:
    """Each kernel's basis values, times a matrix (Nyström's whitener) or a number, and less their mean.

    A vector of weights has the dense features of each kernel in turn, the intercept, then the sparse features of
    each linear kernel.
    """

    basis: KernelBasis
    factors: list[Floats]
    means: list[Floats]
    sparse_widths: list[int]

    @classmethod
    def planned(cls, bank: Bank, drawn: Features, landmarks: int, *, centred: bool) -> tuple[Self, SharedBuild]:
        """The map, and the work that fills it, a kernel at a time."""
        points, count = bank.points(drawn.take(np.arange(min(KNOT_ROWS, len(drawn))))), len(bank.kernels)
        knots = [grid_knots(kernel, points[kernel.view]) for kernel in bank.kernels]
        basis = KernelBasis(bank, drawn.take(np.arange(min(landmarks, len(drawn)))), knots)
        feature_map = cls(basis, [np.empty(0)] * count, [np.empty(0)] * count, [0] * count)

        def build(index: int, _: int) -> None:
            kernel = bank.kernels[index]
            single = KernelBasis(Bank([bank.views[kernel.view]], [replace(kernel, view=0)]), basis.rows, [knots[index]])
            [(_, values, sparse)] = single.values(single.centres)
            if kernel.needs_rows:
                factor = whitener(values, kernel.scale)
                mean = values.mean(axis=0) @ factor
            else:
                share = COARSE.weight / len(points[kernel.view].dense) if kernel.kind == "additive" else 1
                factor = np.array(np.sqrt(kernel.scale * share), f32)
                mean = values.mean(axis=0) * factor
            feature_map.factors[index], feature_map.means[index] = factor, mean * centred
            feature_map.sparse_widths[index] = 0 if sparse is None else sparse.shape[1]

        return feature_map, SharedBuild(count, 1, build)

    @classmethod
    def of(cls, bank: Bank, drawn: Features, landmarks: int, budget: BuildBudget, *, centred: bool) -> Self:
        feature_map, build = cls.planned(bank, drawn, landmarks, centred=centred)
        build.finish(budget)
        return feature_map

    @cached_property
    def edges(self) -> Integers:
        """Where each run of a vector starts, and where the last ends."""
        return np.cumsum([0, *map(len, self.means), 1, *self.sparse_widths])

    @property
    def dense_width(self) -> int:
        return int(self.edges[len(self.means) + 1])

    @cached_property
    def blocks(self) -> Integers:
        """The kernel of each feature. The intercept is one past the last."""
        count = len(self.means)
        return np.repeat(np.array([*range(count + 1), *range(count)], np.int32), np.diff(self.edges))

    def mapping(self, features: Features) -> tuple[MappedRows, SharedBuild]:
        """These rows' features, and the work that fills them."""
        dense = np.empty((len(features), self.dense_width), f32)
        squares = np.zeros((len(features), len(self.means) + 1))
        matrices = []
        for index in np.flatnonzero(self.sparse_widths):
            view = self.basis.bank.views[self.basis.bank.kernels[index].view]
            matrices.append(view.points(features).sparse.matrix() * self.factors[index])
            squares[:, index] = matrices[-1].power(2).sum(axis=1)
        sparse = SparseRows.empty(len(features))
        if matrices:
            joined = hstack(matrices, format="csr")
            starts, indices = joined.indptr.astype(np.int64), joined.indices.astype(np.int32)
            sparse = SparseRows(starts, indices, joined.data, joined.shape[1])

        def build(start: int, stop: int) -> None:
            dense[start:stop, -1] = squares[start:stop, -1] = 1
            for rows, points in self.basis.chunks(features.take(np.arange(start, stop))):
                for index, values, _ in self.basis.values(points):
                    out = dense[start:stop][rows, self.edges[index] : self.edges[index + 1]]
                    factor = self.factors[index]
                    np.subtract(values @ factor if factor.ndim else values * factor, self.means[index], out=out)
                    squares[start:stop][rows, index] += np.einsum("ij,ij->i", out, out)

        size = max(64, BLOCK_ENTRIES // self.dense_width)
        return MappedRows(dense, sparse, squares), SharedBuild(len(features), size, build)

    def mapped(self, features: Features, budget: BuildBudget) -> MappedRows:
        mapped, build = self.mapping(features)
        build.finish(budget)
        return mapped

    def expansion(self, w: Floats) -> Expansion:
        """The scores w·φ(x), in terms of the basis."""
        runs, count, weights = np.split(w, self.edges[1:-1]), len(self.means), []
        for factor, dense, sparse in zip(self.factors, runs[:count], runs[count + 1 :], strict=True):
            weights.append(factor @ dense if factor.ndim else factor * np.concatenate([dense, sparse]))
        shift = sum(mean @ dense for mean, dense in zip(self.means, runs, strict=False))
        return Expansion(self.basis, weights, float(runs[count][0] - shift))

    def feature_sum(self, sums: Sequence[Floats], total: float) -> Floats:
        """Σ α_i·φ(row i), from each kernel's Σ α_i·(basis values of row i) and from Σα."""
        dense, sparse = [], []
        for factor, mean, summed in zip(self.factors, self.means, sums, strict=True):
            mapped = summed @ factor if factor.ndim else summed * factor
            dense.append(mapped[: len(mean)] - total * mean.astype(np.float64))
            sparse.append(mapped[len(mean) :])
        return np.concatenate([*dense, [total], *sparse])


def whitener(gram: Floats, scale: float) -> Floats:
    """W such that k(x, landmarks)·W are Nyström features of `scale`·k, by Cholesky with pivots."""
    floor = max(RESIDUAL * min(1 / scale, gram.diagonal().mean()), 1e-5 * gram.diagonal().max())
    triangle, pivots, rank, _ = lapack.dpstrf(gram.astype(np.float64), tol=float(floor))
    factor = np.zeros((len(gram), rank), f32)
    if rank:
        factor[pivots[:rank] - 1] = np.triu(lapack.dtrtri(triangle[:rank, :rank])[0]) * scale**0.5
    return factor


def grid_knots(kernel: Kernel, points: Points) -> Knots:
    """For an additive kernel, the grid's knots near each feature's values: the most visited, if there are many."""
    if kernel.kind != "additive":
        return Knots.none()
    knots = []
    for column in points.dense:
        grid = COARSE.near(column, kernel.gamma)
        visits = np.bincount(np.searchsorted((grid[1:] + grid[:-1]) / 2, column), minlength=len(grid))
        knots.append(grid[np.argsort(-np.convolve(visits, [1, 2, 1])[1:-1], kind="stable")[:MAX_KNOTS]])
    features = np.repeat(np.arange(len(knots)), [len(grid) for grid in knots])
    return Knots(features, np.concatenate(knots), np.full(len(features), 2 * kernel.gamma))
