"""The terms that SMLM weighs, and the two products with them that every loss needs."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.shards import Features, Shard
from measurefit.learn.smlm import loops
from measurefit.learn.smlm.ramps import Ramps

Shape = Literal["linear", "hinges", "segments"]
KNOT_SHARES = np.array([0.2, 0.4, 0.6, 0.8])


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

    shape: Shape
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
        return replace(
            self,
            ramps=self.ramps.take(ramps),
            centres=self.centres[ramps],
            scales=self.scales[ramps],
            ramp_squares=self.ramp_squares[ramps],
        )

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


def build_basis(sample: Features, shape: Shape, *, centred: bool) -> Basis:
    """A straight line for each number feature, and bends at its knots. It reads no label.

    Bends are standardised. Lines keep the encoder's scale, and sparse features are never scaled: that would make
    a rare level cheap, and it would overfit.
    """
    ramps = ramps_at(knots_of(sample.dense), shape)
    means, deviations = np.empty(len(ramps)), np.empty(len(ramps))
    loops.ramp_moments(sample.dense, ramps.features, ramps.bounds, means, deviations)
    line = np.isinf(ramps.bounds[:, 0, :2]).all(axis=1)
    scales = np.where(line, 1.0, 1 / np.maximum(deviations, 1e-300))
    centres = means if centred else np.zeros_like(means)
    squares = (deviations**2 + (means - centres) ** 2) * scales**2
    sparse = sample.sparse
    # A feature that the sample missed counts as in one of its rows.
    totals = np.bincount(sparse.indices, np.square(sparse.values, dtype=float), sparse.width)
    sparse_squares = np.where(totals > 0, totals, 1.0) / len(sample)
    return Basis(shape, sparse_squares, ramps, centres, scales, np.where(squares > 0, squares, 1 / len(sample)))


def inner_quantiles(ordered: Floats, shares: Floats) -> Floats:
    """For each sorted feature, values at these shares of those strictly inside its range; NaN where none is."""
    first = (ordered == ordered[:, :1]).sum(axis=1, keepdims=True)
    inner = ordered.shape[1] - first - (ordered == ordered[:, -1:]).sum(axis=1, keepdims=True)
    places = np.clip(first + (shares * inner).astype(np.int64), 0, ordered.shape[1] - 1)
    return np.where(inner > 0, np.take_along_axis(ordered, places, axis=1), np.nan).astype(float)


def knots_of(dense: Floats) -> Floats:
    """features × 4, ascending and distinct, padded with NaN. Knots are observed values, so they read as the data do."""
    knots = inner_quantiles(np.sort(dense, axis=1), KNOT_SHARES)
    knots[:, 1:][knots[:, 1:] == knots[:, :-1]] = np.nan
    return np.sort(knots, axis=1)


def ramps_at(knots: Floats, shape: Shape) -> Ramps:
    far = np.full((len(knots), 1), np.inf)
    if shape == "hinges":
        every = np.broadcast_to(far, knots.shape)
        low, high = np.hstack([-far, knots, -every]), np.hstack([far, every, knots])
    elif shape == "segments":
        top = np.where(np.isnan(knots), np.inf, knots)
        low = np.hstack([-far, np.where(np.isnan(knots[:, :1]), np.nan, -far), knots])
        high = np.hstack([far, top, far])
    else:
        low, high = -far, far
    features, slots = np.nonzero(~np.isnan(low) & ~np.isnan(high))
    low, high = low[features, slots], high[features, slots]
    return Ramps.single(features, low, high, np.where(np.isfinite(low), low, np.where(np.isfinite(high), high, 0.0)))
