"""No single cell decides a column's scale, and no input carries a score beyond what training saw."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from measurefit.tables import labelled_rows as sources

JOBS = {"smlm": {}, "linear": {"params": {"basis": "linear"}}, "lp_mkl": {"algorithm": "lp_mkl"}}


def patients(rows=400, seed=0):
    random = np.random.default_rng(seed)
    age = random.integers(20, 81, rows).astype(float)
    return pd.DataFrame({"age": age, "noise": random.normal(size=rows).round(2), "y": random.logistic(age - 55, 2) > 0})


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("wild", [[9999999], [-1e300], [-999, 9999999, 55000], [-999] * 15], ids=str)
def test_wild_cells_cost_the_model_little(shop, job, wild):
    frame, fresh = patients(), patients(2000, 1)
    frame.loc[: len(wild) - 1, "age"] = wild
    assert roc_auc_score(fresh.y, shop.train(frame, "y", **JOBS[job]).predict(fresh).scores[0]) > 0.97


def test_a_wild_cell_that_the_sample_missed_is_found(shop, monkeypatch):
    monkeypatch.setattr(sources, "SAMPLE_ROWS", 50)
    frame = patients(3000)
    frame.loc[7, "age"] = 9999999
    assert shop.train(frame, "y", **JOBS["linear"]).summary.ranges["age"][1] < 200


@pytest.mark.parametrize("job", JOBS)
def test_a_rare_event_far_out_in_a_tail_is_still_found(shop, job):
    frame = patients(1000).assign(y=np.arange(1000) < 12)
    frame.loc[frame.y, "noise"] = 1000 + np.arange(12)
    np.testing.assert_array_equal(shop.train(frame, "y", **JOBS[job]).predict(frame).codes, frame.y)


def test_a_long_tail_of_many_values_keeps_its_order(shop):
    random = np.random.default_rng(0)
    amount = np.where(np.arange(3000) < 120, random.uniform(1000, 5000, 3000), random.random(3000)).round(2)
    assert shop.train(pd.DataFrame({"amount": amount, "y": amount > 3000}), "y").summary.metrics["f1"].value > 0.9


@pytest.mark.parametrize("job", JOBS)
def test_a_value_beyond_training_is_scored_as_at_the_edge(shop, job):
    model = shop.train(patients(), "y", **JOBS[job])
    assert model.summary.ranges["age"] == (20, 80)
    beyond, edge = (model.predict({"age": ages, "noise": [0, 0]}).scores for ages in ([-999, 9999999], [20, 80]))
    np.testing.assert_array_equal(beyond, edge)


@pytest.mark.parametrize("index", [2, 900])
def test_so_is_an_entry_of_a_vector(shop, index):
    lines = [f"{int(row.y)} 1:{row.noise} {index}:{row.age}" for row in patients().itertuples()]
    model = shop.train("\n".join(lines), "label", suffix="svm")
    beyond, edge = (model.predict([{"features": {str(index): age}}]).scores for age in (9999999, 80))
    np.testing.assert_array_equal(beyond, edge)


def test_a_libsvm_file_gives_the_model_of_a_csv_with_the_same_numbers(shop):
    frame = patients().assign(y=lambda f: (f.age - 50).abs() > 20)
    lines = [f"{int(row.y)} 1:{row.age} 2:{row.noise}" for row in frame.itertuples()]
    vectors = [{"features": {"1": row.age, "2": row.noise}} for row in frame.itertuples()]
    as_vectors = shop.train("\n".join(lines), "label", suffix="svm").predict(vectors)
    np.testing.assert_allclose(as_vectors.scores, shop.train(frame, "y").predict(frame).scores, atol=1e-4)
