from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.svm import SVC, LinearSVC

from measurefit.learn.executor import Cancelled, Monitor
from measurefit.learn.mkl import building, grams, landmarks_sampled, nystrom
from measurefit.learn.mkl.exact import exact_scores, fit_newton, fit_sublbfgs
from measurefit.learn.mkl.kernels import Kernel
from measurefit.learn.mkl.landmarks_in_memory import fit_in_memory
from measurefit.learn.mkl.newton import newton
from measurefit.learn.mkl.nystrom import LandmarkDraw
from measurefit.learn.mkl.problem import MklProblem, SolverSettings
from measurefit.learn.mkl.working_set import WorkingSetLimits, fit_working_set, support_expansion
from measurefit.learn.shards import BinaryProblem, Shard
from measurefit.learn.threads import ThreadExecutor
from tests.learn.mkl.oracles import MIXED, bank_over, conic_optimum, curved, matrix
from tests.problems import executor_of, features_of

ALL, PLENTY = BinaryProblem(1, (0,)), 2**30


def posed(p=2.0, tol=5e-4, constant=1.0, smoothing=0.0):
    return MklProblem(ALL, 1.5, 0.6, SolverSettings(p, constant, tol, smoothing=smoothing))


@cache
def small_optimum(p, intercept, smoothing=0):
    X, y = curved(50)
    return conic_optimum([matrix(k, X, X) for k in MIXED], 2.0 * y - 1, np.where(y, 1.5, 0.6), p, intercept, smoothing)


@pytest.mark.parametrize("solve", [fit_newton, fit_sublbfgs])
@pytest.mark.parametrize(("p", "intercept"), [(1.25, True), (2, True), (4, True), (2, False)])
def test_reaches_the_conic_solvers_optimum(solve, p, intercept):
    X, y = curved(50)
    fit = solve(executor_of(X, y, 20), bank_over(features_of(X, 20)), posed(p, constant=float(intercept)), None)
    objective, theta = small_optimum(p, intercept)
    assert fit.convergence.gap <= 5e-4
    assert fit.convergence.bound * (1 - 1e-6) <= objective <= fit.convergence.objective * (1 + 1e-6)
    np.testing.assert_allclose(fit.theta, theta, atol=0.03)


@pytest.mark.parametrize("solve", [fit_newton, fit_sublbfgs])
def test_repeated_rows_and_a_linear_kernel_with_no_matrix_leave_the_optimum_as_it_is(solve, monkeypatch):
    monkeypatch.setattr(grams, "LOW_RANK", 1)
    X, y = curved(40, rare=0)
    X, y = np.vstack([X, X[:12]]), np.r_[y, y[:10], 1 - y[10:12]]
    fit = solve(executor_of(X, y), bank_over(features_of(X)), posed(), None)
    objective, _ = conic_optimum([matrix(k, X, X) for k in MIXED], 2.0 * y - 1, np.where(y, 1.5, 0.6), 2)
    assert fit.convergence.objective == pytest.approx(objective, rel=5.1e-4)


def test_most_rows_of_the_matrices_are_never_computed_where_few_hold_the_margin():
    X, _ = curved(2000, rare=0)
    kernels, y = grams.Grams.of(bank_over(features_of(X)), features_of(X)), np.where(X[:, 0] > 1.5, 1.0, -1.0)
    assert newton(kernels, y, np.ones(2000), SolverSettings(2, 1, 1e-3), np.zeros(2000), 50).convergence.gap <= 1e-3
    assert np.count_nonzero(kernels.matrices.places >= 0) < 1000


