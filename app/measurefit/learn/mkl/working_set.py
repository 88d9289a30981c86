"""The exact problem on a table of any size, where few rows hold the margin.

Newton solves it on a working set. A round then scores every row, and a random few of those inside the margin join
the set, until the gap over all rows is `tol`. Kernel matrices exist for the working set alone.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.executor import Executor, concatenate
from measurefit.learn.mkl.basis import Expansion
from measurefit.learn.mkl.building import Allowance, Unfinished
from measurefit.learn.mkl.distinct import case_keys, cases, looked_up
from measurefit.learn.mkl.exact import MAX_NEWTON_STEPS, SupportFit
from measurefit.learn.mkl.grams import Grams
from measurefit.learn.mkl.kernels import Bank
from measurefit.learn.mkl.newton import newton
from measurefit.learn.mkl.problem import Convergence, MklProblem, MklSolution, SolverSettings, hinge
from measurefit.learn.shards import Features, Shard

BATCH, MAX_ROUNDS = 1500, 60
NOISY = 0.15
KEPT_MARGIN = 1.1
"""A row outside the support is worth a place in the working set while its margin is below this."""


class Call(NamedTuple):
    problem: MklProblem
    expansion: Expansion | None
    working: Integers
    wanted: int
    seed: tuple[int, ...]


class Violators(NamedTuple):
    """Of the cases outside the working set: their loss, and some that lie inside the margin or near it."""

    loss: float
    inside: int
    cases: int
    """How many the problem has, inside the working set or not."""
    keys: Integers
    priorities: Floats
    """Random, and lower for a case with more loss."""


class Room(NamedTuple):
    rows: int
    """The most that the working set may hold."""
    support: float
    """Give up once the support passes this many rows, or a pilot on noisy data foresees that it will."""


class Attempt(NamedTuple):
    fit: SupportFit
    """The best so far."""
    crowded: bool
    """Whether it stopped because the support outgrew the room, or would."""


def fit_support(
    executor: Executor, bank: Bank, problem: MklProblem, start: SupportFit | None, room: Room, seed: int
) -> Attempt:
    goal, gap, best, total_cost = problem.goal, 1.0, None, math.inf
    alpha: Floats
    if start is None:
        call = Call(problem, None, np.empty(0, np.int64), min(BATCH, room.rows), (seed,))
        found = executor.map_reduce(find_violators, call, merged)
        working, total_cost = np.sort(found.keys[: call.wanted]), found.loss
        alpha = np.zeros(len(working))
    else:
        keys = case_keys(start.rows, start.alpha)
        wanted = joining(len(keys), len(keys), room)
        call = Call(problem, support_expansion(executor, bank, start), keys, wanted, (seed,))
        found = executor.map_reduce(find_violators, call, merged)
        working, gap = np.union1d(keys, found.keys[:wanted]), float(found.inside > wanted)
        alpha = looked_up(working, keys, start.alpha)
    rounds = 0
    while True:
        rounds += 1
        rows, costs = executor.map_reduce(fetch_cases, (problem, working), stacked)
        y, pilot = 2.0 * (working % 2) - 1, start is None and rounds == 1
        # The pilot's rows were drawn by cost, so equal costs make it a small copy of the whole problem.
        limits = np.full(len(y), math.sqrt(problem.positive_cost * problem.negative_cost)) if pilot else costs
        tol = max(goal.tol / 2, gap / 20)
        allowance = Allowance.until(goal.deadline, executor.monitor)
        try:
            solution, margins = solve(Grams.of(bank, rows, allowance), y, limits, replace(goal, tol=tol), alpha)
        except Unfinished:
            if best is None:
                raise
            return Attempt(best, crowded=False)
        fit, support = SupportFit.of(working // 2, solution, problem), np.flatnonzero(solution.alpha)
        expansion = Expansion.over_support(bank, rows.take(support), fit.alpha, fit.theta, fit.intercept)
        kept = (solution.alpha != 0) | (margins < KEPT_MARGIN)
        wanted = joining(len(support), int(kept.sum()), room)
        found = executor.map_reduce(find_violators, Call(problem, expansion, working, wanted, (seed, rounds)), merged)
        objective = solution.progress.objective + hinge(costs - limits, margins) + found.loss
        if best is not None and best.progress.objective < objective:
            fit, objective = best, best.progress.objective
        best = replace(fit, progress=Convergence(objective, 0.0 if pilot else solution.progress.bound, rounds))
        stalled = not found.inside and tol == goal.tol / 2 and not pilot
        if best.progress.gap <= goal.tol or stalled or rounds == MAX_ROUNDS or goal.out_of_time():
            return Attempt(best, crowded=False)
        full = found.inside > 0 and wanted <= room.rows // 50
        # About as many rows end inside the margin as the mean loss says. On clean data a pilot overstates it.
        mean_loss = objective / total_cost if pilot else 0.0
        if full or len(support) > room.support or (mean_loss > NOISY and mean_loss * found.cases > room.support):
            return Attempt(best, crowded=True)
        gap = min(gap / 2, best.progress.gap) if found.inside > wanted else 0.0
        joined = np.union1d(working[kept], found.keys[:wanted])
        working, alpha = joined, looked_up(joined, working, solution.alpha)


def joining(support: int, kept: int, room: Room) -> int:
    """How many rows may join the working set in one round."""
    return max(0, min(max(BATCH, support // 2), room.rows - kept))


def solve(grams: Grams, y: Floats, costs: Floats, goal: SolverSettings, start: Floats) -> tuple[MklSolution, Floats]:
    """The working set's solution and margins."""
    solution = newton(grams, y, costs, goal, start, MAX_NEWTON_STEPS)
    return solution, y * (solution.theta @ grams.products(solution.alpha) + goal.constant * solution.alpha.sum())


