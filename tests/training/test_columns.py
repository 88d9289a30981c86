"""From each kind of column to features, seen through trained models."""

import numpy as np
import pandas as pd
import pytest

from measurefit.problems import InputError
from measurefit.tables import labelled_rows
from measurefit.training import preparation
from tests.problems import churn, codes


def notice(model, code):
    return next(each for each in model.summary.warnings if each.code == code)


def scores(model, rows):
    return model.predict(rows).scores[0]


def test_an_unseen_category_is_scored_as_other_and_named(shop):
    model = shop.train(churn())
    answer = model.predict([{"tenure": 3, "charge": 70, "noise": 0, "plan": plan} for plan in ("cobalt", "gold")])
    assert answer[0] == answer[1]
    assert [(each.column, "'cobalt', 'gold'" in each.message) for each in answer.warnings] == [("plan", True)]


def test_a_row_number_is_left_out_unless_it_is_kept(shop):
    frame = churn(40).sort_values("churned").assign(row_no=range(1, 41))
    model = shop.train(frame)
    assert "row_no" not in model.summary.columns_used
    assert "`keep`" in notice(model, "id_column").message
    assert "row_no" in shop.train(frame, keep=["row_no"]).summary.columns_used


def test_a_string_for_each_row_and_a_constant_are_left_out(shop):
    model = shop.train(churn(12_000).assign(token=[f"t{i:x}q" for i in range(12_000)], site="north"))
    assert (notice(model, "id_column").column, notice(model, "constant_column").column) == ("token", "site")


def test_a_category_with_many_values_keeps_its_commonest(shop):
    random = np.random.default_rng(0)
    towns = np.where(random.random(15000) < 0.2, 0, random.integers(1, 2000, 15000))
    model = shop.train(pd.DataFrame({"town": [f"t{town}" for town in towns], "y": towns == 0}), "y")
    assert len(model.encoder.categories[0].levels) == 1000
    assert notice(model, "capped_category").column == "town"
    assert [term.term for term in model.summary.terms] == ["town = t0"]


def test_text_becomes_terms_that_read_as_words(shop):
    random = np.random.default_rng(0)
    filler = ["the", "a", "my", "order", "was", "is", "very", "late", "good", "parcel", "box", "came", "thanks"]
    angry = random.random(300) < 0.3
    notes = [
        " ".join([*random.choice(filler, 8), "REFUND," if flag else "", *random.choice(filler, 3)]) for flag in angry
    ]
    model = shop.train(pd.DataFrame({"note": notes, "y": angry}), "y")
    assert max(model.summary.terms, key=lambda term: term.weight).term == 'note has "refund"'
    assert model.predict({"note": ["Refund now!", "all good", None]}).columns()["label"] == [True, False, False]


def test_a_date_becomes_calendar_parts(shop):
    days = pd.Series(pd.date_range("2021-03-01", periods=500)).sample(frac=1, random_state=0)
    model = shop.train(pd.DataFrame({"when": days, "y": days.dt.day_of_week >= 5}), "y")
    assert all("weekday(when)" in term.term for term in model.summary.terms)
    assert model.predict({"when": ["2031-05-02", "2031-05-03"]}).columns()["label"] == [False, True]


def test_a_gap_can_be_the_signal(shop):
    frame = churn().assign(churned=lambda rows: rows.charge.isna())
    assert [term.term for term in shop.train(frame).summary.terms] == ["charge is missing"]


def test_one_huge_value_does_not_round_the_others_away(shop):
    frame = churn()
    frame.loc[0, "tenure"] = 1e15
    clean, spoiled = (shop.train(each).summary.metrics["auroc"].value for each in (churn(), frame))
    assert spoiled > clean - 0.02


def test_libsvm_rows_may_be_narrower_or_wider_than_training(shop):
    lines = [f"{'+1' if i % 3 else '-1'} 1:{2 * (i % 3 > 0) + i % 7 / 10} 800:{i % 5}" for i in range(90)]
    model = shop.train("\n".join(lines), "label", suffix="svm")
    narrow, wide, empty = scores(model, [{"features": row} for row in ({"1": 2}, {"1": 2, "900": 1}, {})])
    assert narrow == wide > empty == pytest.approx(model.summary.intercept)
    assert model.summary.classes == [-1, 1]


@pytest.mark.parametrize(
    "leak",
    [
        lambda y: np.where(y, "yes", "no"),
        lambda y: y * 50.0 + np.arange(len(y)) % 9,
        lambda y: np.where(y, 3.5, np.nan),
    ],
)
def test_a_column_that_gives_the_label_away_is_named(shop, leak):
    frame = churn()
    assert "leakage" not in codes(shop.train(frame))
    assert notice(shop.train(frame.assign(refund=leak(frame.churned == "yes"))), "leakage").column == "refund"


def test_a_table_with_nothing_to_learn_from_is_refused(shop):
    with pytest.raises(InputError, match=r"No column is left.*'site' is the same in every row"):
        shop.train(churn()[["churned"]].assign(site="north"))


@pytest.mark.parametrize("algorithm", ["smlm", "lp_mkl"])
def test_a_streamed_table_gives_the_model_of_a_loaded_one(shop, monkeypatch, algorithm):
    frame, test = churn(), churn(100, seed=1)
    frame.loc[::17, "churned"] = None
    fields = {"held": (None, test), "shards": 3, "threads": 2, "algorithm": algorithm}
    loaded = shop.train(frame, **fields)
    monkeypatch.setattr(preparation, "SMALL_CELLS", 0)
    streamed = shop.train(frame, **fields)
    assert list(shop.folder.glob("shards*/*/dense"))
    np.testing.assert_array_equal(scores(streamed, test), scores(loaded, test))


def test_a_sample_read_in_windows_spans_the_table(shop, monkeypatch):
    monkeypatch.setattr(labelled_rows, "CELLS_READ_FOR_SAMPLE", 0)
    monkeypatch.setattr(labelled_rows, "SAMPLE_ROWS", 120)
    table, labelled = shop.table(pd.DataFrame({"x": range(3000), "y": 1})), np.arange(3000) % 3 > 0
    batch, places = labelled_rows.LabelledRows(table, labelled).sample([table.info.column("x")], 0)
    np.testing.assert_array_equal(batch.cells["x"], np.flatnonzero(labelled)[places])
    assert (batch.rows, places.min(), places.max()) == (120, 0, 1999)
