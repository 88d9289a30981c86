import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from measurefit.evaluation.operating_points import at_operating_point
from measurefit.model.summary import Goal
from measurefit.problems import InputError
from measurefit.training.request import TrainingRequest, Validation
from measurefit.training.validation.planning import Population, make_plan
from tests.problems import churn, codes


def population(rows=600, sources=(), **fields):
    labels = (np.random.default_rng(0).random(rows) < 0.1).astype(np.int16)
    roles = np.zeros(rows, np.int8)
    for index, role in enumerate(sources):
        roles[100 * index : 100 * index + 100] = role
    return Population(labels, ["'no'", "'yes'"], roles, **fields)


PLANS = [
    ({}, ()),
    ({"folds": 2}, ()),
    ({"folds": 10}, ()),
    ({"fraction": 0.3}, ()),
    ({"method": "holdout"}, (1,)),
    ({"method": "holdout"}, (2,)),
    ({"method": "holdout"}, (1, 2)),
]


@pytest.mark.parametrize(("validation", "sources"), PLANS)
@pytest.mark.parametrize("timed", [False, True])
def test_no_test_row_trains_or_tunes_the_model_that_it_tests(validation, sources, timed):
    rows = population(sources=sources, times=np.arange(600.0) if timed else None)
    design = make_plan(Validation(**validation), rows, 0).design
    assert design.outer_folds
    for fold in design.outer_folds:
        seen = {*fold.train, *(part for split in fold.tuning for part in (*split.train, *split.held))}
        assert not seen & set(fold.test)
        assert all(not set(split.train) & set(split.held) for split in fold.tuning)


def test_folds_are_stratified_and_test_every_row_once():
    rows = population()
    plan = make_plan(Validation(folds=10), rows, 0)
    assert sorted(part for fold in plan.design.outer_folds for part in fold.test) == list(range(10))
    assert np.ptp(np.bincount(plan.parts[rows.labels == 1])) <= 1
    assert np.ptp(np.bincount(plan.parts)) <= 2


@pytest.mark.parametrize("validation", [{"folds": 4}, {"fraction": 0.25}])
def test_a_group_stays_in_one_part(validation):
    groups = np.random.default_rng(1).integers(0, 40, 600)
    plan = make_plan(Validation(**validation), population(groups=groups), 0)
    assert pd.Series(plan.parts).groupby(groups).nunique().max() == 1


@pytest.mark.parametrize("validation", [{"folds": 3}, {}])
def test_time_order_tests_on_later_rows_only(validation):
    times = np.random.default_rng(1).integers(0, 50, 600).astype(float)
    plan = make_plan(Validation(**validation), population(times=times), 0)
    for fold in plan.design.outer_folds:
        assert times[np.isin(plan.parts, fold.train)].max() < times[np.isin(plan.parts, fold.test)].min()
    assert set(plan.design.train) == set(plan.parts)


def test_random_labels_score_at_chance_and_the_interval_covers_it(shop):
    trials = []
    for seed in range(16):
        random = np.random.default_rng(seed)
        frame = (
            pd.DataFrame(random.normal(size=(150, 400)).round(3)).add_prefix("c").assign(y=random.integers(0, 2, 150))
        )
        model = shop.train(frame, "y", measure="auroc", params={"basis": "linear"})
        trials.append(auroc := model.summary.metrics["auroc"])
        assert ("no_signal" in codes(model)) == (auroc.low <= 0.5)
    assert np.mean([trial.value for trial in trials]) == pytest.approx(0.5, abs=0.025)
    assert sum(trial.low <= 0.5 <= trial.high for trial in trials) >= 14


@pytest.mark.parametrize("algorithm", ["smlm", "lp_mkl"])
def test_flipping_the_test_labels_changes_no_choice(shop, algorithm):
    test = churn(200, seed=1)
    flipped = test.assign(churned=test.churned.map({"yes": "no", "no": "yes"}))
    one, other = (shop.train(churn(), held=(None, each), algorithm=algorithm) for each in (test, flipped))
    assert one.predict(test).records() == other.predict(test).records()
    assert one.summary.metrics["auroc"].value == pytest.approx(1 - other.summary.metrics["auroc"].value)


