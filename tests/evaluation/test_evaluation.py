import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from measurefit.evaluation.evaluate import evaluate
from measurefit.evaluation.operating_points import at_operating_point
from measurefit.limits import Limits
from measurefit.model.file import read_model, write_model
from measurefit.model.summary import Goal
from measurefit.problems import InputError
from tests.problems import Workshop, churn

QUICK = {"C": 1, "basis": "additive"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    trained = Workshop(tmp_path_factory.mktemp("evaluation")).train(churn(2000), params=QUICK)
    return read_model(write_model(trained))


def drifted(findings):
    return {each.column for each in findings.drift if each.drifted}


def test_metrics_are_those_of_the_predictions_for_the_labelled_rows(model, shop):
    frame = churn(150_000, seed=1)
    frame.loc[::7, "churned"] = None
    findings = evaluate(model, shop.table(frame), Limits())
    known = frame.dropna(subset="churned")
    truth, scored = known.churned == "yes", model.predict(known).columns()
    flagged = np.array(scored["label"]) == "yes"
    assert findings.rows == len(known)
    assert findings.metrics.keys() == model.summary.metrics.keys()
    assert findings.metrics["auroc"].value == pytest.approx(metrics.roc_auc_score(truth, scored["score"]))
    assert findings.metrics["f1"].value == pytest.approx(metrics.f1_score(truth, flagged))
    assert findings.alert_rate.value == pytest.approx(flagged.mean())
    assert not drifted(findings)


def test_the_difference_from_another_model_is_paired(model, shop):
    rival, frame = shop.train(churn(300), algorithm="lp_mkl", params={"C": 1}), churn(2000, seed=2)
    difference = evaluate(model, shop.table(frame), Limits(), rival).comparison.difference["accuracy"]
    own, other = ((each.predict(frame).columns()["label"] == frame.churned) * 1.0 for each in (model, rival))
    assert difference.value == pytest.approx((own - other).mean())
    assert difference.high - difference.value == pytest.approx(1.96 * (own - other).sem(), rel=0.02)


def test_drift_names_the_columns_that_moved_and_how(model, shop):
    frame = churn(1000, seed=3)
    frame.loc[:399, "plan"] = "student"
    frame.loc[:299, "tenure"] = np.nan
    findings = evaluate(model, shop.table(frame), Limits())
    changes = {each.column: each.largest_change for each in findings.drift}
    assert (
        drifted(findings)
        == {notice.column for notice in findings.warnings if notice.code == "drift"}
        == {"plan", "tenure"}
    )
    assert (changes["plan"].cells, changes["plan"].before, changes["plan"].after) == ("any other value", 0, 0.4)
    assert (changes["tenure"].cells, changes["tenure"].after) == ("missing", 0.3)


def test_a_change_of_units_is_drift_and_a_small_sample_is_not(model, shop):
    cents = churn(200, seed=4).assign(charge=lambda frame: frame.charge * 100)
    assert drifted(evaluate(model, shop.table(cents), Limits())) == {"charge"}
    small = [evaluate(model, shop.table(churn(30, seed)), Limits()) for seed in range(10, 30)]
    assert sum(bool(drifted(findings)) for findings in small) <= 1
    assert min(findings.drift[0].psi for findings in small) > 0.1


def test_vectors_drift_by_their_lengths(shop):
    def table(seed, scale):
        rows = np.random.default_rng(seed).normal(size=(300, 2))
        return "".join(f"{int(a > 0)} 1:{a * scale:.4f} 3:{b * scale:.4f}\n" for a, b in rows)

    sparse = shop.train(table(0, 1), "label", suffix="svm", params={"C": 1})
    assert not drifted(evaluate(sparse, shop.table(table(1, 1), "svm"), Limits()))
    assert drifted(evaluate(sparse, shop.table(table(1, 5), "svm"), Limits())) == {"features"}


def test_one_vs_rest_is_macro_averaged(shop):
    several, frame = shop.train(churn(), "plan", params=QUICK), churn(seed=5)
    findings, labels = evaluate(several, shop.table(frame), Limits()), several.predict(frame).columns()["label"]
    assert findings.metrics["f1"].value == pytest.approx(metrics.f1_score(frame.plan, labels, average="macro"))
    assert findings.metrics["accuracy"].value == pytest.approx(metrics.accuracy_score(frame.plan, labels))
    basic = metrics.recall_score(frame.plan, labels, labels=["basic"], average="macro")
    assert findings.per_class["basic"].metrics["recall"].value == pytest.approx(basic)


def test_a_model_with_no_columns_and_no_validation_is_at_chance(shop):
    empty = shop.train(churn(), params={"C": 1e-9}, validation={"method": "none"})
    findings = evaluate(empty, shop.table(churn(seed=6)), Limits())
    assert (findings.rows, findings.metrics["auroc"].value, findings.drift) == (600, 0.5, [])


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (churn().drop(columns="tenure"), "tenure"),
        (churn().replace({"churned": {"no": "perhaps"}}), "perhaps"),
    ],
)
def test_a_table_that_cannot_measure_the_model_is_refused(model, shop, frame, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(model, shop.table(frame), Limits())


def test_models_of_different_classes_are_not_compared(model, shop):
    with pytest.raises(InputError, match="finds no in 'churned'"):
        evaluate(model, shop.table(churn()), Limits(), shop.train(churn(), positive_label="no", params=QUICK))


def test_a_score_below_the_validated_one_is_a_warning(model, shop):
    same = churn(3000, seed=3)
    for frame, worse in ((same, False), (same.assign(tenure=same.tenure.to_numpy()[::-1]), True)):
        warnings = evaluate(model, shop.table(frame), Limits()).warnings
        assert [notice.code for notice in warnings] == ["worse_than_validated"] * worse


@pytest.mark.parametrize("from_measure", [True, False])
def test_a_threshold_that_leaves_its_budget_says_which_top_k_keeps_it(model, shop, from_measure):
    if from_measure:
        model = shop.train(churn(2000), params=QUICK, measure="precision_at_k", measure_params={"k": 200})
    else:
        model = at_operating_point(model, Goal(alert_rate=0.1))
    usual = churn(1000, seed=4)
    newcomers = usual.assign(tenure=usual.tenure // 4)
    drift, notice = model.predict(newcomers).warnings
    assert (drift.code, drift.column) == ("drift", "tenure")
    assert (notice.code, "top_k=100" in notice.message) == ("off_budget", True)
    assert f"flags {100 * model.predict(newcomers).codes.mean():.3g}% of these" in notice.message
    assert notice in evaluate(model, shop.table(newcomers), Limits()).warnings
    assert model.predict(usual).warnings == model.predict(newcomers[:20]).warnings == []
    assert model.predict(newcomers, top_k=500).warnings == [drift]


def test_every_class_but_one_can_be_the_positive_side(shop):
    def kinds(frame):
        return frame.assign(churned=frame.churned.where(frame.churned == "no", frame.plan))

    model = read_model(write_model(shop.train(kinds(churn(2000)), params=QUICK, negative_label="No")))
    merged, later = shop.train(churn(2000), params=QUICK), churn(500, seed=1)
    assert (model.summary.positive_label, model.summary.negative_label) == ("not no", "no")
    assert model.summary.metrics == merged.summary.metrics
    flagged = merged.predict(later).codes == 1
    assert model.predict(later).columns()["label"] == np.where(flagged, "not no", "no").tolist()
    # A kind that training never saw is positive too.
    findings = evaluate(model, shop.table(kinds(later).replace({"churned": {"max": "new"}})), Limits())
    assert findings.metrics["f1"].value == pytest.approx(metrics.f1_score(later.churned == "yes", flagged))
    assert shop.train(churn(), params=QUICK, negative_label="yes").summary.positive_label == "no"


@pytest.mark.parametrize("labels", ["absent", "blank", "of one class"])
def test_without_two_classes_there_is_drift_and_no_metrics(model, shop, labels):
    frame = churn(seed=7).assign(charge=lambda frame: frame.charge * 100, churned=None if labels == "blank" else "no")
    findings = evaluate(model, shop.table(frame.drop(columns=["churned"] * (labels == "absent"))), Limits(), model)
    assert (findings.metrics, findings.comparison, findings.total_rows, drifted(findings)) == (
        {},
        None,
        600,
        {"charge"},
    )
    assert findings.warnings[0].code == "no_metrics"
    assert findings.alert_rate.value == pytest.approx(model.predict(frame).codes.mean())


def test_rows_that_have_no_label_yet_count_for_drift(model, shop):
    newest = churn(500, seed=8).assign(charge=lambda frame: frame.charge * 100, churned=None)
    findings = evaluate(model, shop.table(pd.concat([churn(500, seed=9), newest])), Limits())
    assert (findings.rows, findings.total_rows, drifted(findings)) == (500, 1000, {"charge"})


@pytest.mark.parametrize(("target", "thinned"), [("churned", "yes"), ("plan", "basic")])
def test_probabilities_that_no_longer_add_up_to_the_rate_are_a_warning(shop, target, thinned):
    model, fresh = shop.train(churn(2000), target, params=QUICK), churn(3000, seed=10)
    rarer = fresh[(fresh[target] != thinned) | (fresh.index % 4 == 0)]
    for frame in (fresh, rarer):
        findings, scored = evaluate(model, shop.table(frame), Limits()), model.predict(frame).columns()
        figures = findings.calibration or findings.per_class[thinned].calibration
        chances = pd.Series(scored.get("probability") or scored[f"probability_{thinned}"])
        assert figures.mean_probability.value == pytest.approx(chances.mean())
        assert figures.mean_probability.high == pytest.approx(chances.mean() + 1.96 * chances.sem(), rel=1e-3)
        assert figures.observed_rate.value == pytest.approx((frame[target] == thinned).mean())
        messages = [notice.message for notice in findings.warnings if notice.code == "miscalibrated"]
        assert [repr(thinned) in message for message in messages] == [True] * (frame is rarer)


def test_intervals_count_groups_as_a_bootstrap_over_groups_does(shop):
    def visits(seed):
        frame, random = churn(300, seed).rename_axis("customer").reset_index(), np.random.default_rng(seed)
        frame = frame.loc[frame.index.repeat(8)].reset_index(drop=True)
        return frame.assign(noise=random.normal(size=len(frame)))

    model, frame = shop.train(visits(0), params=QUICK, validation={"group_column": "customer"}), visits(1)
    positive = (frame.churned == "yes").to_numpy().reshape(-1, 8)
    caught = (model.predict(frame).codes == 1).reshape(-1, 8) & positive
    draws = np.random.default_rng(0).integers(0, 300, (2000, 300))
    low, high = np.quantile(caught[draws].sum(axis=(1, 2)) / positive[draws].sum(axis=(1, 2)), [0.025, 0.975])
    recall = evaluate(model, shop.table(frame), Limits()).metrics["recall"]
    assert recall.high - recall.low == pytest.approx(high - low, rel=0.15)


def test_repeating_every_row_narrows_no_interval(model, shop):
    rival, frame = shop.train(churn(300), params=QUICK), churn(500, seed=11)
    once, often = (evaluate(model, shop.table(pd.concat([frame] * times)), Limits(), rival) for times in (1, 9))
    for pick in (lambda each: each.metrics["f1"], lambda each: each.comparison.difference["auroc"]):
        assert pick(often).high - pick(often).low == pytest.approx(pick(once).high - pick(once).low, rel=0.02)
