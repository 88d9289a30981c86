"""The solvers against cvxpy, on the objective as the paper and the docs write it."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.sparse import csr_array

from measurefit import SMLMClassifier
from tests.problems import noisy_problem


def optimum(X, y, measure, C, smoothing=0.0, fit_intercept=True):
    P, N = int(y.sum()), int((1 - y).sum())
    S = {"f1": 2 * P, "prbep": 2 * P, "accuracy": P + N, "auroc": P * N}[measure]
    v = cp.Variable(X.shape[1])
    t = X @ v + (cp.Variable() if fit_intercept else 0)
    up, down = t[np.flatnonzero(y)], t[np.flatnonzero(1 - y)]

    def hinges(z):
        return cp.sum(cp.huber(cp.pos(z + smoothing / 2), smoothing) / (2 * smoothing) if smoothing else cp.pos(z))

    if measure == "auroc":
        loss = hinges(1 - (up[:, None] - down[None, :])) / S
    elif smoothing or measure == "accuracy":
        loss = (hinges(1 - up) + hinges(1 + down)) / S
    else:
        lowest = cp.hstack([0, *(cp.sum_largest(-up, m) for m in range(1, P + 1))])
        highest = cp.hstack([0, *(cp.sum_largest(down, f) for f in range(1, N + 1))])
        m, f = np.nonzero(np.ones((P + 1, N + 1)) if measure == "f1" else np.eye(P + 1, N + 1))
        loss = cp.max((m + f) / (2 * P - m + f) + (lowest[m] + highest[f]) / S)
    problem = cp.Problem(cp.Minimize(cp.norm1(v) / (2 * C * S) + loss))
    return C * problem.solve(solver=cp.CLARABEL if smoothing else cp.HIGHS)


def fitted(X, y, measure, **params):
    return SMLMClassifier(measure, basis="linear", scale=False, positive_label=1, **params).fit(X, y).summary_


def cost_for(measure, strength):
    return strength / 20 if measure == "auroc" else strength


MEASURES = ["f1", "auroc", "prbep", "accuracy"]


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize(("strength", "fit_intercept"), [(0.3, True), (20, True), (2, False)])
@pytest.mark.parametrize("solver", ["auto", "cutting_plane"])
def test_exact_objective_is_within_tol_of_the_linear_programme(measure, strength, fit_intercept, solver):
    X, y = noisy_problem(50, 4, sparse=3, seed=3)
    C = cost_for(measure, strength)
    summary = fitted(X, y, measure, C=C, smoothing=0, fit_intercept=fit_intercept, solver=solver)
    best = optimum(X, y, measure, C, fit_intercept=fit_intercept)
    assert summary.solver.converged
    assert best * (1 - 1e-7) <= summary.solver.objective <= best * (1 + 1.001e-3)
    assert summary.solver.objective * (1 - summary.solver.gap) <= best * (1 + 1e-7)
    assert fit_intercept or summary.intercept == 0


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("solver", ["newton", "fista", "cutting_plane"])
def test_smoothed_objective_is_within_tol_of_the_conic_solver(measure, solver):
    X, y = noisy_problem(80, 5, sparse=3)
    C = cost_for(measure, 1.0)
    summary, best = fitted(X, y, measure, C=C, smoothing=2, solver=solver), optimum(X, y, measure, C, smoothing=2)
    assert summary.solver.converged
    assert best * (1 - 1e-6) <= summary.solver.objective <= best * (1 + 1.001e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("measure", ["f1", "auroc"])
def test_fista_on_the_exact_loss_comes_near_and_reports_a_true_gap(measure):
    X, y = noisy_problem(50, 4, seed=3)
    C = cost_for(measure, 1.0)
    report, best = fitted(X, y, measure, C=C, smoothing=0, solver="fista", tol=0.02).solver, optimum(X, y, measure, C)
    assert report.objective * (1 - report.gap) <= best * (1 + 1e-7) <= report.objective * (1 + 2e-7) <= 1.03 * best


@pytest.mark.parametrize("measure", ["f1", "auroc"])
@pytest.mark.parametrize("smoothing", [0, 2])
def test_sparse_input_and_many_shards_reach_the_same_optimum(measure, smoothing):
    X, y = noisy_problem(400, 2, sparse=30)
    params = {"C": cost_for(measure, 0.5), "smoothing": smoothing, "tol": 1e-4}
    expected = fitted(X, y, measure, **params).solver.objective
    assert fitted(csr_array(X), y, measure, **params).solver.objective == pytest.approx(expected, rel=1e-4)
    assert fitted(X, y, measure, shards=5, **params).solver.objective == pytest.approx(expected, rel=1e-4)


def test_the_reported_terms_have_the_reported_objective():
    X, y = noisy_problem(200, 6)
    summary = fitted(X, y, "accuracy", C=2.0, smoothing=0)
    t = summary.intercept + sum(term.weight * X[:, int(term.column)] for term in summary.terms)
    penalty = sum(abs(term.weight) for term in summary.terms) / len(y) / 2
    assert summary.solver.objective == pytest.approx(penalty + 2 * np.maximum(1 - (2 * y - 1) * t, 0).mean())