@pytest.mark.parametrize("path", ["newton", "working set", "in memory", "sampled"])
def test_a_build_in_many_rounds_gives_the_same_fit_and_stops_for_the_time_limit(path, monkeypatch):
    X, y = curved(300)
    bank, draw = bank_over(features_of(X, 20)), LandmarkDraw((0,), 80, 0)
    solve = {
        "newton": lambda problem: fit_newton(executor_of(X, y, 20), bank, problem, None),
        "working set": lambda problem: (
            fit_working_set(executor_of(X, y, 20), bank, problem, None, WorkingSetLimits(300, 300), 0).fit
        ),
        "in memory": lambda problem: fit_in_memory(executor_of(X, y, 20), bank, draw, problem, None, PLENTY),
        "sampled": lambda problem: landmarks_sampled.fit_sampled(
            executor_of(X, y, 20), bank, draw, problem, None, PLENTY
        ),
    }[path]
    expected = solve(posed()).convergence
    monkeypatch.setattr(building, "ROUND_SECONDS", 0)
    assert solve(posed()).convergence == expected
    with pytest.raises(building.BuildUnfinished):
        solve(replace(posed(), settings=SolverSettings(2, 1, 1e-3, deadline=0)))


@pytest.mark.parametrize("solve", [fit_in_memory, landmarks_sampled.fit_sampled])
def test_a_cancel_is_heard_between_the_kernels_of_a_landmark_build(solve, monkeypatch):
    whitened, whitener = [], nystrom.whitener

    class Cancelling(Monitor):
        def check(self):
            if whitened:
                raise Cancelled

    monkeypatch.setattr(building, "ROUND_SECONDS", 0)
    monkeypatch.setattr(nystrom, "whitener", lambda *given: whitened.append(1) or whitener(*given))
    X, y = curved(100)
    executor = replace(executor_of(X, y, 20), monitor=Cancelling())
    with pytest.raises(Cancelled):
        solve(executor, bank_over(features_of(X, 20)), LandmarkDraw((0,), 80, 0), posed(), None, PLENTY)
    assert whitened == [1]


def test_one_kernel_is_scikit_learns_svm():
    """Where the SVC's optimum has an intercept of 0, it is also ours. Mirrored rows make that so."""
    half, labels = curved(100, rare=0)
    X, y = np.vstack([half, -half]), np.r_[labels, 1 - labels]
    executor, bank = executor_of(X, y), bank_over(features_of(X), [Kernel("rbf", 0, 0.5)])
    fit = fit_newton(executor, bank, MklProblem(ALL, 2, 2, SolverSettings(2, 1, 1e-6)), None)
    expected = SVC(C=2, gamma=0.5, tol=1e-6).fit(X, y).decision_function(X)
    np.testing.assert_allclose(exact_scores(executor, bank, fit, (0,)), expected, atol=5e-3)


@pytest.mark.parametrize(("rows", "rare"), [(200, 20), (900, 0)])
def test_a_linear_kernel_is_liblinears_svm_whose_intercept_is_penalised_too(rows, rare):
    X, y = curved(rows, rare=rare)
    y = y | (X[:, 0] > 0)
    executor, bank = executor_of(X, y, rare), bank_over(features_of(X, rare), [Kernel("linear", 0)])
    fit = fit_newton(executor, bank, posed(tol=1e-6), None)
    svm = LinearSVC(loss="hinge", class_weight={1: 1.5, 0: 0.6}, tol=1e-8, max_iter=10**6).fit(X, y)
    np.testing.assert_allclose(exact_scores(executor, bank, fit, (0,)), svm.decision_function(X), atol=0.01)


@pytest.mark.parametrize("p", [1.0001, 1.01, 1e6])
def test_newton_converges_at_the_ends_of_p(p):
    X, y = curved(150)
    fit = fit_newton(executor_of(X, y, 20), bank_over(features_of(X, 20)), posed(p), None)
    assert fit.convergence.gap <= 5e-4
    assert (fit.theta / fit.theta.max()) ** p @ np.ones(len(MIXED)) == pytest.approx(fit.theta.max() ** -p, rel=1e-4)


