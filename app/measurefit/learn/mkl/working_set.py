"""The exact problem on a table of any size, where few rows hold the margin.

`newton` solves it on a working set, and kernel matrices exist for that set alone. A round then scores every row, and
a random few of those inside the margin join the set. The set's dual bounds the whole problem, and the other rows' loss
completes its primal. It stops when that relative duality gap is at most `tol`, after `MAX_ROUNDS`, or at the time
limit, and gives up when the support outgrows its limits.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.executor import Executor, concatenate
from measurefit.learn.mkl.basis import Expansion
from measurefit.learn.mkl.building import BuildBudget, BuildUnfinished
from measurefit.learn.mkl.distinct import distinct_rows, lookup, row_keys
from measurefit.learn.mkl.exact import MAX_NEWTON_STEPS, SupportFit
from measurefit.learn.mkl.grams import Grams
from measurefit.learn.mkl.kernels import Bank
from measurefit.learn.mkl.newton import newton
from measurefit.learn.mkl.problem import Convergence, MklProblem, MklSolution, hinge_loss
from measurefit.learn.shards import Features, Shard

BATCH, MAX_ROUNDS = 1500, 60
NOISY_LOSS = 0.15
"""A pilot's mean loss predicts the size of the support only above this. On clean data it overstates it."""
KEPT_MARGIN = 1.1
"""A row outside the support is worth a place in the working set while its margin is below this."""


