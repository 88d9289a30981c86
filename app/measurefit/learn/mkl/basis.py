"""Scores as weighted sums of basis functions: kernels at chosen rows, single features, and bumps along a feature."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from measurefit.arrays import Flags, Floats, Integers
from measurefit.learn.compiled import compiled
from measurefit.learn.mkl.kernels import Bank, Points
from measurefit.learn.mkl.pairwise import bumps, evaluate, exp2_negative, fill_fourth_powers, rate_of
from measurefit.learn.shards import Features

f32 = np.float32
CHUNK_ENTRIES = 2**19


class Knots(NamedTuple):
    """The functions exp(−γ(x − at)²), each along one of a view's dense features."""

    features: Integers
    at: Floats
    gammas: Floats

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0, np.int64), np.empty(0, f32), np.empty(0))


class KnotGrid(NamedTuple):
    """Evenly spaced bumps whose products add up to a Gaussian.

    exp(−γ(x − z)²) is a multiple of the integral over t of exp(−2γ(x − t)²)·exp(−2γ(z − t)²), and the trapezoid
    rule with a spacing of s/√γ is within 2·exp(−π²/4s²) of it.
    """

    spacing: float
    """s."""
    reach: int
    """How many knots are kept on each side of a value."""

    @property
    def weight(self) -> float:
        return 2 * self.spacing / math.sqrt(math.pi)

    def near(self, values: Floats, gamma: float) -> Floats:
        step = self.spacing / math.sqrt(gamma)
        cells = np.unique(np.rint(values.astype(np.float64) / step))
        knots: Floats = np.unique(cells[:, None] + np.arange(-self.reach, self.reach + 1)) * step
        return knots.astype(f32)


FINE = KnotGrid(0.42, 6)


