"""Gap against time: each paper's own solver beside our Newton solver, on the same problem."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from benchmarks.exact import empty_model, encoded, linear_objective, shards_of
from benchmarks.kernel_rivals import usual_gamma
from benchmarks.service import timed
from benchmarks.svm_perf import Encoded
from measurefit.learn.executor import Executor, Monitor
from measurefit.learn.mkl import newton as mkl
from measurefit.learn.mkl.grams import Grams
from measurefit.learn.mkl.kernels import Kernel
from measurefit.learn.mkl.problem import Convergence, MklSolution, SolverSettings
from measurefit.learn.mkl.sublbfgs import Alternation, alternate
from measurefit.learn.smlm.objective import LossEvaluation, Objective
from measurefit.learn.smlm.solvers.continuation import continuation
from measurefit.learn.smlm.solvers.fista import fista
from measurefit.learn.smlm.solvers.newton import iterate_at, newton
from measurefit.learn.threads import ThreadExecutor
from tests.learn.mkl.oracles import bank_over
from tests.problems import features_of

FLOOR, SECONDS = 1e-4, 2.0
"""A solver runs until its gap is the floor, or for so long."""

Curve = list[tuple[float, float]]
"""Seconds, and the gap by then."""
Panels = dict[str, dict[str, Curve]]


@dataclass(frozen=True)
class Watched(Objective):
    """Notes the time and the objective at each point that a solver visits."""

    exact: bool = False
    visits: Curve = field(default_factory=list)

    def evaluate(self, executor: Executor, weights: np.ndarray, sampling: Any = None) -> LossEvaluation:
        evaluation = super().evaluate(executor, weights, sampling)
        loss = evaluation.exact_value if self.exact else evaluation.value
        self.visits.append((time.perf_counter(), loss + self.penalty(weights)))
        return evaluation

    def value(self, executor: Executor, weights: np.ndarray) -> float:
        value = super().value(executor, weights)
        self.visits.append((time.perf_counter(), value))
        return value


def smooth_newton(executor: Executor, objective: Objective, start: np.ndarray, tol: float) -> Any:
    return newton(executor, objective, iterate_at(executor, objective, start), tol)[0]


def smlm_curves(rows: Encoded, measure: str, smoothing: float) -> dict[str, Curve]:
    shards, curves = shards_of(rows), {}
    objective = linear_objective(rows, shards[0].features, measure, smoothing)
    ours, start = smooth_newton if smoothing else continuation, empty_model(objective)
    optimum = ours(ThreadExecutor(shards), objective, start, FLOOR / 5).lower_bound
    fista(ThreadExecutor(shards), objective, start, FLOOR, 1)  # loads its compiled code, and builds every row
    for name, solve in (("Newton", ours), ("FISTA", partial(fista, max_rounds=10**6))):
        watched, began = Watched(**vars(objective), exact=not smoothing), time.perf_counter()
        solve(ThreadExecutor(shards, Monitor(time.time() + SECONDS)), watched, start, FLOOR)
        curves[name] = [(moment - began, 1 - optimum / value) for moment, value in watched.visits]
    return curves


def smlm_panels() -> Panels:
    rows = Encoded.of(*encoded("adult", 40_000))
    problems = {"F1, smoothed": ("f1", 4.0), "PRBEP, exact": ("prbep", 0.0), "AUROC, exact": ("auroc", 0.0)}
    return {title: smlm_curves(rows, *problem) for title, problem in problems.items()}


def curve_of(gaps: Iterator[float]) -> Curve:
    began, curve = time.perf_counter(), []
    while not curve or (curve[-1][0] < SECONDS and curve[-1][1] > FLOOR):
        gap = next(gaps)
        curve.append((time.perf_counter() - began, gap))
    return curve


def newton_curve(solve: Callable[[int], MklSolution]) -> Curve:
    """Newton reports only where it ends, so it is run afresh for each count of steps."""
    curve = []
    for steps in count(1):
        seconds, solution = timed(partial(solve, steps), 3)
        curve.append((seconds, solution.convergence.gap))
        if solution.convergence.gap <= FLOOR or solution.convergence.steps < steps or seconds > SECONDS:
            break
    return curve


def sublbfgs_gaps(grams: Grams, signs: np.ndarray, settings: SolverSettings) -> Iterator[float]:
    zeros = np.zeros(len(signs))
    state = Alternation(MklSolution(zeros, np.ones(len(grams.matrices.slots)), Convergence(len(signs), 0.0, 0)), zeros)
    while True:
        state = alternate(grams, signs, zeros + 1, settings, state)
        yield state.solution.convergence.gap


def svc_gaps(matrices: np.ndarray, signs: np.ndarray, p: float) -> Iterator[float]:
    theta = np.ones(len(matrices))
    while True:
        theta /= np.linalg.norm(theta, p)
        svc = SVC(kernel="precomputed", tol=FLOOR, cache_size=1000).fit(np.tensordot(theta, matrices, 1), signs)
        alpha = np.bincount(svc.support_, svc.dual_coef_[0], len(signs))
        squares = (products := matrices @ alpha) @ alpha
        primal = theta @ squares / 2 + (1 - signs * (theta @ products + svc.intercept_)).clip(min=0).sum()
        yield 1 - (signs @ alpha - np.linalg.norm(squares, p / (p - 1)) / 2) / primal
        theta = (theta**2 * squares) ** (1 / (p + 1))


def mkl_panels() -> Panels:
    X, y = encoded("spambase", 1500)
    gammas, signs, features = usual_gamma(X) * 2.0 ** np.arange(-3, 4), 2.0 * y - 1, features_of(X)
    matrices = np.array([rbf_kernel(X, gamma=gamma) for gamma in gammas])
    scales = 1 / (1 - matrices.mean(axis=(1, 2)))
    matrices *= scales[:, None, None]
    kernels = [Kernel("rbf", 0, gamma, scale=scale) for gamma, scale in zip(gammas, scales, strict=True)]
    grams, costs = Grams.of(bank_over(features, kernels), features), np.ones(len(y))
    next(sublbfgs_gaps(grams, signs, SolverSettings(2.0, 1.0, FLOOR)))  # loads its compiled code
    return {
        f"p = {settings.p:g}": {
            "Newton": newton_curve(partial(mkl.newton, grams, signs, costs, settings, 0 * costs)),
            "subLBFGS": curve_of(sublbfgs_gaps(grams, signs, settings)),
            "SVC loop": curve_of(svc_gaps(matrices, signs, settings.p)),
        }
        for settings in (SolverSettings(p, 1.0, FLOOR) for p in (1.1, 2.0, 4.0))
    }
