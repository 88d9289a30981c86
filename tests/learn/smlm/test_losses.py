from itertools import product

import numpy as np
import pytest
from sklearn import metrics

from measurefit.learn.measures.counts import F1, Accuracy, BalancedAccuracy, Cost, FBeta
from measurefit.learn.measures.ranks import Auroc, Prbep, PrecisionAtK, RecallAtK
from measurefit.learn.shards import BinaryProblem
from measurefit.learn.smlm.basis import linear_basis
from measurefit.learn.smlm.curvature import Sampling
from measurefit.learn.smlm.knots import ClassSamples, Extremes, Units
from measurefit.learn.smlm.losses.of_measure import loss_of
from tests.problems import executor_of, features_of, noisy_problem

PROBLEM = BinaryProblem(1, (0,))


def loss_at(measure, y, t, smoothing, shards=1):
    """The loss of the scores t, given as the one feature with a weight of 1."""
    executor, basis = (
        executor_of(t[:, None], y, shards=shards),
        linear_basis(features_of(t[:, None]), centred=False),
    )
    loss = loss_of(measure, int(y.sum()), int((1 - y).sum()), smoothing)
    return loss.value(executor, PROBLEM, basis.linear(np.array([0.0, 1.0])))


def small_case(seed):
    random = np.random.default_rng(seed)
    y = random.permutation([1] * (2 + seed % 4) + [0] * (6 - seed % 4)).astype(np.int16)
    return y, np.round(random.normal(size=8) * 8 + 4 * y * (seed % 3)) / 8  # eighths: exact, and often tied


def log_sigmoid(x):
    return -np.logaddexp(0, -x)


def paper_loss(y, s, delta, allowed=lambda guess: True):
    """The paper's formula, over every label tuple."""
    guesses = (np.array(guess) for guess in product((0, 1), repeat=len(y)))
    return max(
        delta(guess) + (log_sigmoid((2 * guess - 1) * s) - log_sigmoid((2 * y - 1) * s)).sum()
        for guess in guesses
        if allowed(guess)
    )


def f_beta(y, guess, beta):
    return (1 + beta**2) * (y @ guess) / (beta**2 * y.sum() + guess.sum())


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("beta", [1.0, 0.5, 3.0])
def test_exact_f_loss_is_the_worst_of_all_label_tuples(seed, beta):
    y, t = small_case(seed)
    assert f_beta(y, t > 0, beta) == pytest.approx(metrics.fbeta_score(y, t > 0, beta=beta, zero_division=0))
    measure = F1() if beta == 1 else FBeta(beta)
    expected = paper_loss(y, t / ((1 + beta**2) * y.sum()), lambda guess: 1 - f_beta(y, guess, beta))
    assert loss_at(measure, y, t, 0, shards=1 + seed % 3) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_exact_accuracy_loss_is_the_worst_of_all_label_tuples(seed):
    y, t = small_case(seed)
    expected = paper_loss(y, t / len(y), lambda guess: (guess != y).mean())
    assert loss_at(Accuracy(), y, t, 0) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_exact_prbep_loss_at_its_best_intercept_is_the_worst_tuple_that_flags_p_rows(seed):
    y, t = small_case(seed)
    expected = paper_loss(y, t / (2 * y.sum()), lambda guess: 1 - y @ guess / y.sum(), lambda g: g.sum() == y.sum())
    found = min(loss_at(Prbep(), y, t + shift, 0) for shift in np.concatenate([1 - t, -1 - t]))
    assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("kind", "k"), [(PrecisionAtK, 2), (PrecisionAtK, 6), (RecallAtK, 3)])
def test_exact_loss_at_k_is_the_worst_swap_of_at_most_k_rows_and_bounds_the_shortfall(seed, kind, k):
    y, t = small_case(seed)
    whole = k if kind is PrecisionAtK else y.sum()
    expected = paper_loss(
        y, t / (2 * whole), lambda g: (y.sum() - y @ g) / whole, lambda g: g.sum() == y.sum() and y.sum() - y @ g <= k
    )
    found = loss_at(kind(k / 8), y, t, 0)
    assert found == pytest.approx(expected, abs=1e-9)
    assert found >= (min(k, y.sum()) - y[np.argsort(-t)[:k]].sum()) / whole - 1e-9


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("measure", [BalancedAccuracy(), Cost(40, 2)])
def test_exact_weighted_loss_is_the_worst_tuple_with_each_flip_at_its_cost(seed, measure):
    y, t = small_case(seed)
    costs = np.where(y, 40, 2) if measure.name == "cost" else np.where(y, 1 / y.sum(), 1 / (1 - y).sum())
    flips = np.array(list(product((0, 1), repeat=8)))
    expected = (flips @ (costs / costs.sum() * (1 - (2 * y - 1) * t))).max()
    assert loss_at(measure, y, t, 0) == pytest.approx(expected, abs=1e-6)


