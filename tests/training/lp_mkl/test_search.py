import math

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from measurefit.specification.lp_mkl_params import LpMklParams
from measurefit.training.lp_mkl.search import KernelSearch, ranking_quality


def run(quality, grows=False, rows=100, **params):
    search, history = KernelSearch(LpMklParams(**params), 1, full_kernels=not grows, rows=rows, measure="f1"), []
    while candidate := search.propose(history):
        history.append((candidate, quality(candidate)))
    return [candidate for candidate, _ in history], search.choose(history)


@pytest.mark.parametrize(("peak", "top", "costs"), [(16, 0.99, [1, 4, 16, 64]), (0.25, 0.7, [1, 0.25, 0.0625])])
def test_the_cost_steps_until_quality_falls(peak, top, costs):
    tried, chosen = run(lambda candidate: top - 0.02 * abs(math.log(candidate.C / peak)))
    assert ([candidate.C for candidate in tried], chosen.C) == (costs, peak)


@pytest.mark.parametrize(("loss", "costs"), [(0.001, [1, 4]), (0.01, [1, 4, 0.25])])
def test_the_cost_turns_back_only_where_that_could_gain(loss, costs):
    tried, _ = run(lambda candidate: 0.9 - loss * (candidate.C != 1))
    assert [candidate.C for candidate in tried] == costs


@pytest.mark.parametrize(("rows", "quality", "rounds"), [(5000, 0.7, True), (5000, 0.9, False), (500, 0.7, False)])
def test_where_the_kernels_fit_only_many_noisy_rows_try_a_smoothed_hinge(rows, quality, rounds):
    tried, _ = run(lambda _: quality, rows=rows)
    assert any(candidate.smoothing for candidate in tried) == rounds


def test_landmarks_double_while_that_pays():
    quality = {256: 0.9, 512: 0.95, 1024: 0.951}
    tried, chosen = run(lambda candidate: quality[candidate.landmarks], grows=True, C=2)
    assert ([candidate.landmarks for candidate in tried], chosen.landmarks) == ([256, 512, 1024], 512)


@pytest.mark.parametrize(("gain", "smoothing"), [(0.02, 2), (-0.02, 0)])
def test_a_large_noisy_table_keeps_a_smoothed_hinge_if_it_helps(gain, smoothing):
    tried, chosen = run(
        lambda candidate: 0.7 + gain * candidate.smoothing - abs(math.log(candidate.C)) / 100, grows=True
    )
    assert (chosen.smoothing, tried[-1].smoothing, chosen.landmarks) == (smoothing, smoothing, 256)


def test_every_listed_value_is_tried_and_no_other():
    tried, chosen = run(lambda candidate: candidate.p / 10 - candidate.C / 100, C=[3, 1], p=[2, 4])
    assert [(candidate.C, candidate.p) for candidate in tried] == [(1, 2), (3, 2), (1, 4), (3, 4)]
    assert (chosen.C, chosen.p) == (1, 4)


def test_quality_is_auroc_or_its_mean_with_average_precision():
    random = np.random.default_rng(0)
    y = random.random(200) < 0.2
    scores = (y + random.normal(size=200)).round(1)
    sides, auroc = (np.sort(scores[y]), np.sort(scores[~y])), roc_auc_score(y, scores)
    assert ranking_quality(*sides, "auroc") == pytest.approx(auroc)
    assert ranking_quality(*sides, "f1") == pytest.approx((auroc + average_precision_score(y, scores)) / 2)