class WorkingSetLimits(NamedTuple):
    rows: int
    """The most that the working set may hold."""
    support: float
    """Give up once the support passes this many rows, or a pilot on noisy data predicts that it will."""

    def new_rows(self, support: int, kept: int) -> int:
        """How many rows may join the working set in one round."""
        return max(0, min(max(BATCH, support // 2), self.rows - kept))


class WorkingSetResult(NamedTuple):
    fit: SupportFit
    """The best so far."""
    outgrown: bool
    """Whether it stopped because the support outgrew the limits, or would."""


class WorkingSet(NamedTuple):
    keys: Integers
    """Sorted `row_keys`."""
    alpha: Floats

    def joined_by(self, keys: Integers) -> "WorkingSet":
        joined = np.union1d(self.keys, keys)
        return WorkingSet(joined, lookup(joined, self.keys, self.alpha))


class Violators(NamedTuple):
    """Of the rows outside the working set: their loss, and some that lie inside the margin or near it."""

    loss: float
    inside_margin: int
    problem_rows: int
    """How many distinct rows the problem has, inside the working set or not."""
    keys: Integers
    priorities: Floats
    """Random, and lower for a row with more loss."""


class ViolatorSearch(NamedTuple):
    problem: MklProblem
    expansion: Expansion | None
    """None scores every row 0."""
    working_keys: Integers
    limit: int
    seed: tuple[int, ...]


def fit_working_set(
    executor: Executor, bank: Bank, problem: MklProblem, start: SupportFit | None, limits: WorkingSetLimits, seed: int
) -> WorkingSetResult:
    """Without a `start`, the first round is a pilot: a small copy of the problem, on rows drawn by their cost."""
    settings, solver = problem.settings, WorkingSetSolver(executor, bank, problem, limits, seed)
    working, violators, gap = solver.first_set(start)
    total_cost, best = violators.loss, None
    for rounds in range(1, MAX_ROUNDS + 1):
        is_pilot = start is None and rounds == 1
        tol = max(settings.tol / 2, gap / 20)
        try:
            fit, expansion, kept = solver.solve(working, tol, is_pilot)
        except BuildUnfinished:
            if best is None:
                raise
            break
        new_rows = limits.new_rows(len(fit.rows), len(kept.keys))
        violators = solver.find_violators(expansion, working.keys, new_rows, rounds)
        best = better_fit(best, fit, violators.loss, rounds)

        stalled = not violators.inside_margin and tol == settings.tol / 2 and not is_pilot
        if best.convergence.gap <= settings.tol or stalled or rounds == MAX_ROUNDS or settings.out_of_time():
            break
        is_full = violators.inside_margin > 0 and new_rows <= limits.rows // 50
        # About as many rows end inside the margin as the mean loss says.
        mean_loss = best.convergence.objective / total_cost if is_pilot else 0.0
        predicted_support = mean_loss * violators.problem_rows if mean_loss > NOISY_LOSS else 0.0
        if is_full or max(len(fit.rows), predicted_support) > limits.support:
            return WorkingSetResult(best, outgrown=True)

        # While violators are left waiting, a rough solution will do.
        gap = min(gap / 2, best.convergence.gap) if violators.inside_margin > new_rows else 0.0
        working = kept.joined_by(violators.keys)
    assert best is not None
    return WorkingSetResult(best, outgrown=False)


def better_fit(best: SupportFit | None, fit: SupportFit, outside_loss: float, rounds: int) -> SupportFit:
    """The one with the lower objective over all rows, with the latest bound."""
    objective, bound = fit.convergence.objective + outside_loss, fit.convergence.bound
    if best is not None and best.convergence.objective < objective:
        fit, objective = best, best.convergence.objective
    return replace(fit, convergence=Convergence(objective, bound, rounds))


@dataclass(frozen=True)
class WorkingSetSolver:
    executor: Executor
    bank: Bank
    problem: MklProblem
    limits: WorkingSetLimits
    seed: int

    def first_set(self, start: SupportFit | None) -> tuple[WorkingSet, Violators, float]:
        """The start's support and its violators, and a guess at the duality gap, which sets the first tolerance."""
        if start is None:
            support, expansion = WorkingSet(np.empty(0, np.int64), np.empty(0)), None
        else:
            support = WorkingSet(row_keys(start.rows, start.alpha), start.alpha)
            expansion = support_expansion(self.executor, self.bank, start)
        new_rows = self.limits.new_rows(len(support.keys), len(support.keys))
        violators = self.find_violators(expansion, support.keys, new_rows)
        return support.joined_by(violators.keys), violators, float(start is None or violators.inside_margin > new_rows)

    def solve(self, working: WorkingSet, tol: float, is_pilot: bool) -> tuple[SupportFit, Expansion, WorkingSet]:
        """The fit to the working set, its score function, and the rows that are worth keeping."""
        problem, settings = self.problem, replace(self.problem.settings, tol=tol)
        features, costs = self.executor.map_reduce(fetch_working_rows, (problem, working.keys), stack_working_rows)
        y = 2.0 * (working.keys % 2) - 1
        # The pilot's rows were drawn by cost, so equal costs make it a small copy of the whole problem.
        box = np.full(len(y), math.sqrt(problem.positive_cost * problem.negative_cost)) if is_pilot else costs
        grams = Grams.of(self.bank, features, BuildBudget.until(settings.deadline, self.executor.monitor))
        alpha, theta, convergence = newton(grams, y, box, settings, working.alpha, MAX_NEWTON_STEPS)
        margins = y * (theta @ grams.products(alpha) + settings.constant * alpha.sum())
        if is_pilot:
            convergence = Convergence(convergence.objective + hinge_loss(costs - box, margins), 0.0, convergence.steps)

        fit = SupportFit.of(working.keys // 2, MklSolution(alpha, theta, convergence), problem)
        support = features.take(np.flatnonzero(alpha))
        expansion = Expansion.over_support(self.bank, support, fit.alpha, fit.theta, fit.intercept)
        kept = (alpha != 0) | (margins < KEPT_MARGIN)
        return fit, expansion, WorkingSet(working.keys[kept], alpha[kept])

    def find_violators(self, expansion: Expansion | None, working_keys: Integers, count: int, *seed: int) -> Violators:
        """With at most `count` keys, the first by priority over all shards."""
        search = ViolatorSearch(self.problem, expansion, working_keys, count, (self.seed, *seed))
        by_shard = self.executor.map_reduce(shard_violators, search, list)
        losses, inside, sizes, keys, priorities = zip(*by_shard, strict=True)
        first = np.argsort(concatenate(priorities), kind="stable")[:count]
        return Violators(sum(losses), sum(inside), sum(sizes), concatenate(keys)[first], concatenate(priorities)[first])


def shard_violators(shard: Shard, search: ViolatorSearch) -> Violators:
    rows, signs, costs = distinct_rows(shard, search.problem)
    keys = row_keys(rows + shard.first_row, signs)
    outside = ~np.isin(keys, search.working_keys)
    margins, keys, costs = np.zeros(outside.sum()), keys[outside], costs[outside]
    if search.expansion is not None:
        margins = signs[outside] * search.expansion.scores(shard.features.take(rows[outside]))
    losses = costs * np.maximum(0, 1 - margins)
    near = np.flatnonzero(margins < KEPT_MARGIN)
    # Rows just outside the margin come last. Left out, they would cross it a few at a time, and cost a round each time.
    weights = (losses + 1e-3 * costs * (KEPT_MARGIN - margins))[near]
    priorities = np.random.default_rng([*search.seed, shard.first_row]).random(len(near)) / weights
    first = np.argsort(priorities)[: search.limit]
    inside = int(np.count_nonzero(losses))
    return Violators(float(losses.sum()), inside, len(rows), keys[near[first]], priorities[first])


def support_expansion(executor: Executor, bank: Bank, fit: SupportFit) -> Expansion:
    rows = executor.map_reduce(fetch_rows, fit.rows, Features.stack)
    return Expansion.over_support(bank, rows, fit.alpha, fit.theta, fit.intercept)


def fetch_rows(shard: Shard, rows: Integers) -> Features:
    rows = rows - shard.first_row
    return shard.features.take(rows[(rows >= 0) & (rows < len(shard))])


def fetch_working_rows(shard: Shard, task: tuple[MklProblem, Integers]) -> tuple[Features, Floats]:
    """The features and costs of those keys that are in this shard."""
    problem, keys = task
    rows, signs, costs = distinct_rows(shard, problem)
    keys = keys[(keys // 2 >= shard.first_row) & (keys // 2 < shard.first_row + len(shard))]
    return fetch_rows(shard, keys // 2), lookup(keys, row_keys(rows + shard.first_row, signs), costs)


def stack_working_rows(results: Sequence[tuple[Features, Floats]]) -> tuple[Features, Floats]:
    return Features.stack([features for features, _ in results]), concatenate([costs for _, costs in results])