def smooth_hinge(z, smoothing):
    if smoothing == 0:
        return np.maximum(z, 0)
    return np.where(z < -smoothing / 2, 0, np.where(z > smoothing / 2, z, (z + smoothing / 2) ** 2 / (2 * smoothing)))


@pytest.mark.parametrize("smoothing", [0, 0.01, 2])
@pytest.mark.parametrize("outlier", [0, 1e6])
def test_auroc_loss_is_the_mean_over_listed_pairs(smoothing, outlier):
    X, y = noisy_problem(300, 1)
    t = X[:, 0]
    t[np.flatnonzero(y == 1)[0]] += outlier
    t = t.astype(np.float32).astype(float)
    expected = smooth_hinge(1 - (t[y == 1, None] - t[y == 0]), smoothing).mean()
    assert expected - 1e-9 <= loss_at(Auroc(), y, t, smoothing, shards=3) <= expected + smoothing / 2**18 + 1e-6


def evaluator(measure, smoothing, shape, shards=1):
    X, y = noisy_problem(240, 3, sparse=4)
    counts, executor = (int(y.sum()), int((1 - y).sum())), executor_of(X, y, 4, shards)
    lines, extremes = linear_basis(features_of(X, 4), centred=True), Extremes.of(executor, PROBLEM.parts)
    basis = ClassSamples.of(executor, PROBLEM, counts, np.arange(3), Units(np.zeros(3), np.ones(3))).bent(
        lines, shape, extremes
    )
    loss = loss_of(measure, *counts, smoothing)
    weights = np.random.default_rng(1).normal(size=len(basis)) / 4

    def evaluate(weights):
        return loss.evaluate(executor, PROBLEM, basis, basis.linear(weights), Sampling(np.arange(len(basis)), 1e30))

    return evaluate, weights


@pytest.mark.parametrize(
    ("measure", "smoothing", "step", "slack"),
    [(F1(), 4, 1e-6, 1e-7), (F1(), 0, 1e-8, 1e-5), (Auroc(), 2, 1e-2, 2e-4)],
)
@pytest.mark.parametrize("shape", ["hinges", "segments"])
def test_gradient_matches_finite_differences(measure, smoothing, step, slack, shape):
    evaluate, weights = evaluator(measure, smoothing, shape)
    nudges = step * np.eye(len(weights))
    expected = [(evaluate(weights + nudge).value - evaluate(weights - nudge).value) / (2 * step) for nudge in nudges]
    np.testing.assert_allclose(evaluate(weights).gradient, expected, atol=slack)


@pytest.mark.parametrize(("measure", "smoothing", "slack"), [(F1(), 4, 1e-5), (Auroc(), 2, 0.03)])
def test_hessian_matches_finite_differences(measure, smoothing, slack):
    evaluate, weights = evaluator(measure, smoothing, "hinges")
    nudges = 1e-7 * np.eye(len(weights))
    expected = np.array([evaluate(weights + n).gradient - evaluate(weights - n).gradient for n in nudges]) / 2e-7
    assert np.linalg.norm(evaluate(weights).hessian - expected) <= slack * np.linalg.norm(expected)


@pytest.mark.parametrize(("measure", "smoothing"), [(F1(), 4), (F1(), 0), (Auroc(), 2)])
def test_a_tangent_touches_the_loss_and_lies_below_it_elsewhere(measure, smoothing):
    evaluate, weights = evaluator(measure, smoothing, "hinges")
    tangent = evaluate(weights).tangent
    assert tangent.offset(smoothing) + tangent.gradient @ weights == pytest.approx(evaluate(weights).value, rel=1e-4)
    for other in weights + np.random.default_rng(2).normal(size=(20, len(weights))) / 50:
        assert tangent.offset(smoothing) + tangent.gradient @ other <= evaluate(other).value + 1e-12


@pytest.mark.parametrize(("measure", "smoothing"), [(F1(), 4), (F1(), 0), (Auroc(), 2)])
def test_many_shards_give_the_evaluation_of_one(measure, smoothing):
    (one, weights), (many, _) = (evaluator(measure, smoothing, "hinges", shards) for shards in (1, 7))
    assert many(weights).value == pytest.approx(one(weights).value, rel=1e-12)
    np.testing.assert_allclose(many(weights).gradient, one(weights).gradient, atol=1e-12)
