"""Pair terms: the product of two conditions on number features, such as "tenure is low and charge is high".

There are too many to list, so they are found by their gradient: one weighted Gram matrix of the conditions gives
it for all pairs at once. Labels choose them, so each fit finds its own, on its own rows.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.executor import Executor, add
from measurefit.learn.shards import Shard
from measurefit.learn.smlm.basis import Basis, inner_quantiles
from measurefit.learn.smlm.curvature import draw_rows, gram
from measurefit.learn.smlm.objective import Derivatives, Objective
from measurefit.learn.smlm.ramps import HIGH, LOW, ORIGIN, Ramps
from measurefit.learn.smlm.solvers.newton import Position

PAIR_SCALE = 2.0
"""A pair's value runs from 0 to this, which makes it a little dearer than a standardised term."""
MOST_FEATURES = 50
"""Screening is quadratic in this number."""
NEWCOMERS = 30
SCREENING_FLOPS = 5e7
TYPICAL_SQUARE = 0.25


def conditions_of(dense: Floats) -> Ramps:
    """For each feature, a ramp over the lower half of its values and one over the upper half. It reads no label."""
    ordered = np.sort(dense, axis=1)
    tail = ordered.shape[1] // 50
    middle = inner_quantiles(ordered, np.array([0.5]))[:, 0]
    # The outer 2% are cut off, unless that leaves nothing, as in a feature that is nearly always the same.
    low, high = ordered[:, tail].astype(float), ordered[:, -1 - tail].astype(float)
    low, high = np.where(low < high, low, ordered[:, 0]), np.where(low < high, high, ordered[:, -1])
    middle = np.clip(np.where(np.isnan(middle), low, middle), low, high)
    lows, highs = np.column_stack([low, middle]), np.column_stack([middle, high])
    features, halves = np.nonzero(lows < highs)
    return Ramps.single(features, lows[features, halves], highs[features, halves], lows[features, halves])


def as_basis(conditions: Ramps) -> Basis:
    """The conditions as terms that rise from 0 to 1."""
    widths = conditions.bounds[:, 0, HIGH] - conditions.bounds[:, 0, LOW]
    return Basis("segments", np.empty(0), conditions, np.zeros(len(widths)), 1 / widths, np.ones(len(widths)))


def strongest(conditions: Ramps, basis: Basis, gradient: Floats) -> Ramps:
    """The conditions on the features whose own terms have the largest gradient, where there are too many."""
    features = conditions.features[:, 0]
    if len(np.unique(features)) <= MOST_FEATURES:
        return conditions
    strength = np.zeros(max(features.max(), basis.ramps.features.max()) + 1, np.float32)
    np.maximum.at(strength, basis.ramps.features[:, 0], np.abs(gradient[basis.first_ramp :]).astype(np.float32))
    return conditions.take(np.flatnonzero(np.isin(features, np.argsort(-strength, kind="stable")[:MOST_FEATURES])))


@dataclass(frozen=True)
class Pairs:
    """The pairs that one fit has taken in."""

    conditions: Ramps
    chosen: Integers
    """pairs × 2. Condition i + len(conditions) is i reversed: it falls from 1 to 0."""
    ramps: Ramps
    scales: Floats

    @classmethod
    def none(cls, conditions: Ramps) -> Self:
        return cls(conditions, np.empty((0, 2), np.int64), conditions.take(np.empty(0, np.int64)), np.empty(0))

    def added_to(self, basis: Basis) -> Basis:
        return Basis(
            basis.shape,
            basis.sparse_squares,
            Ramps.join([basis.ramps, self.ramps]),
            np.concatenate([basis.centres, np.zeros(len(self.scales))]),
            np.concatenate([basis.scales, self.scales]),
            np.concatenate([basis.ramp_squares, np.full(len(self.scales), TYPICAL_SQUARE)]),
        )

    def renewed(self, executor: Executor, objective: Objective, at: Position, price: float) -> tuple[Self, Position]:
        """Take in pairs that are worth this price, and let go of those that are not."""
        # At the empty model single terms have not had their turn.
        if len(self.conditions) < 2 or not at.weights[1:].any():
            return self, at
        if not len(found := self.promising(executor, objective, at, price)):
            return self, at
        kept, first = (
            (np.abs(at.survey.slopes.gradient) > price) | (at.weights != 0),
            len(at.weights) - len(self.chosen),
        )
        kept[:first] = True
        chosen = np.concatenate([self.chosen[kept[first:]], found])
        falling, sources = np.divmod(chosen, len(self.conditions))
        bounds = self.conditions.bounds[sources, 0]
        bounds[..., ORIGIN] = np.where(falling, bounds[..., HIGH], bounds[..., LOW])
        scales = PAIR_SCALE / ((bounds[..., HIGH] - bounds[..., LOW]) * (1 - 2 * falling)).prod(axis=1)
        ramps = Ramps(self.conditions.features[sources, 0], bounds)
        return type(self)(self.conditions, chosen, ramps, scales), at.with_terms(kept, len(found))

    def promising(self, executor: Executor, objective: Objective, at: Position, price: float) -> Integers:
        count, features = len(self.conditions), np.tile(self.conditions.features[:, 0], 2)
        rate = min(max(SCREENING_FLOPS / count**2, 2_000), 10_000) / max(2 * at.survey.slopes.mass, 1e-100)
        derivatives = objective.loss.derivatives(executor, objective.rows, objective.basis.linear(at.weights))
        sums = executor.map_reduce(shard_products, (derivatives, as_basis(self.conditions), rate), add)
        for _ in range(2):  # a reversed condition is one less the condition, so its products follow from the same sums
            sums = np.concatenate([sums[1:], sums[:1] - sums[1:]]).T
        pull = (PAIR_SCALE * np.abs(sums) * (features[:, None] != features)).astype(np.float32)
        pull[self.chosen, self.chosen[:, ::-1]] = 0
        # One partner for each condition, or near-copies of the strongest pair would take every place.
        best = pull.max(axis=1)
        first = np.argsort(-best, kind="stable")[:NEWCOMERS]
        first = first[best[first] > price]
        found = {
            (min(pair), max(pair)) for pair in zip(first.tolist(), pull[first].argmax(axis=1).tolist(), strict=True)
        }
        return np.array(sorted(found), np.int64).reshape(-1, 2)


def shard_products(shard: Shard, argument: tuple[Derivatives, Basis, float]) -> Floats:
    """Σ derivative · z zᵀ over the conditions z, from rows drawn at the chance rate · |derivative|."""
    derivatives, basis, rate = argument
    alike, sums = shard.cached("ones", lambda: np.ones(len(shard), np.float32)), []
    for rows, values in derivatives.by_class(shard):
        places, weights, _ = draw_rows(rows, np.abs(values), alike, rate, shard.first_row)
        sums.append(gram(shard, basis, np.arange(len(basis)), rows[places], np.abs(values[places]) * weights))
    difference: Floats = sums[1] - sums[0]
    return difference
