import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from measurefit.evaluation.operating_points import at_operating_point
from measurefit.metrics.held_out import HeldOut
from measurefit.model.summary import Goal
from measurefit.report.charts import Axis
from measurefit.report.effects import effects_of
from measurefit.report.page import render_report
from measurefit.report.quality import quality_of
from measurefit.report.wording import figure, percent
from tests.problems import Workshop, churn

QUICK = {"C": 1, "basis": "additive"}
HELD_OUT = {"headline", "comparison", "curves", "confusion", "metrics"}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Workshop(tmp_path_factory.mktemp("report"))


@pytest.fixture(scope="module")
def model(shop):
    return shop.train(churn(1500))


def parts_of(model):
    page = render_report(model, "a model").text
    assert not re.search(r"\b(nan|inf|None)\b", page)
    return set(re.findall(r' id="(\w+)"', page)) - {"warnings"}


def test_each_kind_of_model_gets_the_parts_that_it_has(model, shop):
    always = {"effects", "convergence"}
    assert parts_of(model) == HELD_OUT | always | {"folds", "terms", "path"}
    assert parts_of(at_operating_point(model, Goal(threshold=0.999999))) == parts_of(model)
    kernel = shop.train(churn(300), algorithm="lp_mkl", params={"C": 1}, validation={"fraction": 0.3})
    assert parts_of(kernel) == HELD_OUT | always | {"kernels"}
    several = shop.train(churn(), "plan", params=QUICK, measure="cost", measure_params={"miss_cost": 3})
    assert parts_of(several) == HELD_OUT | always | {"folds", "classes", "terms"}
    assert parts_of(shop.train(churn(), params=QUICK, validation={"method": "none"})) == always | {"terms"}
    assert "reads no column" in render_report(shop.train(churn(), params={"C": 1e-9}), "empty").text


def test_the_curves_and_the_matrix_are_those_of_the_held_out_rows(model):
    held, quality = model.held_out, quality_of(model.summary, model.held_out, [0])
    positive, flagged, roc = held.labels == 1, held.flagged[0], quality.roc.lines[-1]
    assert quality.confusion.labels == ["yes", "no"]
    assert quality.confusion.counts == metrics.confusion_matrix(positive, flagged, labels=[True, False]).tolist()
    assert metrics.auc(roc.xs, roc.ys) == pytest.approx(metrics.roc_auc_score(positive, held.logits[0]), abs=1e-3)
    point = (metrics.recall_score(positive, flagged), metrics.precision_score(positive, flagged))
    assert quality.precision_recall.marks[0][:2] == pytest.approx(point)


def test_a_class_too_small_to_measure_has_no_curve(shop):
    frame = pd.DataFrame({"x": np.arange(300) % 50, "y": ["tiny", "tiny", *["a", "b"] * 149]})
    trained = shop.train(frame, "y", params=QUICK)
    roc = quality_of(trained.summary, trained.held_out, [0, 1, 2]).roc
    assert [line.style for line in roc.lines] == ["guide", "series-0", "series-1"]


def test_calibration_shows_probabilities_that_are_twice_too_high(model):
    random = np.random.default_rng(0)
    stated = random.beta(1, 8, 200_000)
    labels, logits = (random.random(len(stated)) < stated / 2) * 1, np.log(stated / (1 - stated))[None]
    held = HeldOut(labels, np.array([0, len(stated)]), logits, logits > 0, np.array([1]))
    line = quality_of(model.summary, held, [0]).calibration.lines[-1]
    assert line.ys == pytest.approx(line.xs / 2, abs=0.01)


def test_an_effect_is_the_change_in_the_odds_that_predictions_give(model):
    def log_odds(**cells):
        chance = model.predict([model.typical | cells])[0]["probability"]
        return np.log(chance / (1 - chance))

    effects = effects_of(model, [0]).shown
    assert {effect.column for effect in effects[:3]} == {"tenure", "charge", "plan"}
    for effect in effects:
        expected = [log_odds(**{effect.column: value}) - log_odds() for value in np.array(effect.values).tolist()]
        assert effect.log_odds[0] == pytest.approx(expected, abs=1e-6)


def test_a_flag_that_is_seldom_set_has_a_curve(shop):
    frame = churn(3000).assign(complained=lambda rows: (rows.churned == "yes") * (rows.index < 60) * 1)
    flagged = shop.train(frame, params={"C": 100, "basis": "linear"})
    [effect] = (each for each in effects_of(flagged, [0]).shown if each.column == "complained")
    assert frame.complained.mean() < 0.01
    assert effect.values.tolist() == [0, 1]
    assert effect.log_odds[0, 1] > 1


def test_a_date_has_a_curve_for_the_part_that_matters(shop):
    days = pd.Series(pd.date_range("2021-01-01", periods=700))
    dated = shop.train(pd.DataFrame({"when": days, "y": days.dt.day_of_week >= 5}), "y", params=QUICK)
    effect = effects_of(dated, [0]).shown[0]
    assert "weekday" in effect.title
    assert effect.log_odds[0, 5:].min() > effect.log_odds[0, :5].max()


def test_the_page_stays_small_for_a_thousand_classes(shop):
    few, random = shop.train(churn(), "plan", params=QUICK), np.random.default_rng(0)
    labels, logits = random.integers(0, 1000, 5000), random.normal(size=(1000, 5000)).astype(np.float32)
    flagged = logits.argmax(axis=0) == np.arange(1000)[:, None]
    names = [f"class {number}" for number in range(1000)]
    summary = few.summary.model_copy(
        update={"classes": names, "per_class": dict.fromkeys(names, few.summary.per_class["basic"])}
    )
    held = HeldOut(labels, np.array([0, 5000]), logits, flagged, np.arange(1000))
    many = replace(few, summary=summary, heads=few.heads[:1] * 1000, held_out=held)
    assert len(render_report(many, "many").text) < 120_000
    assert np.sum(quality_of(summary, held, [0]).confusion.counts) == 5000


def test_a_wide_model_shows_its_strongest_column(shop):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(80, 1200)).round(3)).add_prefix("gene")
    frame["y"] = random.random(80) < 0.5
    frame["gene1100"] += 4 * frame.y
    options = {"params": {"C": 1, "kernels": [{"type": "linear"}]}, "validation": {"method": "none"}}
    wide = shop.train(frame, "y", algorithm="lp_mkl", **options)
    assert len(wide.columns) == 1200
    assert effects_of(wide, [0]).shown[0].column == "gene1100"
    assert len(render_report(wide, "wide").text) < 120_000


@pytest.mark.parametrize(
    ("low", "high"), [(0, 0), (5, 5), (1e15, 1e15 + 1), (-1e308, 1e308), (1e6, 1e6 + 1), (0, 1e-300)]
)
def test_any_range_gets_a_few_different_ticks(low, high):
    axis = Axis.over("", low, high)
    assert 1 <= len(set(axis.ticks.values())) == len(axis.ticks) <= 7
    assert 0 <= axis.place(low) <= axis.place(high) <= 1


@pytest.mark.parametrize(
    ("value", "as_figure", "as_percent"),
    [(0.5, "0.500", "50%"), (0.9984, "0.9984", "99.8%"), (0.99983, "0.99983", "99.98%"), (1.0, "1.000", "100%")],
)
def test_a_figure_just_short_of_perfect_is_not_shown_as_perfect(value, as_figure, as_percent):
    assert (figure(value), percent(value)) == (as_figure, as_percent)
