"""The exact problem, on kernel matrices that every fold, candidate and class shares. The rows are in one shard."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.executor import Executor, concatenate
from measurefit.learn.mkl.building import BuildBudget, BuildUnfinished, run_until_built
from measurefit.learn.mkl.distinct import first_copies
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
    convergence: Convergence

    @classmethod
    def of(cls, rows: Integers, solution: MklSolution, problem: MklProblem) -> Self:
        alpha, theta, convergence = solution
        intercept = problem.settings.constant * float(alpha.sum())
        return cls(rows[alpha != 0], alpha[alpha != 0], theta, intercept, convergence)


class ExactTask(NamedTuple):
    bank: Bank
    problem: MklProblem
    start: SupportFit | None
    beta: Floats | None = None
    """subLBFGS's dual point."""


class MatrixRows(NamedTuple):
    """The rows of the matrices. Equal rows of one class and part are one row, and a fold is a few runs."""

    rows: Integers
    """The shard's first row of each."""
    places: Integers
    """For each row of the shard."""
    copies: Integers


def fit_newton(executor: Executor, bank: Bank, problem: MklProblem, start: SupportFit | None) -> SupportFit:
    steps = 0
    while True:
        start = run_until_built(executor, newton_round, ExactTask(bank, problem, start), problem.settings.deadline)
        steps += start.convergence.steps
        if start.convergence.steps < NEWTON_STEPS or steps >= MAX_NEWTON_STEPS:
            return replace(start, convergence=start.convergence._replace(steps=steps))


def fit_sublbfgs(executor: Executor, bank: Bank, problem: MklProblem, start: SupportFit | None) -> SupportFit:
    settings = problem.settings
    beta: Floats | None = None
    while True:
        task = ExactTask(bank, problem, start, beta)
        start, beta = run_until_built(executor, sublbfgs_round, task, settings.deadline)
        convergence = start.convergence
        if convergence.gap <= settings.tol or convergence.steps >= MAX_ALTERNATIONS or settings.out_of_time():
            return start


def exact_scores(executor: Executor, bank: Bank, fit: SupportFit, parts: tuple[int, ...]) -> Floats:
    return executor.map_reduce(shard_exact_scores, (bank, fit, parts), concatenate)


def newton_round(shard: Shard, task: ExactTask) -> SupportFit | None:
    """None while the kernels' rows are still being built."""
    grams, rows, y, costs, alpha = solver_inputs(shard, task)
    with suppress(BuildUnfinished):
        solution = newton(grams, y, costs, task.problem.settings, alpha, NEWTON_STEPS)
        return SupportFit.of(rows, solution, task.problem)
    return None


def sublbfgs_round(shard: Shard, task: ExactTask) -> tuple[SupportFit, Floats] | None:
    grams, rows, y, costs, alpha = solver_inputs(shard, task)
    theta = np.ones(len(task.bank.kernels)) if task.start is None else task.start.theta
    beta: Floats = np.clip(y * alpha, 0, costs)
    convergence = Convergence(float(costs.sum()), 0.0, 0)
    if task.start is not None and task.beta is not None:
        convergence, beta = task.start.convergence, task.beta
    last = Alternation(MklSolution(alpha, theta, convergence), beta)
    with suppress(BuildUnfinished):
        solution, beta = alternate(grams, y, costs, task.problem.settings, last)
        return SupportFit.of(rows, solution, task.problem), beta
    return None


def shard_exact_scores(shard: Shard, task: tuple[Bank, SupportFit, tuple[int, ...]]) -> Floats:
    bank, fit, parts = task
    grams, places = grams_of_parts(shard, bank, parts, BuildBudget()), matrix_rows(shard).places
    scores: Floats = fit.theta @ grams.products(fit.alpha, places[fit.rows]) + fit.intercept
    return scores[np.searchsorted(grams.rows, places[shard.members(parts)])]


def solver_inputs(shard: Shard, task: ExactTask) -> tuple[Grams, Integers, Floats, Floats, Floats]:
    """The problem's kernels, with their rows' numbers, signs, costs and starting α."""
    grams = grams_of_parts(shard, task.bank, task.problem.binary.parts, BuildBudget.of_round())
    alpha = np.zeros(len(shard))
    if task.start is not None:
        alpha[task.start.rows] = task.start.alpha
    rows, copies = matrix_rows(shard).rows[grams.rows], matrix_rows(shard).copies[grams.rows]
    y = shard.signs(task.problem.binary)[rows].astype(np.float64)
    return grams, rows, y, copies * task.problem.costs(y), alpha[rows]


def matrix_rows(shard: Shard) -> MatrixRows:
    def merge() -> MatrixRows:
        columns = shard.parts, first_copies(shard), shard.labels
        keys = np.ravel_multi_index(columns, [int(column.max()) + 1 for column in columns])
        return MatrixRows(*np.unique(keys, return_index=True, return_inverse=True, return_counts=True)[1:])

    return shard.cached("matrix rows", merge)


def grams_of_parts(shard: Shard, bank: Bank, parts: tuple[int, ...], budget: BuildBudget) -> Grams:
    rows = matrix_rows(shard).rows
    matrices = shard.cached(("matrices", bank.key), lambda: Matrices(bank, shard.features.take(rows)))
    return Grams.among(matrices, np.flatnonzero(inside(shard.parts[rows], parts)), budget)
