"""Fewer terms, or fewer columns, for nearly the same scores.

Both drop what the rest can best stand in for, and move the other weights to make up for it (Hassibi and Stork's
optimal brain surgeon). Changes in score are measured where the loss is curved, and a little on every other row,
or a term that pushes rows far past the margin would seem free to drop.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.compiled import compiled
from measurefit.learn.executor import Executor
from measurefit.learn.smlm.curvature import Sampling, sample_size
from measurefit.learn.smlm.objective import Objective

WIDE_SMOOTHING = 1e4
"""A smoothing so wide that every row is on the curved part."""
ALL_ROWS_SHARE = 0.003
MAX_TERMS = 2_000
SAFETY_FACTOR = 5
"""The true cost is often a few times the expected one, as rows enter the curved part."""


def pruning_hessian(executor: Executor, objective: Objective, weights: Floats) -> tuple[Integers, Floats]:
    """The terms in use, with the constant, and a matrix H such that moving their weights by d costs ½dᵀHd."""
    terms = np.union1d([0], np.flatnonzero(weights))
    total, size = np.zeros((len(terms), len(terms))), 2 * sample_size(len(terms), sum(executor.shard_rows))
    for width, share in ((objective.loss.smoothing, 1.0), (WIDE_SMOOTHING, ALL_ROWS_SHARE * WIDE_SMOOTHING)):
        wide = replace(objective, loss=objective.loss.smoothed(width))
        rate = size / max(wide.evaluate(executor, weights).importance, 1e-100)
        hessian = wide.evaluate(executor, weights, Sampling(terms, rate)).hessian
        assert hessian is not None
        total += share * hessian
    diagonal = np.einsum("ii->i", total)
    diagonal += 3e-5 * np.abs(diagonal) + 1e-9 * objective.basis.squares()[terms]
    if objective.lambdas[0] > 0:
        return terms[1:], total[1:, 1:].copy()
    return terms, total


def pruned(executor: Executor, objective: Objective, weights: Floats, budget: float) -> Floats:
    """Weights with fewer terms, whose loss is higher by at most the `budget`."""
    if not 1 < np.count_nonzero(weights[1:]) <= MAX_TERMS:
        return weights
    terms, hessian = pruning_hessian(executor, objective, weights)
    inverse, first = np.linalg.inv(hessian), int(terms[0] == 0)
    limit, max_dropped = objective.loss_at(executor, weights) + budget, len(terms) - first - 1
    while max_dropped > 0:
        kept, result = weights[terms], np.zeros_like(weights)
        drop_cheapest(inverse.copy(), kept, first, max_dropped, budget / SAFETY_FACTOR)
        result[terms] = kept
        if objective.loss_at(executor, result) <= limit:
            return result
        max_dropped = min(max_dropped, int(np.count_nonzero(kept == 0))) * 3 // 4
    return weights


@compiled
def drop_cheapest(inverse: Floats, weights: Floats, first: int, max_dropped: int, budget: float) -> None:
    """Drop up to `max_dropped` terms from `first` on, in place, while their expected cost is within the budget."""
    column = np.empty(len(weights))
    for _ in range(max_dropped):
        cheapest, least = -1, np.inf
        for j in range(first, len(weights)):
            if weights[j] != 0 and inverse[j, j] > 0 and weights[j] ** 2 / inverse[j, j] < least:
                cheapest, least = j, weights[j] ** 2 / inverse[j, j]
        budget -= least / 2
        if budget < 0:
            return
        pivot, weight = inverse[cheapest, cheapest], weights[cheapest]
        for j in range(len(weights)):
            column[j] = inverse[cheapest, j]
        for i in range(len(weights)):
            if i < first or weights[i] != 0:
                share = column[i] / pivot
                weights[i] -= weight * share
                for j in range(len(weights)):
                    inverse[i, j] -= share * column[j]
        weights[cheapest] = 0.0


class ColumnSaliency(NamedTuple):
    """What one model would lose without each column, by the quadratic model of its loss."""

    columns: Integers
    """For each term in use, its columns, with -1 for none."""
    hessian: Floats
    hessian_weights: Floats
    """The Hessian times the weights."""

    @classmethod
    def of(cls, executor: Executor, objective: Objective, weights: Floats, columns: Integers) -> Self:
        terms, hessian = pruning_hessian(executor, objective, weights)
        return cls(columns[terms], hessian, hessian @ weights[terms])

    def costs(self, remaining: Integers) -> Floats:
        """For each of the `remaining` columns, twice the rise in loss if its terms go and the rest are refitted."""
        inside = np.flatnonzero((np.isin(self.columns, remaining) | (self.columns < 0)).all(axis=1))
        inverse = np.linalg.inv(self.hessian[np.ix_(inside, inside)])
        refitted, costs = inverse @ self.hessian_weights[inside], np.zeros(len(remaining))
        for place in np.flatnonzero(np.isin(remaining, self.columns)):
            group = np.flatnonzero((self.columns[inside] == remaining[place]).any(axis=1))
            costs[place] = refitted[group] @ np.linalg.solve(inverse[np.ix_(group, group)], refitted[group])
        return costs


def best_columns(models: Sequence[ColumnSaliency], count: int) -> Integers:
    """The `count` columns that these models together can least do without, or all that they read."""
    remaining = np.setdiff1d(np.concatenate([model.columns for model in models]), [-1])
    while len(remaining) > count:
        costs = np.sum([model.costs(remaining) for model in models], axis=0)
        # Two near-duplicates each look redundant, so few go at a time, and one by one near the end.
        remaining = np.sort(remaining[np.argsort(costs, kind="stable")[max((len(remaining) - count) // 4, 1) :]])
    return remaining
