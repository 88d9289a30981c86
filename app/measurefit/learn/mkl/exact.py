"""The exact problem, on kernel matrices that every fold, candidate and class shares. The rows are in one shard."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.executor import Executor, concatenate
from measurefit.learn.mkl.building import Allowance, Unfinished, building_round
from measurefit.learn.mkl.distinct import originals
from measurefit.learn.mkl.grams import Grams, Matrices
from measurefit.learn.mkl.kernels import Bank
from measurefit.learn.mkl.newton import newton
from measurefit.learn.mkl.problem import Convergence, MklProblem, MklSolution
from measurefit.learn.mkl.sublbfgs import Alternation, alternate
from measurefit.learn.shards import Shard, inside

# A round is kept short, so that a job can be cancelled between two.
NEWTON_STEPS, MAX_NEWTON_STEPS, MAX_ALTERNATIONS = 10, 200, 500


@dataclass(frozen=True)
class SupportFit:
    """The scores are Σ α_i·K_θ(x, row i), over the support rows."""

    rows: Integers
    """Their numbers in the table."""
    alpha: Floats
    theta: Floats
    intercept: float
    progress: Convergence

    @classmethod
    def of(cls, rows: Integers, solution: MklSolution, problem: MklProblem) -> Self:
        alpha, theta, progress = solution
        return cls(rows[alpha != 0], alpha[alpha != 0], theta, problem.goal.constant * float(alpha.sum()), progress)


class Round(NamedTuple):
    bank: Bank
    problem: MklProblem
    start: SupportFit | None
    beta: Floats | None = None
    """subLBFGS's dual point."""


class Merged(NamedTuple):
    """The rows of the matrices. Equal rows of one class and part are one row, and a fold is a few runs."""

    rows: Integers
    """The shard's first row of each."""
    places: Integers
    """For each row of the shard."""
    copies: Integers


def fit_newton(executor: Executor, bank: Bank, problem: MklProblem, start: SupportFit | None) -> SupportFit:
    steps = 0
    while True:
        start = building_round(executor, newton_step, Round(bank, problem, start), problem.goal.deadline)
        steps += start.progress.steps
        if start.progress.steps < NEWTON_STEPS or steps >= MAX_NEWTON_STEPS:
            return replace(start, progress=start.progress._replace(steps=steps))


def fit_sublbfgs(executor: Executor, bank: Bank, problem: MklProblem, start: SupportFit | None) -> SupportFit:
    beta: Floats | None = None
    while True:
        start, beta = building_round(executor, sublbfgs_step, Round(bank, problem, start, beta), problem.goal.deadline)
        progress = start.progress
        if progress.gap <= problem.goal.tol or progress.steps >= MAX_ALTERNATIONS or problem.goal.out_of_time():
            return start


def exact_scores(executor: Executor, bank: Bank, fit: SupportFit, parts: tuple[int, ...]) -> Floats:
    return executor.map_reduce(score_step, (bank, fit, parts), concatenate)


def newton_step(shard: Shard, task: Round) -> SupportFit | None:
    grams, rows, y, costs, alpha = posed(shard, task)
    with suppress(Unfinished):
        return SupportFit.of(rows, newton(grams, y, costs, task.problem.goal, alpha, NEWTON_STEPS), task.problem)
    return None


def sublbfgs_step(shard: Shard, task: Round) -> tuple[SupportFit, Floats] | None:
    grams, rows, y, costs, alpha = posed(shard, task)
    theta = np.ones(len(task.bank.kernels)) if task.start is None else task.start.theta
    if task.start is None or task.beta is None:
        last = Alternation(
            MklSolution(alpha, theta, Convergence(float(costs.sum()), 0.0, 0)), np.clip(y * alpha, 0, costs)
        )
    else:
        last = Alternation(MklSolution(alpha, theta, task.start.progress), task.beta)
    with suppress(Unfinished):
        solution, beta = alternate(grams, y, costs, task.problem.goal, last)
        return SupportFit.of(rows, solution, task.problem), beta
    return None


def score_step(shard: Shard, task: tuple[Bank, SupportFit, tuple[int, ...]]) -> Floats:
    bank, fit, parts = task
    grams, places = among_parts(shard, bank, parts, Allowance()), merged(shard).places
    scores: Floats = fit.theta @ grams.products(fit.alpha, places[fit.rows]) + fit.intercept
    return scores[np.searchsorted(grams.rows, places[shard.members(parts)])]


def posed(shard: Shard, task: Round) -> tuple[Grams, Integers, Floats, Floats, Floats]:
    """The problem's kernels, with their rows' numbers, signs, costs and starting α."""
    grams, alpha = (
        among_parts(shard, task.bank, task.problem.rows.parts, Allowance.of_round()),
        np.zeros(len(shard)),
    )
    if task.start is not None:
        alpha[task.start.rows] = task.start.alpha
    rows, copies = merged(shard).rows[grams.rows], merged(shard).copies[grams.rows]
    y = shard.signs(task.problem.rows)[rows].astype(np.float64)
    return grams, rows, y, copies * task.problem.costs(y), alpha[rows]


def merged(shard: Shard) -> Merged:
    def merge() -> Merged:
        columns = shard.parts, originals(shard), shard.labels
        keys = np.ravel_multi_index(columns, [int(column.max()) + 1 for column in columns])
        return Merged(*np.unique(keys, return_index=True, return_inverse=True, return_counts=True)[1:])

    return shard.cached("merged", merge)


def among_parts(shard: Shard, bank: Bank, parts: tuple[int, ...], allowance: Allowance) -> Grams:
    rows = merged(shard).rows
    matrices = shard.cached(("matrices", bank.key), lambda: Matrices(bank, shard.features.take(rows)))
    return Grams.among(matrices, np.flatnonzero(inside(shard.parts[rows], parts)), allowance)
