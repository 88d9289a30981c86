import csv
import io
from itertools import combinations
from math import comb

import numpy as np
import pytest

from measurefit.model.file import read_model, write_model
from tests.shipped import HOSTILE, JOBS, customers


def score(model, row):
    return model.predict([row])[0]["score"]


@pytest.mark.parametrize("job", JOBS)
def test_all_reasons_lead_from_the_typical_rows_score_to_the_rows(trained, job):
    model, rows = trained(job)
    model = read_model(write_model(model))
    typical = model.predict([model.typical])
    for row, code in zip(explained := model.predict(rows, explain=1000), explained.codes, strict=True):
        amounts = [reason["contribution"] for reason in row["reasons"]]
        assert row["typical_score"] == pytest.approx(typical.scores[code if len(model.heads) > 1 else 0, 0])
        assert row["typical_score"] + sum(amounts) == pytest.approx(row["score"], abs=1e-8, rel=1e-10)
        assert amounts == sorted(amounts, key=abs, reverse=True)


@pytest.mark.parametrize("job", ["pairs", "kernels", "kernel_text"])
def test_a_rows_largest_reasons_are_the_same_alone_and_among_thousands(trained, job):
    model, rows = trained(job)
    [alone], among = model.predict(rows[-1:], explain=1000), model.predict(rows * 70, explain=2)[-1]
    assert among["reasons"] == [pytest.approx(reason) for reason in alone["reasons"][:2]]


def test_smlm_reasons_are_shapley_values(trained):
    model, rows = trained("pairs")
    assert any(term.other_column for term in model.summary.terms)
    names, row = model.summary.columns_used, rows[3]
    teams = [frozenset(team) for size in range(len(names) + 1) for team in combinations(names, size)]
    mixed = model.predict([model.typical | {name: row[name] for name in team} for team in teams])
    worth = dict(zip(teams, mixed.scores[0], strict=True))
    for reason in model.predict([row], explain=100)[0]["reasons"]:
        name = reason["column"]
        gains = [
            (worth[team | {name}] - worth[team]) / comb(len(names) - 1, len(team)) for team in teams if name not in team
        ]
        assert reason["contribution"] == pytest.approx(sum(gains) / len(names), abs=1e-9)
        assert reason["value"] == row[name]


@pytest.mark.parametrize("job", ["segments", "kernels"])
@pytest.mark.parametrize("change", [{"tenure": 2}, {"plan": "Café"}, {HOSTILE: None}, {"shop": "s13"}])
def test_the_one_column_that_is_not_typical_gets_the_whole_difference(trained, job, change):
    model, _ = trained(job)
    first, second = model.predict([model.typical | change], explain=2)[0]["reasons"]
    assert {first["column"]: first["value"]} == change
    assert first["contribution"] == pytest.approx(score(model, model.typical | change) - score(model, model.typical))
    assert second["contribution"] == pytest.approx(0, abs=1e-12)


def test_the_typical_row_has_medians_and_commonest_values(trained):
    typical, frame = trained("kernels")[0].typical, customers()[0]
    assert typical["tenure"] == pytest.approx(frame.tenure.median(), abs=0.5)
    assert typical["plan"] == "basic"
    assert typical["joined"].startswith("2021-0")


def test_words_and_indices_are_reasons_of_their_own(trained):
    model, _ = trained("text")
    row = model.typical | {"note": "Refund, please"}
    [reason] = model.predict([row], explain=1)[0]["reasons"]
    assert (reason["column"], reason["value"]) == ("note", "refund")
    assert reason["contribution"] == pytest.approx(score(model, row) - score(model, model.typical))
    model, _ = trained("vectors")
    [reason] = model.predict([{"features": {"3": 2.5}}], explain=1)[0]["reasons"]
    weight = next(term.weight for term in model.summary.terms if term.term == "features[3]")
    assert (reason["index"], reason["value"], reason["contribution"]) == (3, 2.5, pytest.approx(2.5 * weight))


def test_csv_has_three_columns_for_each_reason_and_no_formula(trained):
    model, _ = trained("pairs")
    predictions = model.predict([model.typical | {"plan": "=1+1"}], explain=2)
    [row] = csv.DictReader(io.StringIO(b"".join(predictions.csv()).decode()))
    assert list(row)[3:] == [f"reason_{n}{part}" for n in (1, 2) for part in ("", "_value", "_contribution")]
    assert (row["reason_1"], row["reason_1_value"]) == ("plan", "'=1+1")
    assert np.isclose(float(row["reason_1_contribution"]), predictions[0]["reasons"][0]["contribution"])
