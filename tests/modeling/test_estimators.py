import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.utils.estimator_checks import check_estimator

from measurefit import LpMKLClassifier, SMLMClassifier
from tests.problems import noisy_problem

KINDS = [SMLMClassifier, LpMKLClassifier]


@pytest.mark.parametrize("kind", KINDS)
def test_passes_scikit_learns_checks(kind):
    results = check_estimator(kind(), on_fail=None, on_skip=None)
    assert len(results) > 40
    assert {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"} == {}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("positive", [0, 1])
def test_learns_a_real_table_whichever_class_is_positive(kind, positive):
    X, held_X, y, held_y = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
    model = kind(positive_label=positive).fit(X, y)
    assert f1_score(held_y, model.predict(held_X), pos_label=positive) > 0.92
    assert roc_auc_score(held_y, model.decision_function(held_X)) > 0.98
    chances = model.predict_calibrated_proba(held_X)[:, positive]
    assert ((chances >= model.summary_.threshold) == (model.predict(held_X) == positive)).all()


def test_terms_name_a_data_frames_columns():
    X, y = load_wine(return_X_y=True, as_frame=True)
    summary = SMLMClassifier().fit(X, pd.Series(["a", "b", "c"])[y].to_numpy()).summary_
    assert list(summary.per_class) == ["a", "b", "c"]
    assert "proline" in {term.column for term in summary.per_class["a"].terms}


def test_takes_numpy_numbers_from_a_grid_search():
    X, y = noisy_problem(120, 3)
    search = GridSearchCV(SMLMClassifier(), {"C": np.array([1e-4, 1.0])}, cv=2, scoring="roc_auc", error_score="raise")
    assert search.fit(X, y).best_params_ == {"C": 1.0}


def test_a_bad_keyword_is_named():
    with pytest.raises(ValueError, match=r"params\.tol"):
        SMLMClassifier(tol=-1).fit(*noisy_problem(30, 2))
