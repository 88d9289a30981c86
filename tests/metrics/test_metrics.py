import numpy as np
import pytest
from scipy.stats import binomtest, norm
from sklearn import metrics

from measurefit.learn.measures.counts import BalancedAccuracy, Cost, FBeta
from measurefit.learn.measures.ranks import Auroc, PrecisionAtK, RecallAtK
from measurefit.metrics.held_out import HeldOut
from measurefit.metrics.metric import ALWAYS


def held(y, scores, cut=1.0, units=None, edges=None):
    edges = np.array(edges or [0, len(y)])
    return HeldOut(y, edges, scores[None], scores[None] >= cut, np.array([1]), units)


def estimates(held_out, extra=()):
    figures = held_out.assess([*ALWAYS, *extra]).overall
    return {name: figure.estimate(held_out.units) for name, figure in figures.items()}


def rows(count, seed):
    random = np.random.default_rng(seed)
    y = (random.random(count) < 0.2).astype(int)
    return y, random.normal(1.5 * y)


def test_values_are_scikit_learns():
    y, scores = rows(500, 0)
    extra = [FBeta(2), BalancedAccuracy(), Cost(9, 2)]
    found = estimates(held(y, scores), [*extra, PrecisionAtK(0.06), RecallAtK(0.06)])
    flagged, best_first = scores >= 1, y[np.argsort(-scores)]
    _, alarms, misses, _ = metrics.confusion_matrix(y, flagged).ravel()
    assert {name: estimate.value for name, estimate in found.items()} == pytest.approx(
        {
            "f1": metrics.f1_score(y, flagged),
            "auroc": metrics.roc_auc_score(y, scores),
            "prbep": best_first[: y.sum()].mean(),
            "accuracy": metrics.accuracy_score(y, flagged),
            "precision": metrics.precision_score(y, flagged),
            "recall": metrics.recall_score(y, flagged),
            "fbeta": metrics.fbeta_score(y, flagged, beta=2),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, flagged),
            "cost": (9 * misses + 2 * alarms) / 500,
            "precision_at_k": best_first[:30].mean(),
            "recall_at_k": best_first[:30].sum() / y.sum(),
        }
    )


def test_one_vs_rest_values_are_scikit_learns_macro_averages():
    random = np.random.default_rng(0)
    y = random.choice(3, 400, p=[0.6, 0.3, 0.1])
    logits = random.normal(size=(3, 400)) + 1.5 * np.eye(3)[:, y]
    guess = logits.argmax(axis=0)
    found = estimates(HeldOut(y, np.array([0, 400]), logits, np.eye(3, dtype=bool)[:, guess], np.arange(3)))
    assert found["f1"].value == pytest.approx(metrics.f1_score(y, guess, average="macro"))
    assert found["accuracy"].value == pytest.approx(metrics.accuracy_score(y, guess))
    assert found["auroc"].value == pytest.approx(metrics.roc_auc_score(np.eye(3)[y], logits.T))


def test_a_fold_whose_model_scores_on_another_scale_does_not_spoil_the_ranking():
    y, scores = rows(400, 0)
    shifted = np.concatenate([scores[:200], 10 * scores[200:] + 50])
    one, other = (estimates(held(y, each, edges=[0, 200, 400])) for each in (scores, shifted))
    assert (one["auroc"], one["prbep"]) == (other["auroc"], other["prbep"])


@pytest.mark.parametrize("cut", [1.0, -99])
def test_the_interval_of_recall_is_wilsons_even_at_a_perfect_score(cut):
    y, scores = rows(200, 1)
    expected = binomtest(int((scores[y == 1] >= cut).sum()), int(y.sum())).proportion_ci(method="wilson")
    recall = estimates(held(y, scores, cut))["recall"]
    assert (recall.low, recall.high) == pytest.approx(expected, abs=0.003)


def test_intervals_cover_the_truth_about_95_times_in_100():
    hit, alarm = 0.2 * norm.sf(1 - 1.5), 0.8 * norm.sf(1)
    grid = np.linspace(0, 3, 30001)
    even = grid[np.abs(0.2 * norm.sf(grid - 1.5) + 0.8 * norm.sf(grid) - 0.2).argmin()]
    truth = {"f1": 2 * hit / (0.2 + hit + alarm), "auroc": norm.cdf(1.5 / 2**0.5), "prbep": norm.sf(even - 1.5)}
    trials = [estimates(held(*rows(200, seed))) for seed in range(400)]
    for name, value in truth.items():
        assert 0.92 <= np.mean([trial[name].low <= value <= trial[name].high for trial in trials]) <= 0.985


@pytest.mark.parametrize("separation", [0, 100])
def test_duplicate_rows_do_not_narrow_the_interval(separation):
    y, scores = rows(300, 2)
    scores += separation * (y - 0.5)
    once, thrice = (
        estimates(held(y, scores)),
        estimates(held(np.tile(y, 3), np.tile(scores, 3), units=np.arange(900) % 300)),
    )
    for name in ("f1", "auroc"):
        assert (thrice[name].low, thrice[name].high) == pytest.approx((once[name].low, once[name].high))


@pytest.mark.parametrize("wander", [0.0, 0.5])
def test_in_time_order_an_interval_covers_the_next_period_and_is_not_much_wider_without_drift(wander):
    random, periods = np.random.default_rng(0), np.repeat(np.arange(5), 600)
    covered, plain, widths = [], [], []
    for _ in range(200):
        gaps, y = random.normal(1.2, wander, 6), random.integers(0, 2, 3000)
        scores = random.normal(size=3000) + y * gaps[periods]
        held = HeldOut(y, np.array([0, 3000]), scores[None], scores[None] > 0.6, np.array([1]), periods=periods)
        figure, truth = held.assess([Auroc()]).overall["auroc"], norm.cdf(gaps[5] / 2**0.5)
        found, narrow = figure.estimate(None), figure.as_measured().estimate(None)
        covered.append(found.low <= truth <= found.high)
        plain.append(narrow.low <= truth <= narrow.high)
        widths.append((found.high - found.low) / (narrow.high - narrow.low))
    assert np.mean(covered) >= 0.9
    assert np.mean(plain) < 0.3 if wander else np.median(widths) < 1.7


@pytest.mark.parametrize("rows", [40, 400, 4000])
def test_few_positives_in_each_period_are_not_taken_for_drift(rows):
    random, periods = np.random.default_rng(0), np.arange(rows) * 5 // rows
    for _ in range(30):
        y = (np.arange(rows) % 8 == 0).astype(int)
        scores = random.normal(size=rows) + 3.5 * y
        held = HeldOut(y, np.array([0, rows]), scores[None], scores[None] > 2, np.array([1]), periods=periods)
        for figure in held.assess(ALWAYS).overall.values():
            assert figure.estimate(None).low > figure.as_measured().estimate(None).low - 0.2