@pytest.mark.parametrize("validation_set", [None, churn(200, seed=2)])
def test_metrics_on_a_given_test_set_are_those_of_the_served_model(shop, validation_set):
    test = churn(300, seed=1)
    model = shop.train(churn(), held=(validation_set, test))
    answer, truth = pd.DataFrame(model.predict(test).columns()), test.churned == "yes"
    assert model.summary.metrics["f1"].value == pytest.approx(f1_score(truth, answer.label == "yes"), abs=1e-3)
    assert model.summary.metrics["auroc"].value == pytest.approx(roc_auc_score(truth, answer.score), abs=1e-3)
    assert (model.summary.rows, model.summary.validation.rows) == (600, 300)


def noise(rows, columns, seed=0):
    random = np.random.default_rng(seed)
    return (
        pd.DataFrame(random.normal(size=(rows, columns)).round(3)).add_prefix("c").assign(y=random.integers(0, 2, rows))
    )


@pytest.mark.parametrize("algorithm", ["smlm", "lp_mkl"])
def test_repeating_every_row_does_not_raise_the_metrics(shop, algorithm):
    twice = pd.concat([noise(150, 40)] * 2).assign(row_no=range(300))
    assert shop.train(twice, "y", algorithm=algorithm).summary.metrics["auroc"].value < 0.62


def test_rows_that_merely_coincide_are_learned_from(shop):
    kinds = np.random.default_rng(0).integers(0, 150, 1500)
    frame = pd.DataFrame({"shop": [f"s{kind}" for kind in kinds], "y": kinds % 3 == 0})
    assert shop.train(frame, "y").summary.metrics["auroc"].value > 0.97


def test_a_group_column_stops_a_model_from_scoring_on_people_it_has_seen(shop):
    def visits(seed):
        people = noise(60, 30, seed)
        rows = people.loc[people.index.repeat(8)].reset_index(names="person")
        rows.iloc[:, 1:-1] += np.random.default_rng(1).normal(0, 0.05, (480, 30))
        return rows

    fields = {"target": "y", "params": {"basis": "linear"}}
    assert shop.train(visits(0), ignore=["person"], **fields).summary.metrics["auroc"].value > 0.85
    grouped = [shop.train(visits(seed), validation={"group_column": "person"}, **fields).summary for seed in range(40)]
    trials = [summary.metrics["auroc"] for summary in grouped]
    assert np.mean([trial.value for trial in trials]) == pytest.approx(0.5, abs=0.05)
    assert sum(trial.low <= 0.5 <= trial.high for trial in trials) >= 35
    assert all("person" not in summary.columns_used for summary in grouped)


@pytest.mark.parametrize("validation", [{"time_column": "day"}, {"ordered": True}])
def test_time_order_shows_a_pattern_that_has_reversed(shop, validation):
    frame = noise(500, 2).assign(day=pd.date_range("2020-01-01", periods=500))
    frame["y"] = (frame.c0 > 0) ^ (frame.index >= 400)
    assert shop.train(frame, "y", validation=validation, ignore=["day"]).summary.metrics["auroc"].value < 0.1


def drifting(rows):
    """The base rate climbs with a column that was nearly flat at first, so early and late models differ in scale."""
    random, time = np.random.default_rng(0), np.linspace(0, 1, rows)
    rate, risk = 5 * np.maximum(time - 0.6, 0) / 0.4 + random.normal(0, 0.05, rows), random.normal(size=rows)
    chance = 1 / (1 + np.exp(3 - 1.5 * risk - 0.5 * rate - 2 * (time < 0.6) * rate))
    return pd.DataFrame({"rate": rate.round(3), "risk": risk.round(3), "y": random.random(rows) < chance})


@pytest.mark.parametrize("validation", [{}, {"folds": 3}, {"method": "none"}])
def test_under_drift_the_served_model_is_right_for_the_latest_rows(shop, validation):
    frame = drifting(6000)
    fields = {
        "measure": "precision_at_k",
        "measure_params": {"share": 0.1},
        "validation": validation | {"ordered": True},
    }
    model, latest = shop.train(frame, "y", **fields), frame[-1500 if "method" in validation else -1200 :]
    answer = model.predict(latest)
    assert answer.codes.mean() == pytest.approx(0.1, abs=0.01)
    assert answer.probabilities.mean() == pytest.approx(latest.y.mean(), abs=0.03)
    if "method" not in validation:
        assert at_operating_point(model, Goal(alert_rate=0.05)).predict(latest).codes.mean() == pytest.approx(
            0.05, abs=0.005
        )
        flagged = at_operating_point(model, Goal(min_recall=0.8)).predict(latest).codes == 1
        assert 0.78 < flagged[latest.y].mean() < 0.95  # the served model has also learned from these rows


