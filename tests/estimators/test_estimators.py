import numpy as np
import pandas as pd
import polars
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from measurefit import LpMKLClassifier, SMLMClassifier
from tests.problems import noisy_problem

KINDS = [SMLMClassifier, LpMKLClassifier]


@pytest.mark.parametrize("kind", KINDS)
def test_passes_scikit_learns_checks(kind):
    # scikit-learn's own threshold classifiers declare the same check.
    declared = {"check_classifiers_train": "The threshold is tuned, and is not at a probability of one half."}
    results = check_estimator(kind(), expected_failed_checks=declared, on_fail=None, on_skip=None)
    assert len(results) > 40
    assert {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"} == {}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("positive", [0, 1])
def test_learns_a_real_table_whichever_class_is_positive(kind, positive):
    X, held_X, y, held_y = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
    model = kind(positive_label=positive).fit(X, y)
    assert f1_score(held_y, model.predict(held_X), pos_label=positive) > 0.92
    assert roc_auc_score(held_y, model.decision_function(held_X)) > 0.98
    chances = model.predict_proba(held_X)[:, positive]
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


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("columns", [20, 400])
def test_how_the_numbers_are_stored_changes_nothing(kind, columns):
    random = np.random.default_rng(0)
    X = random.normal(size=(400, columns)) * (random.random((400, columns)) < 0.2)
    y = random.logistic(3 * np.abs(X[:, :6]).sum(axis=1) - 3) > 0
    dense, *others = (kind().fit(stored(X), y) for stored in (np.asarray, sparse.csr_array, sparse.csc_matrix))
    for other in others:
        np.testing.assert_array_equal(other.predict_proba(sparse.coo_array(X)), dense.predict_proba(X))


@pytest.mark.parametrize("columns", [20, 400])
def test_max_columns_counts_the_columns_of_a_sparse_matrix(columns):
    X = sparse.random_array((600, columns), density=0.2, rng=0).tocsr()
    model = SMLMClassifier(max_columns=3).fit(X, X[:, :10].sum(axis=1) > 1)
    changes = model.decision_function(np.eye(columns) / 2) - model.decision_function(np.zeros((1, columns)))
    assert 1 <= np.count_nonzero(np.abs(changes) > 1e-12) <= 3


@pytest.mark.parametrize("kind", KINDS)
def test_probabilities_are_calibrated_whatever_the_measure(kind):
    X, y = noisy_problem(6000, 4, share=0.025)
    model = kind("recall_at_k", measure_params={"share": 0.2}).fit(X[:2000], y[:2000])
    assert model.predict_proba(X[2000:])[:, 1].mean() == pytest.approx(0.025, abs=0.008)
    assert model.predict(X[2000:]).mean() == pytest.approx(0.2, abs=0.04)


def test_the_unit_of_a_time_changes_nothing():
    random = np.random.default_rng(0)
    when = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 5000, 500), "h"))
    frame = pd.DataFrame({"when": when.astype("M8[us]"), "wait": pd.to_timedelta(random.integers(0, 99, 500), "min")})
    y = (when.dt.hour < 6) | (frame.wait > pd.Timedelta("80min"))
    model = SMLMClassifier().fit(frame, y)
    assert (model.predict(frame) == y).mean() > 0.9
    in_tokyo = frame.assign(when=when.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    units = [frame.astype({"when": f"M8[{unit}]", "wait": f"m8[{unit}]"}) for unit in ("s", "ns")]
    for other in (*units, in_tokyo, polars.from_pandas(frame)):
        np.testing.assert_array_equal(model.predict_proba(other), model.predict_proba(frame))
    with pytest.raises(ValueError, match="'when' holds numbers, and held dates"):
        model.predict(frame.astype("int64"))


def test_class_weights_are_those_that_train():
    X, y = noisy_problem(300, 3, share=0.2)
    settings = {"kernels": [{"type": "linear"}], "normalize": "none", "scale": False, "C": 0.02, "tol": 1e-5}
    for weights in ({0: 1, 1: 20}, {0: 5}):
        scores = (
            LpMKLClassifier(class_weight=weights, **settings)
            .fit(X, y)
            .model_.predict(dict(zip("012", X.T, strict=True)))
            .scores[0]
        )
        rival = LinearSVC(C=0.02, loss="hinge", class_weight=weights, tol=1e-8, max_iter=10**6, random_state=0)
        np.testing.assert_allclose(scores, rival.fit(X, y).decision_function(X), atol=0.03)
    with pytest.raises(ValueError, match="class_weight names '7'"):
        LpMKLClassifier(class_weight={7: 2}).fit(X, y)


def test_several_classes_are_predicted_as_the_service_labels_them():
    X, signal = noisy_problem(900, 3)
    y = np.where(np.arange(900) % 4 == 0, signal + 1, 0)
    model = SMLMClassifier().fit(X, y)
    assert any(each.offset for each in model.summary_.per_class.values())
    np.testing.assert_array_equal(model.predict(X), model.model_.predict(dict(zip("012", X.T, strict=True))).codes)
