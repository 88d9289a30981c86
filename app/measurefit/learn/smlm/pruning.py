"""Fewer terms, or fewer columns, for nearly the same scores.

Both drop what the rest can best stand in for, and move the other weights to make up for it (Hassibi and Stork's
optimal brain surgeon). Changes in score are measured where the loss is curved, and a little on every other row,
or a term that pushes rows far past the margin would seem free to drop.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.compiled import compiled
from measurefit.learn.executor import Executor
from measurefit.learn.smlm.curvature import Sampling, sample_size
from measurefit.learn.smlm.objective import Objective

FLAT = 1e4
"""A smoothing so wide that every row is on the curved part."""
EVERY_ROW = 0.003
MOST_TERMS = 2_000
CAUTION = 5
"""The true cost is often a few times the expected one, as rows enter the curved part."""


def sensitivity(executor: Executor, objective: Objective, weights: Floats) -> tuple[Integers, Floats]:
    """The terms in use, with the constant, and a matrix H such that moving their weights by d costs ½dᵀHd."""
    terms = np.union1d([0], np.flatnonzero(weights))
    total, size = np.zeros((len(terms), len(terms))), 2 * sample_size(len(terms), sum(executor.shard_rows))
    for width, share in ((objective.loss.smoothing, 1.0), (FLAT, EVERY_ROW * FLAT)):
        wide = replace(objective, loss=objective.loss.smoothed(width))
        rate = size / max(wide.survey(executor, weights).importance, 1e-100)
        hessian = wide.survey(executor, weights, Sampling(terms, rate)).hessian
        assert hessian is not None
        total += share * hessian
    diagonal = np.einsum("ii->i", total)
    diagonal += 3e-5 * np.abs(diagonal) + 1e-9 * objective.basis.squares()[terms]
    if objective.prices[0] > 0:
        return terms[1:], total[1:, 1:].copy()
    return terms, total


def pruned(executor: Executor, objective: Objective, weights: Floats, allowance: float) -> Floats:
    """Weights with fewer terms, whose loss is higher by at most the `allowance`."""
    if not 1 < np.count_nonzero(weights[1:]) <= MOST_TERMS:
        return weights
    terms, hessian = sensitivity(executor, objective, weights)
    inverse, first = np.linalg.inv(hessian), int(terms[0] == 0)
    limit, most = objective.loss_at(executor, weights) + allowance, len(terms) - first - 1
    while most > 0:
        kept, result = weights[terms], np.zeros_like(weights)
        drop_cheapest(inverse.copy(), kept, first, most, allowance / CAUTION)
        result[terms] = kept
        if objective.loss_at(executor, result) <= limit:
            return result
        most = min(most, int(np.count_nonzero(kept == 0))) * 3 // 4
    return weights


@compiled
def drop_cheapest(inverse: Floats, weights: Floats, first: int, most: int, allowance: float) -> None:
    """Drop up to `most` terms from `first` on, in place, while their expected cost is within the allowance."""
    column = np.empty(len(weights))
    for _ in range(most):
        cheapest, least = -1, np.inf
        for j in range(first, len(weights)):
            if weights[j] != 0 and inverse[j, j] > 0 and weights[j] ** 2 / inverse[j, j] < least:
                cheapest, least = j, weights[j] ** 2 / inverse[j, j]
        allowance -= least / 2
        if allowance < 0:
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


class Reliance(NamedTuple):
    """How one model leans on the columns."""

    owners: Integers
    """For each term in use, its columns, with -1 for none."""
    hessian: Floats
    pull: Floats

    @classmethod
    def of(cls, executor: Executor, objective: Objective, weights: Floats, columns: Integers) -> "Reliance":
        terms, hessian = sensitivity(executor, objective, weights)
        return cls(columns[terms], hessian, hessian @ weights[terms])

    def costs(self, left: Integers) -> Floats:
        """Of losing each of the columns that are `left`."""
        inside = np.flatnonzero((np.isin(self.owners, left) | (self.owners < 0)).all(axis=1))
        inverse = np.linalg.inv(self.hessian[np.ix_(inside, inside)])
        refitted, costs = inverse @ self.pull[inside], np.zeros(len(left))
        for place in np.flatnonzero(np.isin(left, self.owners)):
            group = np.flatnonzero((self.owners[inside] == left[place]).any(axis=1))
            costs[place] = refitted[group] @ np.linalg.solve(inverse[np.ix_(group, group)], refitted[group])
        return costs


def best_columns(models: Sequence[Reliance], most: int) -> Integers:
    """The `most` columns that these models together can least do without, or all that they read."""
    left = np.setdiff1d(np.concatenate([model.owners for model in models]), [-1])
    while len(left) > most:
        costs = np.sum([model.costs(left) for model in models], axis=0)
        # Two near-twins each look spare, so few go at a time, and one by one near the end.
        left = np.sort(left[np.argsort(costs, kind="stable")[max((len(left) - most) // 4, 1) :]])
    return left
