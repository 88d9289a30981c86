import numpy as np
import pandas as pd
import pytest

from measurefit.evaluation.duplicates import row_hashes
from measurefit.evaluation.evaluate import evaluate
from measurefit.evaluation.trained_rows import TrainedRows
from measurefit.limits import Limits
from measurefit.tables.batch import Batch, Words
from measurefit.tables.schema import Column
from tests.problems import churn

QUICK = {"params": {"C": 1, "basis": "additive"}}


def evaluator(shop, seen, **fields):
    model = shop.train(seen, **QUICK | fields)
    known = TrainedRows.from_bytes(TrainedRows.of(model, shop.table(seen), Limits()).to_bytes())
    return model, lambda frame: evaluate(model, shop.table(frame), Limits(), trained_on=[known])


def numbered(frame):
    return frame.assign(customer=np.arange(len(frame)))


def test_training_rows_are_found_shuffled_renumbered_and_without_the_unread_columns(shop):
    seen, fresh = churn(1000), churn(700, seed=1)
    model, evaluated = evaluator(shop, numbered(seen), id_column="customer")
    alone, mixed = evaluated(numbered(fresh)), pd.concat([fresh, seen]).sample(frac=1, random_state=0)
    assert alone.trained_rows == 0
    for frame in (numbered(mixed), mixed[[*model.summary.columns_used, "churned"]]):
        findings = evaluated(frame)
        assert (findings.trained_rows, findings.rows) == (1000, 700)
        assert findings.metrics["auroc"].value == pytest.approx(alone.metrics["auroc"].value)


def test_a_few_training_rows_are_found_though_their_last_digits_changed(shop):
    seen = churn(1000)
    _, evaluated = evaluator(shop, seen)
    rewritten = seen[:3].assign(charge=lambda frame: frame.charge * (1 + 1e-14))
    assert evaluated(pd.concat([churn(700, seed=1), rewritten])).trained_rows == 3


def coarse(seed):
    return churn(1000, seed)[["tenure", "plan", "churned"]]


def redundant(seed):
    frame = coarse(seed)
    return frame.assign(**{f"tenure_{factor}": frame.tenure * factor for factor in range(2, 7)})


def with_unused_accounts(seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(1000, 12)) * (random.random((1000, 1)) < 0.7)).add_prefix("x")
    return frame.assign(churned=frame.sum(axis=1) + random.normal(size=1000) > 1)


@pytest.mark.parametrize("table", [coarse, redundant, with_unused_accounts])
def test_fresh_rows_that_merely_equal_training_rows_are_kept(shop, table):
    _, evaluated = evaluator(shop, table(0))
    assert [evaluated(table(seed)).trained_rows for seed in (1, 2, 3)] == [0, 0, 0]
    assert evaluated(pd.concat(map(table, range(1, 30)))).trained_rows == 0
    assert evaluated(table(0).sample(frac=1, random_state=0)).trained_rows == 1000
    assert evaluated(pd.concat([table(1)[:400], table(0)])).trained_rows == 1000


def test_unread_columns_tell_rows_apart_where_the_read_ones_cannot(shop):
    _, evaluated = evaluator(shop, churn(1000), ignore=["charge", "noise"])
    assert evaluated(pd.concat([churn(1000, seed=1), churn(1000)[:50]])).trained_rows == 50


def test_the_rows_of_a_test_dataset_were_not_trained_on(shop):
    _, evaluated = evaluator(shop, churn(600), held=(None, churn(300, seed=1)))
    assert evaluated(churn(300, seed=1)).trained_rows == 0


def test_one_training_row_is_found_by_its_text(shop):
    def notes(seed):
        words = np.random.default_rng(seed).choice(["refund", *(f"word{number}" for number in range(30))], (400, 8))
        return pd.DataFrame({"note": [" ".join(row) for row in words], "churned": (words == "refund").any(axis=1)})

    _, evaluated = evaluator(shop, notes(0))
    assert evaluated(pd.concat([notes(1), notes(0)[:1]])).trained_rows == 1


def test_a_row_has_the_hash_that_databases_already_hold():
    columns = [Column(name="spend", type="number"), Column(name="plan", type="category")]
    batch = Batch(2, {"spend": np.array([1.5, np.nan]), "plan": Words(["basic"], np.array([0, -1]))})
    assert row_hashes(batch, columns).tolist() == [6111695185504817027, 18315223794700290825]
