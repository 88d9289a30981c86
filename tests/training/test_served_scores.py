"""A model's figures are those that it will have in use."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, precision_score, recall_score, roc_auc_score

from measurefit.evaluation.operating_points import at_operating_point
from measurefit.model.summary import Goal
from tests.problems import churn, codes

ALGORITHMS = ["smlm", "lp_mkl"]


def rare_events(rows, seed, columns=10, offset=-3.6):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns)).round(3)
    logits = offset + x[:, 0] + 0.8 * np.maximum(x[:, 1], 0) - 0.6 * x[:, 2] + 0.5 * x[:, 3] * x[:, 4]
    return pd.DataFrame(x).add_prefix("x").assign(y=(random.logistic(logits) > 0).astype(int))


def noise(seed, kind="numbers"):
    """600 rows, of which 30 are positive."""
    random = np.random.default_rng(seed)
    cells = {
        "numbers": lambda: random.normal(size=(600, 10)).round(3),
        "one number": lambda: random.normal(size=(600, 1)).round(3),
        "few levels": lambda: random.choice(list("abc"), (600, 5)),
    }[kind]()
    return pd.DataFrame(cells).add_prefix("c").assign(y=(np.arange(600) < 30).astype(int))


def oversampled(frame, seed, *, at_random=False):
    positives = frame[frame.y == 1]
    more = positives.sample(540, replace=True, random_state=seed) if at_random else pd.concat([positives] * 18)
    return pd.concat([frame, more]).sample(frac=1, random_state=seed)


@pytest.mark.parametrize(
    ("kind", "at_random", "algorithm"),
    [
        ("numbers", False, "smlm"),
        ("numbers", True, "lp_mkl"),
        ("one number", False, "lp_mkl"),
        ("few levels", True, "lp_mkl"),
    ],
)
def test_oversampled_noise_scores_at_chance_with_the_interval_of_its_different_rows(shop, kind, at_random, algorithm):
    tables = [oversampled(noise(seed, kind), seed, at_random=at_random) for seed in range(5)]
    found = [shop.train(table, "y", algorithm=algorithm).summary.metrics["auroc"] for table in tables]
    assert np.mean([each.value for each in found]) == pytest.approx(0.5, abs=0.08)
    # By Hanley and McNeil, 30 positives give ±0.11, and 570 would give ±0.03.
    assert np.median([each.high - each.low for each in found]) > 0.15


def test_duplicates_under_other_group_ids_stay_together_too(shop):
    frame = oversampled(noise(0), 0).assign(person=np.arange(1140))
    model = shop.train(frame, "y", algorithm="lp_mkl", validation={"group_column": "person"})
    assert model.summary.metrics["auroc"].value < 0.7


def test_test_rows_that_copy_training_rows_are_left_out(shop):
    train, fresh = noise(0), noise(1)
    model = shop.train(train, "y", algorithm="lp_mkl", held=(None, pd.concat([train[:200], fresh])))
    assert model.summary.validation.rows == 600
    assert model.summary.metrics["auroc"].value == pytest.approx(roc_auc_score(fresh.y, model.predict(fresh).scores[0]))
    assert "repeated_rows" in codes(model)


def test_a_row_that_floods_the_table_is_learned_from(shop):
    frame = rare_events(1500, 0)
    flood = frame[:1].assign(x0=4.0, x1=4.0, x9=9.0, y=0)
    table, fresh = (pd.concat([rows, *[flood] * (2 * len(rows) // 3)]) for rows in (frame, rare_events(9000, 1)))
    model = shop.train(table, "y")
    claimed = model.summary.metrics["accuracy"]
    assert claimed.low <= np.mean(model.predict(fresh).codes == fresh.y) <= claimed.high < claimed.low + 0.1


def test_a_town_and_its_region_do_not_make_duplicates(shop):
    random = np.random.default_rng(0)
    town = random.integers(0, 60, 1500)
    risk = random.choice([0.05, 0.6], 60)[town]
    frame = pd.DataFrame({"town": [f"t{at}" for at in town], "office": [f"o{at}" for at in town]})
    frame["y"] = random.random(1500) < risk
    found = shop.train(frame, "y").summary.metrics["auroc"].value
    assert found == pytest.approx(roc_auc_score(frame.y, risk), abs=0.04)


def moving_fraud(months, seed=0):
    """Each month, other terminals are compromised."""
    random, rows = np.random.default_rng(seed), 800 * months
    time = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.sort(random.random(rows)) * 30 * months, "D").round("s")
    terminal, amount = random.integers(0, 60, rows), random.normal(size=rows).round(2)
    compromised = terminal // 3 == np.arange(rows) // 800
    fraud = random.logistic(-4 + amount + 5 * compromised) > 0
    return pd.DataFrame({"time": time, "terminal": [f"t{at}" for at in terminal], "amount": amount, "y": fraud})


@pytest.mark.parametrize(
    "arrange",
    [
        lambda log: log,
        lambda log: log[::-1],
        lambda log: log.iloc[np.argsort(np.arange(len(log)) + np.random.default_rng(0).normal(0, 5, len(log)))],
        lambda log: log.assign(time=log.time.where(np.arange(len(log)) % 100 > 0)),
    ],
    ids=["oldest first", "newest first", "late rows", "missing times"],
)
def test_a_log_is_validated_in_time_order_unasked(shop, arrange):
    log = moving_fraud(6)
    model, next_month = shop.train(arrange(log[:4000]), "y"), log[4000:]
    assert (model.summary.validation.time_column, "time_order" in codes(model)) == ("time", True)
    claimed = model.summary.metrics["auroc"]
    assert claimed.low <= roc_auc_score(next_month.y, model.predict(next_month).scores[0]) <= claimed.high


def test_a_log_is_shuffled_on_request_and_a_shuffled_table_is_no_log(shop):
    log = moving_fraud(3)
    for model in (
        shop.train(log, "y", validation={"method": "cv"}),
        shop.train(log.sample(frac=1, random_state=0), "y"),
    ):
        assert (model.summary.validation.time_column, model.summary.validation.rows) == (None, 2400)


def test_a_sorted_date_that_parts_the_classes_is_shuffled_with_a_warning(shop):
    frame = churn().sort_values("churned").assign(day=pd.date_range("2024-01-01", periods=600))
    assert "row_order" in codes(shop.train(frame))


def test_intervals_hold_the_served_models_figures_at_its_own_threshold(shop):
    fresh, held = rare_events(50_000, 1000), []
    for seed in range(30):
        model = shop.train(rare_events(2500, seed), "y")
        answer, claimed = model.predict(fresh), model.summary.metrics
        hits = fresh.y[answer.codes == 1].sum()
        truth = {
            "precision": hits / answer.codes.sum(),
            "recall": hits / fresh.y.sum(),
            "f1": 2 * hits / (answer.codes.sum() + fresh.y.sum()),
            "accuracy": np.mean(answer.codes == fresh.y),
            "auroc": roc_auc_score(fresh.y, answer.scores[0]),
        }
        held.append([claimed[name].low <= value <= claimed[name].high for name, value in truth.items()])
    assert np.mean(held, axis=0).min() >= 0.85
    assert np.mean(held) >= 0.9


@pytest.mark.parametrize(("algorithm", "columns"), [("smlm", 10), ("lp_mkl", 10), ("lp_mkl", 80)])
def test_a_budget_is_met_on_new_rows_by_either_route(shop, algorithm, columns):
    flagged = []
    job = {"algorithm": algorithm, "measure": "recall_at_k", "measure_params": {"share": 0.1}}
    for seed in range(12):
        model = shop.train(rare_events(1200, seed, columns, -2.5), "y", **job)
        chances = model.predict(rare_events(3000, 100 + seed, columns)).probabilities[0]
        thresholds = (each.summary.threshold for each in (model, at_operating_point(model, Goal(alert_rate=0.1))))
        flagged.append([np.mean(chances >= threshold) for threshold in thresholds])
    assert np.mean(flagged, axis=0) == pytest.approx(0.1, rel=0.1)


@pytest.mark.parametrize("validation", [{}, {"folds": 3}])
def test_in_time_order_an_operating_point_is_measured_at_thresholds_of_earlier_rows(shop, validation):
    model = shop.train(rare_events(4000, 0, offset=-2), "y", validation=validation | {"ordered": True})
    held = model.held_out
    later = held.periods >= 3
    spoiled = replace(model, held_out=replace(held, labels=np.where(later, 1 - held.labels, held.labels)))
    one, other = (at_operating_point(each, Goal(min_recall=0.8)) for each in (model, spoiled))
    np.testing.assert_array_equal(*(each.held_out.flagged[0, held.periods <= 3] for each in (one, other)))
    assert one.summary.metrics["recall"].value == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_class_too_small_to_measure_is_left_out_of_the_average(shop, algorithm):
    random, labels = np.random.default_rng(0), np.repeat(["a", "b", "c"], [150, 150, 2])
    frame = pd.DataFrame({"x": random.normal(10 * (labels == "a"), 1), "noise": random.normal(size=302), "y": labels})
    frame.loc[labels == "c", "x"] = [0.0, 10.0]
    summary = shop.train(frame.round(3), "y", algorithm=algorithm).summary
    assert summary.per_class["c"].metrics == {}
    assert summary.metrics["auroc"].value > 0.98
    assert summary.metrics["accuracy"].value <= 300 / 302


def three_classes(rows, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 4)).round(3)
    logits = np.column_stack([np.zeros(rows), -2.5 + 1.2 * x[:, 0], -3.5 + 1.2 * x[:, 1]])
    return pd.DataFrame(x).add_prefix("x").assign(y=(logits + random.gumbel(size=(rows, 3))).argmax(axis=1))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_among_several_classes_the_label_is_tuned_for_the_measure(shop, algorithm):
    table, fresh = three_classes(1900, 0), three_classes(10_000, 1)
    scores = {"f1": f1_score, "balanced_accuracy": recall_score}
    for measure, score in scores.items():
        model = shop.train(table, "y", algorithm=algorithm, measure=measure)
        answer = model.predict(fresh)
        tuned, likeliest = (score(fresh.y, y, average="macro") for y in (answer.codes, answer.probabilities.argmax(0)))
        assert tuned > likeliest + 0.04
        assert model.summary.metrics["f1"].value == pytest.approx(
            f1_score(fresh.y, answer.codes, average="macro"), abs=0.05
        )
    answer = shop.train(table, "y", algorithm=algorithm, measure="accuracy").predict(fresh)
    np.testing.assert_array_equal(answer.codes, answer.probabilities.argmax(axis=0))


@pytest.mark.parametrize(("positives", "wrong_row"), [(600, 0), (600, 1999), (12, 0), (12, 1999)])
def test_a_copy_of_the_label_with_one_wrong_row_is_named(shop, positives, wrong_row):
    frame = rare_events(2000, 0).assign(y=(np.arange(2000) < positives).astype(int))
    frame["flag"] = frame.y ^ (frame.index == wrong_row)
    warnings = shop.train(frame, "y").summary.warnings
    assert [each.column for each in warnings if each.code == "leakage"] == ["flag"]


@pytest.mark.parametrize("basis", ["auto", "linear"])
def test_an_auroc_model_with_no_intercept_is_calibrated(shop, basis):
    def shifted(rows, seed):
        return rare_events(rows, seed, offset=-2.5).pipe(lambda f: f.assign(x0=f.x0 + 50, x2=f.x2 - 20))

    model = shop.train(shifted(2000, 0), "y", measure="auroc", params={"fit_intercept": False, "basis": basis})
    fresh = shifted(10_000, 1)
    answer = model.predict(fresh)
    assert answer.probabilities.mean() == pytest.approx(fresh.y.mean(), abs=0.02)
    assert precision_score(fresh.y, answer.codes) == pytest.approx(model.summary.metrics["precision"].value, abs=0.07)
