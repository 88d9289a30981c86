import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_recall_curve, roc_auc_score

from measurefit.learn.calibration import Calibration
from measurefit.learn.measures.counts import F1, Accuracy, Cost
from measurefit.learn.measures.ranks import Prbep
from measurefit.learn.ranking import Ranking, sigmoid
from measurefit.learn.threshold import best_threshold


def logistic_rows(rows, seed=0):
    random = np.random.default_rng(seed)
    scores = random.normal(-2, 2, rows)
    return scores, random.random(rows) < sigmoid(scores)


def test_auroc_counts_ties_as_scikit_learn_does():
    scores, y = logistic_rows(500)
    assert Ranking.of(scores.round(), y).auroc() == pytest.approx(roc_auc_score(y, scores.round()))


def test_the_f1_threshold_is_nearly_the_best_and_rests_on_no_score():
    scores, y = logistic_rows(20_000)
    cut = best_threshold(Ranking.of(scores.round(2), y), F1())
    precision, recall, _ = precision_recall_curve(y, scores)
    assert f1_score(y, scores >= cut) > (2 * precision * recall / (precision + recall + 1e-12)).max() - 0.003
    assert np.abs(scores.round(2) - cut).min() > 0.004


@pytest.mark.parametrize(("measure", "odds"), [(Accuracy(), 1), (Cost(40, 1), 1 / 40), (Cost(1, 4), 4)])
def test_the_threshold_for_priced_errors_is_near_bayes_rule(measure, odds):
    assert best_threshold(Ranking.of(*logistic_rows(200_000)), measure) == pytest.approx(np.log(odds), abs=0.25)


def test_the_break_even_threshold_flags_as_many_rows_as_are_positive():
    scores, y = logistic_rows(999)
    assert (scores >= best_threshold(Ranking.of(scores, y), Prbep())).sum() == y.sum()


@pytest.mark.parametrize("rows", [60, 30_000])
def test_calibration_is_scikit_learns_sigmoid(rows):
    scores, y = logistic_rows(rows)
    model = LogisticRegression(C=1e-3).fit(scores[:, None], y)
    expected = (
        CalibratedClassifierCV(FrozenEstimator(model), cv=2).fit(scores[:, None], y).predict_proba(scores[:, None])
    )
    np.testing.assert_allclose(Calibration.fit(Ranking.of(scores, y))(scores), expected[:, 1], atol=2e-3)


@pytest.mark.parametrize("flip", [0, -1])
def test_probability_rises_with_a_useless_or_backward_score_and_stays_at_the_base_rate(flip):
    scores, y = logistic_rows(2000)
    calibration = Calibration.fit(Ranking.of(flip * scores, y))
    assert calibration.slope > 0
    np.testing.assert_allclose(calibration(flip * scores), y.mean(), atol=0.005)
