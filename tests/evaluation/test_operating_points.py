import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import f1_score, precision_recall_curve

from measurefit.evaluation.operating_points import at_operating_point
from measurefit.model.file import read_model, write_model
from measurefit.model.summary import Goal
from measurefit.problems import InputError
from tests.problems import Workshop, churn, codes

FRESH = churn(20_000, seed=9)
QUICK = {"C": 1, "basis": "additive"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return Workshop(tmp_path_factory.mktemp("points")).train(churn(3000), params=QUICK)


def moved(model, **goal):
    return read_model(write_model(at_operating_point(model, Goal(**goal))))


def flagged_by(model, frame):
    return np.array(model.predict(frame).columns()["label"]) == "yes"


def nearest_in(refusal):
    return float(re.search(r"The nearest is ([\d.]+)\.$", str(refusal.value))[1])


@pytest.mark.parametrize(("name", "value"), [("min_precision", 0.8), ("min_recall", 0.9), ("alert_rate", 0.1)])
def test_a_goal_is_met_on_fresh_rows_with_the_same_scores(model, name, value):
    point = moved(model, **{name: value})
    flagged, positive = flagged_by(point, FRESH), (FRESH.churned == "yes").to_numpy()
    found = {"min_precision": positive[flagged].mean(), "min_recall": flagged[positive].mean()}.get(
        name, flagged.mean()
    )
    assert found == pytest.approx(value, abs=0.035)
    assert point.summary.metrics["recall"].value == pytest.approx(flagged[positive].mean(), abs=0.05)
    assert point.summary.operating_point.alert_rate.value == pytest.approx(flagged.mean(), abs=0.03)
    assert point.heads[0].threshold == pytest.approx(point.summary.threshold)
    assert np.array_equal(point.predict(FRESH).scores, model.predict(FRESH).scores)


def test_each_fold_is_measured_at_the_cut_that_the_other_folds_chose(model):
    held, point = model.held_out, moved(model, min_recall=0.8)
    logits, positive = held.logits[0].astype(float), held.labels == 1
    folds = np.repeat(np.arange(len(held.fold_edges) - 1), np.diff(held.fold_edges))
    expected = np.zeros(len(logits), bool)
    for fold in np.unique(folds):
        others = logits[folds != fold]
        _, recalls, cuts = precision_recall_curve(positive[folds != fold], others)
        cut = cuts[recalls[:-1] >= 0.8].max()
        expected[folds == fold] = logits[folds == fold] >= (cut + others[others < cut].max()) / 2
    assert np.array_equal(point.held_out.flagged[0], expected)
    assert point.summary.metrics["f1"].value == pytest.approx(f1_score(positive, expected))


def test_a_precision_that_luck_reached_is_not_reported_for_a_single_fold(model):
    random, reported = np.random.default_rng(0), []
    for _ in range(30):
        labels, logits = (random.random(400) < 0.3).astype(np.int16), random.normal(size=(1, 400))
        held = replace(
            model.held_out, labels=labels, logits=logits, flagged=logits > 0, fold_edges=np.array([0, 400]), units=None
        )
        try:
            point = at_operating_point(replace(model, held_out=held, baselines=[]), Goal(min_precision=0.4))
        except InputError:
            continue
        reported.append(point.summary.metrics["precision"].value)
        assert ("goal_missed" in codes(point)) == (reported[-1] < 0.4)
    assert len(reported) > 5
    assert np.mean(reported) < 0.38


def test_a_holdout_of_one_group_is_still_measured(shop):
    validation = {"group_column": "branch", "fraction": 0.1}
    grouped = shop.train(churn(2000).assign(branch=np.arange(2000) // 200), params=QUICK, validation=validation)
    assert len(np.unique(grouped.held_out.units)) == 1
    assert moved(grouped, alert_rate=0.3).summary.operating_point.alert_rate.value == pytest.approx(0.3, abs=0.08)


def test_the_comparison_moves_with_the_threshold(model):
    point = moved(model, threshold=0.8)
    assert point.summary.threshold == 0.8
    trivial, logistic = point.summary.baselines
    rival = model.baselines[1].held_out
    assert trivial.metric == model.summary.baselines[0].metric
    assert logistic.metric.value == pytest.approx(f1_score(rival.labels == 1, expit(rival.logits[0]) >= 0.8))
    for other in (trivial, logistic):
        assert other.difference.value == pytest.approx(point.summary.metrics["f1"].value - other.metric.value)


def test_a_precision_out_of_reach_gives_the_nearest_which_can_be_asked_for(shop):
    frame = churn(1500)
    frame["churned"] = np.where(np.random.default_rng(1).random(1500) < 0.5, "no", frame.churned)
    weak = shop.train(frame, params=QUICK)
    with pytest.raises(InputError, match="cannot be reached") as refusal:
        moved(weak, min_precision=0.99)
    assert moved(weak, min_precision=nearest_in(refusal)).summary.threshold > weak.summary.threshold
    with pytest.raises(InputError):
        moved(weak, min_precision=nearest_in(refusal) + 0.001)


def test_rows_that_look_alike_are_flagged_together_or_not_at_all(shop):
    random = np.random.default_rng(0)
    plan = random.choice(["a", "b", "c"], 3000, p=[0.3, 0.3, 0.4])
    risk = pd.Series(plan).map({"a": 0.7, "b": 0.3, "c": 0.05})
    frame = pd.DataFrame({"plan": plan, "churned": np.where(random.random(3000) < risk, "yes", "no")})
    coarse = shop.train(frame, params={"C": 10})
    with pytest.raises(InputError, match="share the highest score") as refusal:
        moved(coarse, alert_rate=0.22)
    assert nearest_in(refusal) == pytest.approx((plan == "a").mean(), abs=1e-3)
    point = moved(coarse, alert_rate=0.52)
    assert np.array_equal(flagged_by(point, frame), plan == "a")
    assert point.summary.operating_point.alert_rate.value == pytest.approx((plan == "a").mean())


def test_a_model_that_reads_nothing_can_only_flag_all_rows(shop):
    empty = shop.train(churn(), params={"C": 1e-9})
    assert empty.summary.columns_used == []
    assert flagged_by(moved(empty, min_recall=0.5), FRESH[:50]).all()
    with pytest.raises(InputError, match="The nearest is 1"):
        moved(empty, alert_rate=0.5)


def test_without_validation_only_a_threshold_can_be_set(shop):
    blind = shop.train(churn(), params=QUICK, validation={"method": "none"})
    point = moved(blind, threshold=0.9)
    assert point.summary.metrics == {}
    assert np.array_equal(flagged_by(point, FRESH), blind.predict(FRESH).probabilities[0] >= 0.9)
    with pytest.raises(InputError, match="without validation"):
        moved(blind, min_recall=0.9)


def test_several_classes_need_a_positive_one(shop):
    with pytest.raises(InputError, match="positive_label"):
        moved(shop.train(churn(), "plan", params=QUICK), min_recall=0.9)
    frame = churn(900).assign(churned=lambda f: f.churned.where(f.churned == "yes", f.plan))
    options = {"algorithm": "lp_mkl", "params": {"C": 1}, "validation": {"fraction": 0.5}}
    point = moved(shop.train(frame, positive_label="yes", **options), min_recall=0.9)
    assert flagged_by(point, FRESH[:3000])[FRESH.churned[:3000] == "yes"].mean() == pytest.approx(0.9, abs=0.07)
