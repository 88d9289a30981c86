"""Odd but honest jobs."""

import math

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from measurefit import SMLMClassifier
from measurefit.learn.executor import Monitor
from measurefit.problems import InputError
from tests.problems import codes


def numbers(rows, width=2):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(rows, width))).add_prefix("c")


@pytest.mark.parametrize("params", [{}, {"smoothing": 0, "basis": "linear"}])
def test_the_classes_of_one_vs_rest_share_max_columns(shop, params):
    frame = numbers(400, 8)
    frame["y"] = (frame.iloc[:, :4] * [3, 3, 1, 1]).to_numpy().argmax(axis=1)
    summary = shop.train(frame, "y", measure="auroc", params={"max_columns": 2, **params}).summary
    assert summary.columns_used == ["c0", "c1"]


def test_shared_columns_are_chosen_without_the_rows_that_measure_them(shop):
    frame = numbers(90, 400).assign(y=np.arange(90) % 3)
    summary = shop.train(frame, "y", params={"max_columns": 10, "C": 10, "basis": "linear"}).summary
    assert len(summary.columns_used) == 10
    assert summary.metrics["auroc"].low < 0.5


@pytest.mark.parametrize(
    ("factor", "offset", "params", "cause"),
    [
        (1e300, 0, {"scale": False}, "too large"),
        (1e-300, 0, {"scale": False}, "too small"),
        (1e-320, 0, {}, "too small"),
        (1, 1.7e9, {"scale": False}, "too far from zero"),
        (1, 1.7e9, {"fit_intercept": False}, "too far from zero"),
    ],
)
def test_a_column_that_training_would_round_away_is_refused_by_name(shop, factor, offset, params, cause):
    frame = numbers(60)
    with pytest.raises(InputError, match=f"'c0'.*{cause}"):
        shop.train(frame.assign(y=frame.c0 > 0, c0=frame.c0 * factor + offset), "y", params=params)


@pytest.mark.parametrize("factor", [1e300, 1e-300])
def test_units_do_not_change_an_estimator(factor):
    X = numbers(300).to_numpy()
    y = X[:, 0] + X[:, 1] + X[:, 0] * X[:, 1] > 0
    model = SMLMClassifier().fit(X * factor, y)
    assert all(0 < abs(term.weight) < math.inf for term in model.summary_.terms)
    expected = SMLMClassifier(basis="additive", ridge=1, prune=0.002).fit(X, y).predict(X)
    assert np.mean(model.predict(X * factor) == expected) > 0.97


def test_landmarks_stand_in_for_kernels_that_there_is_no_time_to_build(shop):
    frame = numbers(400)
    y = frame.c0**2 + frame.c1**2 > 1.5
    model = shop.train(frame.assign(y=y), "y", algorithm="lp_mkl", monitor=Monitor(deadline=0))
    assert (model.summary.solver.name, model.summary.params["landmarks"]) == ("landmarks", 64)
    assert "time_limit" in codes(model)
    assert roc_auc_score(y, model.predict(frame).scores.ravel()) > 0.95
