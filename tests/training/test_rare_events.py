"""Classes of a few rows in a thousand, in the places where such classes hide."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from measurefit import SMLMClassifier


@pytest.mark.parametrize(("seed", "start"), [(0, 90), (2, 40)])
def test_a_rare_class_in_a_narrow_range_of_one_column_is_found(shop, seed, start):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.uniform(0, 100, (8000, 3)).round(2), columns=["pressure", "a", "b"])
    frame["fault"] = frame.pressure.between(start, start + 1)
    assert shop.train(frame, "fault").summary.metrics["f1"].value > 0.75


def test_the_columns_that_bend_are_found_among_hundreds(shop):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(600, 400)).round(2)).add_prefix("c")
    frame["fault"] = frame.c399.abs() > 1.6  # no straight line in it parts the classes
    assert shop.train(frame, "fault").summary.metrics["f1"].value > 0.75


@pytest.mark.parametrize("seed", range(3))
def test_pruning_keeps_to_its_allowance_beside_outliers_that_the_sample_missed(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(30_000, 12))
    y = (X[:, 0] + X[:, 1] * X[:, 2] > 4.5).astype(int)
    X[random.choice(len(X), 8), np.arange(4, 12)] = 1e7

    def loss(prune):
        model = SMLMClassifier(C=30, prune=prune).fit(X, y)
        z = 1 - (2 * y - 1) * model.model_.predict({str(at): X[:, at] for at in range(12)}).scores[0]
        slopes = np.clip(0.5 + z / 4, 0, 1)
        return (slopes * (z + 2 * (1 - slopes))).sum() / (2 * y.sum()), model.summary_

    (whole, full), (smaller, pruned) = loss(0), loss(0.01)
    assert full.solver.converged
    assert len(pruned.terms) < len(full.terms)
    assert smaller - whole <= 0.0101 * full.solver.objective / 30


@pytest.mark.parametrize("seed", range(3))
def test_a_model_of_auroc_has_a_threshold_and_probabilities_that_suit_it(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(12_000, 5))
    y = ((X[:, 0] > 0.8) & (X[:, 1] < -0.5) & (X[:, 2] + 0.3 * random.normal(size=len(X)) > -0.5)).astype(int)
    ranker, labeller = (SMLMClassifier(measure).fit(X[:4000], y[:4000]) for measure in ("auroc", "f1"))
    assert f1_score(y[4000:], ranker.predict(X[4000:])) > f1_score(y[4000:], labeller.predict(X[4000:])) - 0.08
    assert ranker.predict_proba(X[4000:])[:, 1].mean() == pytest.approx(y.mean(), rel=0.2)
