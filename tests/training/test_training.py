import io
import json
import time
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss

from measurefit.learn.executor import Cancelled, Monitor
from measurefit.learn.measures import MEASURES
from measurefit.model.file import read_model, write_model
from measurefit.problems import InputError
from tests.problems import churn, codes

NUMBERS = {"fbeta": {"beta": 2}, "cost": {"miss_cost": 5}, "precision_at_k": {"k": 40}, "recall_at_k": {"share": 0.4}}


def interacting(rows, seed=0):
    frame = churn(rows, seed)
    return frame.assign(churned=np.where((frame.tenure < 30) ^ (frame.noise > 0), "yes", "no"))


def by_hand(summary, row):
    """The score from the published terms alone, read as formulas."""
    total = summary.intercept
    for term in summary.terms:
        fills = {term.column: term.fill, term.other_column: term.other_fill}
        if " = " in term.term:
            value = row[term.column] == term.term.split(" = ")[1]
        elif term.term.endswith(" is missing"):
            value = pd.isna(row[term.column])
        else:
            cells = {name: fill if pd.isna(row[name]) else row[name] for name, fill in fills.items() if name}
            value = eval(term.term, {"clip": np.clip}, cells)
        total += term.weight * value
    return total


@pytest.mark.parametrize(
    "fields", [{}, {"measure": "auroc"}, {"params": {"basis": "additive", "fit_intercept": False}}]
)
@pytest.mark.parametrize("table", [churn, interacting])
def test_the_terms_add_up_to_the_score_in_the_columns_own_units(shop, fields, table):
    model, rows = shop.train(table(800), **fields), table(60, seed=1)
    expected = [by_hand(model.summary, row) for row in rows.to_dict("records")]
    np.testing.assert_allclose(model.predict(rows).scores[0], expected, atol=1e-9)


def test_pair_terms_learn_what_no_sum_of_single_columns_can(shop):
    additive, default = (shop.train(interacting(1000), params=params).summary for params in ({"basis": "additive"}, {}))
    assert additive.metrics["auroc"].value < 0.7 < 0.93 < default.metrics["auroc"].value
    assert {"tenure", "noise"} in [{term.column, term.other_column} for term in default.terms]


@pytest.mark.parametrize("algorithm", ["smlm", "lp_mkl"])
@pytest.mark.parametrize("measure", MEASURES)
def test_each_measure_is_reported_and_labels_follow_the_threshold(shop, algorithm, measure):
    model = shop.train(churn(), algorithm=algorithm, measure=measure, measure_params=NUMBERS.get(measure, {}))
    summary, answer = model.summary, pd.DataFrame(model.predict(churn(500, seed=1)).columns())
    assert summary.metrics[measure].low < summary.metrics[measure].value < summary.metrics[measure].high
    assert summary.metrics["auroc"].value > 0.8
    assert ((answer.label == "yes") == (answer.probability >= summary.threshold)).all()
    assert answer.sort_values("score").probability.is_monotonic_increasing


def test_the_measure_moves_the_threshold(shop):
    def flagged(measure, **numbers):
        return shop.train(churn(2000), measure=measure, measure_params=numbers).predict(churn(2000, 1)).codes.mean()

    assert flagged("precision_at_k", k=100) == pytest.approx(0.05, abs=0.015)
    assert flagged("fbeta", beta=0.3) < flagged("f1") < flagged("cost", miss_cost=40)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"measure": "fbeta"}, "needs measure_params.beta"),
        ({"measure": "recall_at_k"}, "needs measure_params.k"),
        ({"measure_params": {"k": 5}}, "measure_params.k has no meaning"),
        ({"measure": "precision_at_k", "measure_params": {"k": 600}}, "flags all of the 600 rows"),
        ({"params": {"solver": "newton", "smoothing": 0}}, "cutting_plane"),
        ({"positive_label": "maybe"}, "'no', 'yes'"),
        ({"ignore": ["tenur"]}, "Did you mean 'tenure'"),
        ({"validation": {"time_column": "plan"}}, "must hold dates or numbers"),
    ],
)
def test_a_request_that_cannot_work_names_its_cause(shop, fields, cause):
    with pytest.raises(InputError, match=cause):
        shop.train(churn(), **fields)