@dataclass(frozen=True)
class KernelBasis:
    """For each kernel, the functions that its part of a score is a sum of.

    They are the kernel at each of `rows` (rbf and poly), the bumps at its knots (additive), or its view's dense
    features followed, where the view has any other, by the whole sparse block (linear).
    """

    bank: Bank
    rows: Features
    knots: list[Knots]

    @cached_property
    def centres(self) -> list[Points]:
        return self.bank.points(self.rows)

    def chunks(self, features: Features) -> Iterator[tuple[slice, list[Points]]]:
        """The rows in runs small enough that their basis values stay in the processor's cache."""
        points = self.bank.points(features)
        size = max(64, CHUNK_ENTRIES // max(256, len(self.rows), *(len(knots.at) for knots in self.knots)))
        for start in range(0, len(features), size):
            yield slice(start, start + size), [view.between(start, start + size) for view in points]

    def values(self, points: Sequence[Points]) -> Iterator[tuple[int, Floats, Any]]:
        """Each kernel's number, its dense basis values (rows × functions), and its sparse ones or None."""
        for kernel, members, rungs in self.bank.families:
            view = points[kernel.view]
            if kernel.needs_rows:
                values, height = evaluate(kernel, view, self.centres[kernel.view]), 0
                for member, rung in zip(members, rungs, strict=True):
                    for _ in range(height, rung):
                        values = fourth_powers(values)
                    height = rung
                    yield member, values, None
            elif kernel.kind == "linear":
                yield (
                    members[0],
                    view.dense.T,
                    view.sparse.matrix() if len(self.bank.views[kernel.view].edges) else None,
                )
            else:
                features, at, gammas = self.knots[members[0]]
                values = np.empty((len(at), len(view)), f32)
                bumps(view.dense, features, at, rate_of(gammas), values)
                yield members[0], values.T, None


def fourth_powers(values: Floats) -> Floats:
    out = np.empty_like(values)
    fill_fourth_powers(values.reshape(-1), out.reshape(-1))
    return out


def times(dense: Floats, sparse: Any, weights: Floats) -> Floats:
    """Basis values times their weights."""
    product: Floats = dense @ weights[: dense.shape[1]]
    return product if sparse is None else product + sparse @ weights[dense.shape[1] :]


def transposed_times(dense: Floats, sparse: Any, alpha: Floats) -> Floats:
    """Σ α_i times the basis values of row i."""
    return alpha @ dense if sparse is None else np.concatenate([alpha @ dense, alpha @ sparse])


@dataclass(frozen=True)
class Expansion:
    """A score function. The weights include θ and the kernels' scales."""

    basis: KernelBasis
    weights: list[Floats]
    intercept: float

    @classmethod
    def over_support(cls, bank: Bank, rows: Features, alpha: Floats, theta: Floats, intercept: float) -> Self:
        """The scores K_θα, with each linear and additive kernel summed over the rows once and for all."""
        points, knots, weights = bank.points(rows), [], []
        for kernel, weight in zip(bank.kernels, theta, strict=True):
            view, found, summed = points[kernel.view], Knots.none(), alpha
            if kernel.kind == "linear":
                sparse = view.sparse.matrix() if len(bank.views[kernel.view].edges) else None
                summed = transposed_times(view.dense.T, sparse, alpha)
            elif kernel.kind == "additive":
                found, summed = summed_bumps(view.dense, alpha, kernel.gamma)
            knots.append(found)
            weights.append(weight * kernel.scale * summed)
        return cls(KernelBasis(bank, rows, knots), weights, intercept)

    def kernel_scores(self, features: Features) -> Floats:
        """Each kernel's part of each score, kernels × rows."""
        scores, weights = np.zeros((len(self.weights), len(features))), [w.astype(f32) for w in self.weights]
        for rows, points in self.basis.chunks(features):
            for kernel, dense, sparse in self.basis.values(points):
                scores[kernel, rows] = times(dense, sparse, weights[kernel])
        return scores

    def scores(self, features: Features) -> Floats:
        scores: Floats = self.kernel_scores(features).sum(axis=0) + self.intercept
        return scores


def summed_bumps(values: Floats, alpha: Floats, gamma: float) -> tuple[Knots, Floats]:
    """Σ α_i·K(x, row i) of an additive kernel. A feature's knots are its distinct values, or a grid if that is less."""
    order, step = np.argsort(values, axis=1), FINE.spacing / math.sqrt(gamma)
    positions, weights = np.empty(values.size, f32), np.zeros(values.size)
    counts, gridded = lay_knots(values, order, alpha, step, FINE.reach, rate_of(2 * gamma), positions, weights)
    features, total = np.repeat(np.arange(len(values)), counts), counts.sum()
    knots = Knots(features, positions[:total].copy(), np.where(gridded, 2 * gamma, gamma)[features])
    return knots, weights[:total] * np.where(gridded, FINE.weight, 1.0)[features] / len(values)


@compiled
def lay_knots(
    values: Floats,
    order: Integers,
    alpha: Floats,
    step: float,
    reach: int,
    rate: Any,
    positions: Floats,
    weights: Floats,
) -> tuple[Integers, Flags]:
    """Fill `positions` and `weights`, feature by feature. Returns each one's count, and whether they are a grid's."""
    counts, gridded = np.zeros(len(values), np.int64), np.zeros(len(values), np.bool_)
    distinct, sums, span, end = np.empty(len(alpha), f32), np.empty(len(alpha)), 2 * reach + 1, 0
    cells, new_knots = np.empty(len(alpha)), np.empty(len(alpha), np.int64)
    for feature in range(len(values)):
        count, grid = 0, 0
        for row in order[feature]:
            value = values[feature, row]
            if count == 0 or value != distinct[count - 1]:
                distinct[count], sums[count], cells[count] = value, 0.0, np.rint(value / step)
                new_knots[count] = min(cells[count] - cells[count - 1], span) if count else span
                grid, count = grid + new_knots[count], count + 1
            sums[count - 1] += alpha[row]
        gridded[feature], counts[feature] = grid < count, min(grid, count)
        for k in range(count):
            if not gridded[feature]:
                positions[end], weights[end], end = distinct[k], sums[k], end + 1
                continue
            end += new_knots[k]
            for knot in range(end - span, end):
                positions[knot] = (cells[k] + (knot - end + 1 + reach)) * step
                difference = positions[knot] - distinct[k]
                weights[knot] += sums[k] * exp2_negative(rate * difference * difference)
    return counts, gridded