def test_a_jump_in_the_base_rate_does_not_empty_the_model(shop):
    random, time = np.random.default_rng(0), np.linspace(0, 1, 5000)
    frame = pd.DataFrame({"risk": random.normal(size=5000), "season": time + random.normal(0, 0.01, 5000)}).round(3)
    frame["y"] = random.logistic(frame.risk + np.where(time < 0.8, -2 - 4 * time, 0.5)) > 0
    fields = {"measure": "precision_at_k", "measure_params": {"share": 0.1}, "validation": {"ordered": True}}
    assert "risk" in shop.train(frame, "y", **fields).summary.columns_used


def test_a_rare_class_gets_fewer_folds_or_is_refused_with_the_counts(shop):
    frame = noise(40, 2)
    model = shop.train(frame.assign(y=frame.index < 4), "y", validation={"folds": 5})
    assert len(model.summary.validation.folds) == 4
    assert "fewer_folds" in codes(model)
    with pytest.raises(InputError, match="2 of True, 38 of False"):
        shop.train(frame.assign(y=frame.index < 2), "y", validation={"folds": 5})


def test_without_validation_there_are_no_metrics(shop):
    summary = shop.train(churn(), validation={"method": "none"}).summary
    assert (summary.metrics, summary.validation.folds) == ({}, [])
    assert {"tenure", "plan"} <= set(summary.columns_used)


@pytest.mark.parametrize("validation", [{}, {"folds": 3}])
def test_periods_follow_the_time_column_and_not_the_order_of_the_rows(shop, validation):
    frame = noise(2000, 2).assign(day=range(2000))
    frame["y"] = (frame.c0 > 0) ^ (frame.day >= 1920)
    summary = shop.train(
        frame.sample(frac=1, random_state=0), "y", validation=validation | {"time_column": "day"}
    ).summary
    *earlier, latest = (period["accuracy"] for period in summary.validation.periods)
    assert min(earlier) > 0.9
    assert latest == pytest.approx(1 - 80 / (summary.validation.rows / 5), abs=0.06)
    assert "no_signal" not in codes(shop.train(frame, "y", validation={"ordered": True}))


def test_a_table_whose_rate_climbs_is_suspected_of_time_order_but_a_sorted_or_shuffled_one_is_not(shop):
    frame = drifting(3000).drop(columns="risk")
    assert "row_order" in codes(shop.train(frame, "y"))
    assert "row_order" not in codes(shop.train(frame, "y", validation={"ordered": True}))
    thinning = churn(3000)[lambda rows: (rows.churned == "no") | (rows.index % 30 < rows.index / 100)]
    assert "row_order" not in codes(shop.train(thinning))  # the rate climbs, but no column tells of it
    for rows in (frame.sample(frac=1, random_state=0), frame.sort_values("y")):
        assert "row_order" not in codes(shop.train(rows, "y"))


@pytest.mark.parametrize(
    ("field", "home"), [("time_column", "validation"), ("max_columns", "params"), ("k", "measure_params")]
)
def test_a_field_at_the_wrong_level_is_told_where_it_belongs(field, home):
    with pytest.raises(ValueError, match=f"belongs in {home}:"):
        TrainingRequest.model_validate({"target": "y", field: 1})


def test_columns_that_matter_are_stable_and_those_picked_from_noise_are_not(shop):
    frame = noise(80, 300)
    frame["y"] = frame.c0 + frame.c1 > 0
    summary = shop.train(frame, "y", params={"max_columns": 8, "C": 30, "basis": "linear"}).summary
    shares = dict(summary.stability)
    assert list(shares) == summary.columns_used
    assert (shares.pop("c0"), shares.pop("c1")) == (1, 1)
    assert np.mean(list(shares.values())) < 0.7
