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
from measurefit.learn.smlm.basis import Basis
from measurefit.learn.smlm.curvature import draw_rows, gram
from measurefit.learn.smlm.objective import Derivatives, Objective
from measurefit.learn.smlm.ramps import HIGH, LOW, ORIGIN, Ramps
from measurefit.learn.smlm.solvers.newton import Iterate

PAIR_SCALE = 2.0
"""A pair's value runs from 0 to this, so it is penalised a little more than a standardised term."""
MAX_NEW_PAIRS = 30
SCREENING_FLOPS = 5e7
TYPICAL_SQUARE = 0.25


def as_basis(conditions: Ramps) -> Basis:
    """The conditions as terms that rise from 0 to 1."""
    widths = conditions.bounds[:, 0, HIGH] - conditions.bounds[:, 0, LOW]
    return Basis(False, np.empty(0), conditions, np.zeros(len(widths)), 1 / widths, np.ones(len(widths)))


@dataclass(frozen=True)
class Pairs:
    """The pairs that one fit has taken in."""

    basis: Basis
    """All of the fit's terms, with the pairs last."""
    conditions: Ramps
    chosen: Integers
    """pairs × 2. Condition i + len(conditions) is i reversed: it falls from 1 to 0."""

    @classmethod
    def none(cls, basis: Basis, conditions: Ramps) -> Self:
        return cls(basis, conditions, np.empty((0, 2), np.int64))

    def renewed(
        self, executor: Executor, objective: Objective, iterate: Iterate, lambda_: float
    ) -> tuple[Self, Iterate]:
        """Add pairs whose gradient exceeds λ, and drop unused ones whose gradient does not."""
        # At the empty model single terms have not had their turn.
        if len(self.conditions) < 2 or not iterate.weights[1:].any():
            return self, iterate
        if not len(found := self.promising(executor, objective, iterate, lambda_)):
            return self, iterate
        first = len(iterate.weights) - len(self.chosen)
        kept = (np.abs(iterate.evaluation.gradient) > lambda_) | (iterate.weights != 0)
        kept[:first] = True
        falling, sources = np.divmod(found, len(self.conditions))
        bounds = self.conditions.bounds[sources, 0]
        bounds[..., ORIGIN] = np.where(falling, bounds[..., HIGH], bounds[..., LOW])
        scales = PAIR_SCALE / ((bounds[..., HIGH] - bounds[..., LOW]) * (1 - 2 * falling)).prod(axis=1)
        ramps, squares = Ramps(self.conditions.features[sources, 0], bounds), np.full(len(found), TYPICAL_SQUARE)
        basis = self.basis.with_ramps(kept[self.basis.first_ramp :].nonzero()[0])
        basis = basis.extended(ramps, np.zeros(len(found)), scales, squares)
        chosen = np.concatenate([self.chosen[kept[first:]], found])
        return type(self)(basis, self.conditions, chosen), iterate.with_terms(kept, len(found))

    def promising(self, executor: Executor, objective: Objective, iterate: Iterate, lambda_: float) -> Integers:
        count, features = len(self.conditions), np.tile(self.conditions.features[:, 0], 2)
        rate = min(max(SCREENING_FLOPS / count**2, 2_000), 10_000) / max(
            2 * iterate.evaluation.tangent.dual_sum, 1e-100
        )
        derivatives = objective.loss.derivatives(executor, objective.problem, objective.basis.linear(iterate.weights))
        sums = executor.map_reduce(shard_products, (derivatives, as_basis(self.conditions), rate), add)
        for _ in range(2):  # a reversed condition is one less the condition, so its products follow from the same sums
            sums = np.concatenate([sums[1:], sums[:1] - sums[1:]]).T
        gradients = (PAIR_SCALE * np.abs(sums) * (features[:, None] != features)).astype(np.float32)
        gradients[self.chosen, self.chosen[:, ::-1]] = 0
        # One partner for each condition, or near-copies of the strongest pair would take every place.
        best = gradients.max(axis=1)
        first = np.argsort(-best, kind="stable")[:MAX_NEW_PAIRS]
        first = first[best[first] > lambda_]
        found = {
            (min(pair), max(pair))
            for pair in zip(first.tolist(), gradients[first].argmax(axis=1).tolist(), strict=True)
        }
        return np.array(sorted(found), np.int64).reshape(-1, 2)


def shard_products(shard: Shard, argument: tuple[Derivatives, Basis, float]) -> Floats:
    """Σ derivative · z zᵀ over the conditions z, from rows drawn at the chance rate · |derivative|."""
    derivatives, basis, rate = argument
    leverages, grams = shard.cached("ones", lambda: np.ones(len(shard), np.float32)), []
    for rows, values in derivatives.by_class(shard):
        places, weights, _ = draw_rows(rows, np.abs(values), leverages, rate, shard.first_row)
        weights *= np.abs(values[places])
        grams.append(gram(shard, basis, np.arange(len(basis)), rows[places], weights, np.float32))
    of_positives, of_negatives = grams
    return of_negatives - of_positives