def test_a_fold_ignores_other_rows_and_scores_them_in_table_order():
    X, y = curved(150)
    features, parts = features_of(X, 20), (np.arange(150) % 3).astype(np.int8)
    bank, inside = bank_over(features), parts != 1
    folded = ThreadExecutor([Shard(features, np.where(inside, y, 1 - y), parts)])
    fit = fit_newton(folded, bank, replace(posed(tol=1e-6), binary=BinaryProblem(1, (0, 2))), None)
    alone = executor_of(X[inside], y[inside], 20)
    expected = support_expansion(alone, bank, fit_newton(alone, bank, posed(tol=1e-6), None)).scores(features)
    np.testing.assert_allclose(exact_scores(folded, bank, fit, (1, 2)), expected[parts > 0], atol=0.01)


@pytest.mark.parametrize("shards", [1, 3])
def test_a_working_set_finds_the_whole_kernels_optimum_with_repeated_rows(shards):
    X, y = curved(1500, noise=0)
    X, y = np.vstack([X, X[:400]]), np.r_[y, y[:390], 1 - y[390:400]]
    bank = bank_over(features_of(X, 20))
    whole = fit_newton(executor_of(X, y, 20), bank, posed(tol=1e-5), None)
    fit, outgrown = fit_working_set(
        executor_of(X, y, 20, shards), bank, posed(), None, WorkingSetLimits(1000, np.inf), 0
    )
    assert not outgrown
    assert fit.convergence.bound <= whole.convergence.objective
    assert fit.convergence.objective == pytest.approx(whole.convergence.objective, rel=5e-4)


@pytest.mark.parametrize("limits", [WorkingSetLimits(100, np.inf), WorkingSetLimits(2000, 100)])
def test_a_working_set_gives_up_where_the_support_outgrows_it(limits):
    X, y = curved(800, noise=2)
    assert fit_working_set(executor_of(X, y, 20), bank_over(features_of(X, 20)), posed(), None, limits, 0).outgrown


@pytest.mark.parametrize("smoothing", [0.0, 2.0])
def test_every_row_as_a_landmark_gives_the_exact_optimum(smoothing):
    X, y = curved(50)
    task = (
        bank_over(features_of(X, 20)),
        LandmarkDraw((0,), 50, 0),
        posed(constant=0.0, smoothing=smoothing),
        None,
        PLENTY,
    )
    fit = fit_in_memory(executor_of(X, y, 20), *task)
    assert fit.convergence.objective == pytest.approx(small_optimum(2, False, smoothing)[0], rel=3e-3)


@pytest.mark.parametrize(("sample", "smoothing"), [(2500, 0), (20_000, 0), (2500, 2)])
def test_rounds_over_shards_find_the_optimum_of_one_shard(sample, smoothing, monkeypatch):
    monkeypatch.setattr(landmarks_sampled, "SAMPLE_ROWS", sample)
    X, y = curved(12_000, noise=1)
    features = features_of(X, 20)
    task = bank_over(features, MIXED[:3]), LandmarkDraw((0,), 24, 0), posed(smoothing=float(smoothing)), None, PLENTY
    whole, rounds = (
        fit_in_memory(executor_of(X, y, 20), *task),
        landmarks_sampled.fit_sampled(executor_of(X, y, 20, 3), *task),
    )
    assert max(whole.convergence.gap, rounds.convergence.gap) <= 5e-4
    assert rounds.convergence.objective == pytest.approx(whole.convergence.objective, rel=5e-4)
    assert np.std(rounds.expansion.scores(features) - whole.expansion.scores(features)) < 0.05


def test_features_that_would_not_fit_in_memory_are_not_made():
    X, y = curved(300)
    assert (
        fit_in_memory(
            executor_of(X, y, 20), bank_over(features_of(X, 20)), LandmarkDraw((0,), 24, 0), posed(), None, 999
        )
        is None
    )


def test_out_of_time_a_solver_takes_one_step_and_owns_up_to_its_gap():
    X, y = curved(200)
    late = replace(posed(), settings=SolverSettings(2, 1, 1e-6, deadline=0))
    fit = fit_newton(executor_of(X, y, 20), bank_over(features_of(X, 20)), late, None)
    assert fit.convergence.steps == 1
    assert 1e-3 < fit.convergence.gap < 1
