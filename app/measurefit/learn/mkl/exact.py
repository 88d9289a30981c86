"""The exact problem, on kernel matrices that every fold, candidate and class shares. The rows are in one shard."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeVar

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.executor import Executor, concatenate
from measurefit.learn.mkl.grams import Grams, SharedBuild
from measurefit.learn.mkl.kernels import Bank
from measurefit.learn.mkl.newton import newton
from measurefit.learn.mkl.problem import Problem, Progress, Solution
from measurefit.learn.mkl.sublbfgs import Alternation, alternate
from measurefit.learn.shards import Shard

R = TypeVar("R")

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
    progress: Progress

    @classmethod
    def of(cls, rows: Integers, solution: Solution, problem: Problem) -> Self:
        alpha, theta, progress = solution
        return cls(rows[alpha != 0], alpha[alpha != 0], theta, problem.goal.constant * float(alpha.sum()), progress)


class Round(NamedTuple):
    bank: Bank
    problem: Problem
    start: SupportFit | None
    beta: Floats | None = None
    """subLBFGS's dual point."""


def build_kernels(executor: Executor, bank: Bank) -> bool:
    """False if the time ran out first."""
    while not executor.map_reduce(build_step, (bank, executor.monitor.deadline), all):
        if executor.monitor.out_of_time():
            return False
    return True


def fit_newton(executor: Executor, bank: Bank, problem: Problem, start: SupportFit | None) -> SupportFit:
    steps = 0
    while True:
        [start] = executor.map_reduce(newton_step, Round(bank, problem, start), as_list)
        steps += start.progress.steps
        if start.progress.steps < NEWTON_STEPS or steps >= MAX_NEWTON_STEPS:
            return replace(start, progress=start.progress._replace(steps=steps))


def fit_sublbfgs(executor: Executor, bank: Bank, problem: Problem, start: SupportFit | None) -> SupportFit:
    beta = None
    while True:
        [(start, beta)] = executor.map_reduce(sublbfgs_step, Round(bank, problem, start, beta), as_list)
        if (
            start.progress.gap <= problem.goal.tol
            or start.progress.steps >= MAX_ALTERNATIONS
            or problem.goal.out_of_time()
        ):
            return start


def exact_scores(executor: Executor, bank: Bank, fit: SupportFit, parts: tuple[int, ...]) -> Floats:
    return executor.map_reduce(score_step, (bank, fit, parts), concatenate)


def as_list(results: Sequence[R]) -> list[R]:
    return list(results)


def build_step(shard: Shard, task: tuple[Bank, float]) -> bool:
    bank, deadline = task
    return planned(shard, bank)[1].advance(deadline)


def newton_step(shard: Shard, task: Round) -> SupportFit:
    grams, rows, y, alpha = posed(shard, task)
    solution = newton(grams, y, task.problem.costs(y), task.problem.goal, alpha, NEWTON_STEPS)
    return SupportFit.of(rows, solution, task.problem)


def sublbfgs_step(shard: Shard, task: Round) -> tuple[SupportFit, Floats]:
    grams, rows, y, alpha = posed(shard, task)
    costs = task.problem.costs(y)
    theta = np.ones(len(task.bank.kernels)) if task.start is None else task.start.theta
    if task.start is None or task.beta is None:
        last = Alternation(Solution(alpha, theta, Progress(float(costs.sum()), 0.0, 0)), np.clip(y * alpha, 0, costs))
    else:
        last = Alternation(Solution(alpha, theta, task.start.progress), task.beta)
    solution, beta = alternate(grams, y, costs, task.problem.goal, last)
    return SupportFit.of(rows, solution, task.problem), beta


def score_step(shard: Shard, task: tuple[Bank, SupportFit, tuple[int, ...]]) -> Floats:
    bank, fit, parts = task
    grams, rows = among_parts(shard, bank, parts)
    scores: Floats = fit.theta @ grams.products(fit.alpha, np.argsort(by_part(shard))[fit.rows]) + fit.intercept
    return scores[np.argsort(rows)]


def posed(shard: Shard, task: Round) -> tuple[Grams, Integers, Floats, Floats]:
    """The problem's kernels, with their rows' numbers, signs and starting α."""
    grams, rows = among_parts(shard, task.bank, task.problem.rows.parts)
    alpha = np.zeros(len(shard))
    if task.start is not None:
        alpha[task.start.rows] = task.start.alpha
    return grams, rows, shard.signs(task.problem.rows)[rows].astype(np.float64), alpha[rows]


def by_part(shard: Shard) -> Integers:
    """The order of the matrices' rows, in which a fold is a few runs."""
    return shard.cached("by part", lambda: np.argsort(shard.parts, kind="stable"))


def planned(shard: Shard, bank: Bank) -> tuple[Grams, SharedBuild]:
    return shard.cached(("grams", bank.key), lambda: Grams.planned(bank, shard.features.take(by_part(shard))))


def among_parts(shard: Shard, bank: Bank, parts: tuple[int, ...]) -> tuple[Grams, Integers]:
    order, (grams, build) = by_part(shard), planned(shard, bank)
    build.finish()
    places = np.flatnonzero(np.isin(shard.parts[order], parts))
    return grams.among(places), order[places]