@pytest.mark.parametrize("algorithm", ["smlm", "lp_mkl"])
def test_probabilities_are_calibrated(shop, algorithm):
    rows = churn(20_000, seed=1)
    chances, truth = shop.train(churn(3000), algorithm=algorithm).predict(rows).probabilities[0], rows.churned == "yes"
    by_bin = pd.DataFrame({"said": chances, "was": truth}).groupby(pd.qcut(chances, 8), observed=True).mean()
    assert (by_bin.said - by_bin.was).abs().max() < 0.05
    assert brier_score_loss(truth, chances) < 0.7 * truth.var()


@pytest.mark.parametrize(
    ("classes", "chosen", "positive"),
    [
        (("whole", "cracked"), None, "cracked"),
        (("whole", "cracked"), "Whole", "whole"),
        ((1, 0), None, 1),
        ((2, 4), "4", 4),
    ],
)
def test_the_positive_class_and_the_sign_of_the_score(shop, classes, chosen, positive):
    frame = pd.DataFrame({"x": np.arange(50) // 2 / 7, "y": [classes[0]] * 44 + [classes[1]] * 6})
    for rows in (frame, frame[::-1]):
        model = shop.train(rows, "y", positive_label=chosen)
        scores = model.predict(frame).scores[0]
        assert model.summary.positive_label == positive
        assert scores[frame.y == positive].mean() > scores[frame.y != positive].mean()


@pytest.mark.parametrize("algorithm", ["smlm", "lp_mkl"])
def test_more_classes_get_a_model_each_or_one_against_the_rest(shop, algorithm):
    frame = churn().assign(band=lambda rows: np.digitize(rows.tenure, [20, 50]))
    frame.loc[0, "band"] = 7
    model = shop.train(frame, "band", algorithm=algorithm)
    answer = model.predict(frame[1:].assign(tenure=[5, 35, 65] * 199 + [5, 35]))
    assert np.mean(np.array(answer.columns()["label"]) == np.arange(599) % 3) > 0.97
    assert sum(answer[0]["probabilities"].values()) == pytest.approx(1)
    assert list(model.summary.per_class) == ["0", "1", "2", "7"]
    assert "rare_class" in codes(model)
    middle = shop.train(frame, "band", positive_label=1, algorithm=algorithm)
    assert middle.predict(frame[1:3].assign(tenure=[35, 65])).columns()["label"] == [1, "not 1"]


@pytest.mark.parametrize("measure", ["f1", "auroc"])
def test_threads_and_shards_change_nothing_that_matters(shop, measure):
    rows = churn(200, seed=1)
    one, threaded, sharded = (
        shop.train(churn(3000), measure=measure, **how) for how in ({}, {"threads": 2}, {"shards": 5, "threads": 2})
    )
    np.testing.assert_array_equal(threaded.predict(rows).scores, one.predict(rows).scores)
    np.testing.assert_allclose(sharded.predict(rows).scores, one.predict(rows).scores, atol=1e-3)


@pytest.mark.parametrize("params", [{}, {"basis": ["linear", "additive"], "C": [0.1, 10]}, {"max_columns": 2}])
def test_the_params_that_a_model_reports_give_it_again(shop, params):
    first = shop.train(churn(), params=params).summary
    assert shop.train(churn(), params=first.params).summary.terms == first.terms


@pytest.mark.parametrize("most", [1, 2, 3])
def test_max_columns_keeps_the_columns_that_matter_most(shop, most):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(1500, 30))).add_prefix("c")
    frame["twin"] = frame.c0 + random.normal(0, 0.2, 1500)
    frame["y"] = 3 * frame.c0 + 2 * frame.c1.abs() + 0.8 * frame.c2 + 0.3 * frame.c3 + random.normal(size=1500) > 3
    summary = shop.train(frame, "y", params={"max_columns": most}).summary
    assert summary.columns_used == ["c0", "c1", "c2"][:most]
    assert max(trial.columns for trial in summary.path) == most


class Watcher(Monitor):
    def __init__(self, deadline=np.inf, rounds=np.inf):
        super().__init__(deadline)
        self.fractions, self.rounds, self.most = [], 0, rounds

    def check(self):
        self.rounds += 1
        if self.rounds > self.most:
            raise Cancelled

    def report(self, stage, fraction):
        self.fractions.append(fraction)


