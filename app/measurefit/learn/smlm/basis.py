"""The terms that SMLM weighs, and the two products with them that every loss needs."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.shards import Features, Shard
from measurefit.learn.smlm import loops
from measurefit.learn.smlm.ramps import Ramps


class Linear(NamedTuple):
    """A score as a function of the features, with only the terms that have weight."""

    intercept: float
    ramps: Ramps
    ramp_weights: Floats
    sparse_features: Integers
    sparse_weights: Floats

    def scores(self, features: Features, rows: Integers) -> Floats:
        out, sparse = np.full(len(rows), self.intercept), features.sparse
        loops.add_ramps(features.dense, rows, self.ramps.features, self.ramps.bounds, self.ramp_weights, out)
        if len(self.sparse_features):
            weights = np.zeros(sparse.width)
            weights[self.sparse_features] = self.sparse_weights
            loops.add_sparse(sparse.starts, sparse.indices, sparse.values, rows, weights, out)
        return out


def shard_scores(shard: Shard, argument: tuple[Linear, tuple[int, ...]]) -> Floats:
    model, parts = argument
    return model.scores(shard.features, shard.members(parts))


@dataclass(frozen=True)
class Basis:
    """Term 0 is the constant, the sparse features follow as they are, and then (ramp − centre) · scale."""

    centred: bool
    """Whether ramps other than pairs have a mean of 0. Without an intercept they must keep their own."""
    sparse_squares: Floats
    """Each sparse feature's mean square."""
    ramps: Ramps
    centres: Floats
    scales: Floats
    ramp_squares: Floats

    @property
    def first_ramp(self) -> int:
        return 1 + len(self.sparse_squares)

    def __len__(self) -> int:
        return self.first_ramp + len(self.ramps)

    def squares(self) -> Floats:
        """Each term's mean square."""
        return np.concatenate([[1.0], self.sparse_squares, self.ramp_squares])

    def split(self, terms: Integers) -> tuple[Integers, Integers]:
        """Ascending term numbers, as sparse features and as ramps. The constant is dropped."""
        after_constant, first_ramp = np.searchsorted(terms, (1, self.first_ramp))
        return terms[after_constant:first_ramp] - 1, terms[first_ramp:] - self.first_ramp

    def with_ramps(self, ramps: Integers) -> Self:
        arrays = self.centres[ramps], self.scales[ramps], self.ramp_squares[ramps]
        return type(self)(self.centred, self.sparse_squares, self.ramps.take(ramps), *arrays)

    def extended(self, ramps: Ramps, centres: Floats, scales: Floats, squares: Floats) -> Self:
        own, more = (self.centres, self.scales, self.ramp_squares), (centres, scales, squares)
        arrays = map(np.concatenate, zip(own, more, strict=True))
        return type(self)(self.centred, self.sparse_squares, Ramps.join([self.ramps, ramps]), *arrays)

    def linear(self, weights: Floats) -> Linear:
        sparse, ramps = self.split(np.flatnonzero(weights))
        scaled = weights[self.first_ramp + ramps] * self.scales[ramps]
        intercept = float(weights[0] - scaled @ self.centres[ramps])
        return Linear(intercept, self.ramps.take(ramps), scaled, sparse, weights[1 + sparse])

    def sums(self, features: Features, rows: Integers, weights: Floats) -> Floats:
        """For each term, Σ over `rows` of weight · term."""
        out, sparse = np.zeros(len(self)), features.sparse
        out[0], ramps = weights.sum(), out[self.first_ramp :]
        if len(self.sparse_squares):
            loops.sum_sparse(sparse.starts, sparse.indices, sparse.values, rows, weights, out[1:])
        loops.sum_ramps(features.dense, rows, self.ramps.features, self.ramps.bounds, weights, ramps)
        ramps -= out[0] * self.centres
        ramps *= self.scales
        return out

    def fill(self, features: Features, rows: Integers, weights: Floats, out: Floats) -> None:
        """out[k, i] = weight of row i · ramp term k."""
        ramps = self.ramps
        loops.fill_ramps(features.dense, rows, ramps.features, ramps.bounds, self.centres, self.scales, weights, out)


def linear_basis(sample: Features, *, centred: bool) -> Basis:
    """Each feature as it is. It reads no label.

    Features keep the encoder's scale. Standardised, a rare level would be penalised too little, and would overfit.
    """
    infinite = np.full(len(sample.dense), np.inf)
    lines = Ramps.single(np.arange(len(infinite)), -infinite, infinite, np.zeros(len(infinite)))
    means, variances = loops.ramp_moments(sample.dense, lines.features, lines.bounds)
    centres = means if centred else np.zeros_like(means)
    squares, sparse = variances + (means - centres) ** 2, sample.sparse
    # A feature that the sample missed counts as in one of its rows.
    totals = np.bincount(sparse.indices, np.square(sparse.values, dtype=float), sparse.width)
    sparse_squares = np.where(totals > 0, totals, 1.0) / len(sample)
    squares = np.where(squares > 0, squares, 1 / len(sample))
    return Basis(centred, sparse_squares, lines, centres, np.ones(len(infinite)), squares)