def support_expansion(executor: Executor, bank: Bank, fit: SupportFit) -> Expansion:
    rows = executor.map_reduce(fetch_rows, fit.rows, Features.stack)
    return Expansion.over_support(bank, rows, fit.alpha, fit.theta, fit.intercept)


def fetch_rows(shard: Shard, rows: Integers) -> Features:
    rows = rows - shard.first_row
    return shard.features.take(rows[(rows >= 0) & (rows < len(shard))])


def fetch_cases(shard: Shard, task: tuple[MklProblem, Integers]) -> tuple[Features, Floats]:
    problem, keys = task
    rows, signs, costs = cases(shard, problem)
    keys = keys[(keys // 2 >= shard.first_row) & (keys // 2 < shard.first_row + len(shard))]
    return fetch_rows(shard, keys // 2), looked_up(keys, case_keys(rows + shard.first_row, signs), costs)


def stacked(results: Sequence[tuple[Features, Floats]]) -> tuple[Features, Floats]:
    return Features.stack([rows for rows, _ in results]), concatenate([costs for _, costs in results])


def find_violators(shard: Shard, call: Call) -> Violators:
    rows, signs, costs = cases(shard, call.problem)
    keys = case_keys(rows + shard.first_row, signs)
    outside = ~np.isin(keys, call.working)
    margins, keys, costs = np.zeros(outside.sum()), keys[outside], costs[outside]
    if call.expansion is not None:
        margins = signs[outside] * call.expansion.scores(shard.features.take(rows[outside]))
    losses, near = costs * np.maximum(0, 1 - margins), np.flatnonzero(margins < KEPT_MARGIN)
    # Rows just outside the margin come last. Left out, they would cross it a few at a time, and cost a round each time.
    weights = (losses + 1e-3 * costs * (KEPT_MARGIN - margins))[near]
    priorities = np.random.default_rng([*call.seed, shard.first_row]).random(len(near)) / weights
    first = np.argsort(priorities)[: call.wanted]
    return Violators(
        float(losses.sum()), int(np.count_nonzero(losses)), len(rows), keys[near[first]], priorities[first]
    )


def merged(results: Sequence[Violators]) -> Violators:
    losses, inside, counts, keys, priorities = zip(*results, strict=True)
    order = np.argsort(concatenate(priorities), kind="stable")
    return Violators(sum(losses), sum(inside), sum(counts), concatenate(keys)[order], concatenate(priorities)[order])