def test_progress_only_rises_and_cancel_stops_the_job(shop):
    shop.train(churn(), monitor=(watcher := Watcher()))
    assert watcher.fractions == sorted(watcher.fractions)
    assert len(set(watcher.fractions)) > 6
    with pytest.raises(Cancelled):
        shop.train(churn(), monitor=Watcher(rounds=watcher.rounds // 2), threads=2)


@pytest.mark.parametrize("algorithm", ["smlm", "lp_mkl"])
def test_past_the_time_limit_a_job_ends_with_a_model_and_says_so(shop, algorithm):
    shop.train(churn(), algorithm=algorithm, monitor=(whole := Watcher()))
    model = shop.train(churn(), algorithm=algorithm, monitor=(late := Watcher(deadline=time.time())))
    assert "time_limit" in codes(model)
    assert late.rounds < whole.rounds
    assert np.isfinite(model.predict(churn()).probabilities).all()


def test_a_tolerance_that_is_not_met_is_reported(shop):
    model = shop.train(
        churn(100), params={"solver": "fista", "smoothing": 0, "C": 10, "tol": 1e-9}, validation={"folds": 3}
    )
    assert not model.summary.solver.converged
    assert model.summary.solver.gap > 1e-9
    assert "not_converged" in codes(model)


def rewritten(data, change):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out, "w") as new:
        document = json.loads(old.read("model.json"))
        change(document)
        for name in old.namelist():
            new.writestr(name, json.dumps(document) if name == "model.json" else old.read(name))
    return out.getvalue()


@pytest.mark.parametrize("algorithm", ["smlm", "lp_mkl"])
def test_a_model_file_gives_back_the_same_model(shop, algorithm):
    model = shop.train(churn().assign(who=range(600)), algorithm=algorithm, id_column="who")
    again, rows = read_model(write_model(model)), churn(50, seed=1).assign(who=range(50))
    assert again.summary == model.summary
    assert again.predict(rows).records() == model.predict(rows).records()
    assert again.predict(rows)[7]["id"] == 7


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda document: document.update(version=999), "format version 999"),
        (lambda document: document.update(format="other"), "not a measurefit model"),
        (lambda document: document["model"].update(heads=[]), "damaged"),
        (lambda document: document["model"]["encoder"].update(categories=[]), "damaged"),
        (lambda document: document["model"]["heads"][0].update(cut="high"), "damaged"),
        (lambda document: document["model"]["summary"].update(algorithm="os"), "damaged"),
    ],
)
def test_a_changed_model_file_is_refused(shop, change, cause):
    with pytest.raises(InputError, match=cause):
        read_model(rewritten(write_model(shop.train(churn())), change))


def test_a_flipped_byte_gives_the_same_model_or_is_refused(shop):
    model, rows = shop.train(churn(100)), churn(5)
    data, refused = write_model(model), 0
    for place in np.random.default_rng(0).integers(0, len(data), 60):
        try:
            again = read_model(data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :])
        except InputError:
            refused += 1
        else:
            assert again.predict(rows).records() == model.predict(rows).records()
    assert refused > 40


def test_csv_answers_hold_no_formula(shop):
    frame = churn().assign(churned=lambda rows: rows.churned.map({"yes": "=1+1", "no": "fine"}), who="@me")
    answer = shop.train(frame, id_column="who").predict(frame)
    table = pd.read_csv(io.BytesIO(b"".join(answer.csv())))
    assert (set(table.label), set(table.id)) == ({"'=1+1", "fine"}, {"'@me"})
    np.testing.assert_allclose(table.score, answer.scores[0])


@pytest.mark.parametrize("measure", ["f1", "auroc"])
def test_on_noise_the_search_keeps_few_terms(shop, measure):
    def terms(seed):
        random = np.random.default_rng(seed)
        frame = pd.DataFrame(random.normal(size=(400, 20))).add_prefix("c").assign(y=random.integers(0, 2, 400))
        params = {"basis": "additive", "C": [1e-9, 1e3]}
        return len(shop.train(frame, "y", measure=measure, params=params, validation={"method": "none"}).summary.terms)

    assert [terms(seed) for seed in range(3)] == [0, 0, 0]
