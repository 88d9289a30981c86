"""Statistics of a sample of rows, which set views and kernels up: distances, variances and common features."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.mkl.basis import fourth_powers
from measurefit.learn.mkl.kernels import Bank, Points, View
from measurefit.learn.mkl.pairwise import evaluate, inner_products
from measurefit.learn.shards import Features

COMMON, FEW, MAX_ADDITIVE = 1 / 16, 16, 1024
MEDIAN_ROWS, ALL_PAIRS_ROWS, GROUP_ROWS, MAX_ROWS = 512, 1000, 128, 16_384


class Moments(NamedTuple):
    """A kernel's mean entry on its diagonal and off it."""

    diagonal: float
    off_diagonal: float
    rows: int

    @property
    def variance(self) -> float:
        """The mean diagonal less the mean entry."""
        return (self.diagonal - self.off_diagonal) * (1 - 1 / self.rows)


def view_of(features: Integers, sample: Features, *, centred: bool, additive: bool) -> View:
    """A view of these sorted features. An additive one is all dense, so it keeps only the commonest sparse ones."""
    first = len(sample.dense)
    numbers, sparse = features[features < first], features[features >= first]
    counts = np.bincount(sample.sparse.indices, minlength=sample.sparse.width)[sparse - first]
    common = counts >= COMMON * len(sample)
    if len(sparse) <= (MAX_ADDITIVE if additive else FEW):
        common[:] = True
    elif additive:
        common = np.isin(np.arange(len(sparse)), np.argsort(-counts, kind="stable")[:MAX_ADDITIVE])
    dense = np.concatenate([numbers, sparse[common]]).astype(np.int64)
    origin = np.zeros(len(dense), np.float32)
    if centred:
        origin[: len(numbers)] = sample.dense[numbers].mean(axis=1, dtype=np.float64)
    runs = np.setxor1d(sparse, sparse + 1) if not (additive or common.all()) else sparse[:0]
    return View(dense, origin, np.array(runs, np.int64))


def median_squared_distance(points: Points) -> float:
    """Between distinct rows, since repeated ones could make it 0."""
    few = points.between(0, MEDIAN_ROWS)
    products = np.empty((len(few), len(few)), np.float32)
    inner_products(few, few, products)
    both = few.squares[:, None] + few.squares
    distances = both - 2 * products
    distinct = distances[distances > 1e-5 * both]
    return float(np.median(distinct) if len(distinct) else points.squares.max())


def median_variance(points: Points) -> float:
    variances: Floats = points.dense.var(axis=1, dtype=np.float64)
    return float(np.median(variances[variances > 0])) if variances.any() else 0.0


def moments(bank: Bank, points: list[Points]) -> list[Moments]:
    """Over all pairs of a few rows. Many rows, which come in random order, are paired only within small groups."""
    count = min(len(points[0]), MAX_ROWS)
    cuts = np.linspace(0, count, 2 if count <= ALL_PAIRS_ROWS else count // GROUP_ROWS + 1).astype(int)
    traces, totals = np.zeros((2, len(bank.kernels)))
    for start, stop in pairwise(cuts):
        group = [view.between(start, stop) for view in points]
        for kernel, members, rungs in bank.families:
            values = evaluate(kernel, group[kernel.view], group[kernel.view])
            diagonal = values.trace(dtype=np.float64)
            np.fill_diagonal(values, 0)
            for member, steps in zip(members, np.diff(rungs, prepend=0), strict=True):
                for _ in range(steps):
                    values = fourth_powers(values)
                traces[member] += diagonal
                totals[member] += values.sum()
    pairs = max(1, np.diff(cuts) @ (np.diff(cuts) - 1))
    return [Moments(float(a / count), float(b / pairs), len(points[0])) for a, b in zip(traces, totals, strict=True)]
