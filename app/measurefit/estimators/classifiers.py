"""Both algorithms as scikit-learn estimators."""

import os
import warnings
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import ValidationError
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, check_random_state, check_X_y, validate_data
from threadpoolctl import threadpool_limits

from measurefit.arrays import Floats
from measurefit.estimators.array_table import ArrayTable, batch_of, is_sparse
from measurefit.estimators.temporal_columns import in_seconds
from measurefit.learn.executor import Monitor
from measurefit.limits import Limits
from measurefit.model.algorithms import ALGORITHMS
from measurefit.problems import InputError
from measurefit.specification.labels import Label, label_text
from measurefit.tables.labelled_rows import LabelledRows
from measurefit.training.pipeline import train_on
from measurefit.training.problem import TrainingProblem
from measurefit.training.request import TrainingRequest
from measurefit.training.sharding import local_executor
from measurefit.training.target import target_of
from measurefit.training.validation.planning import Population

MATRIX: dict[str, Any] = {"accept_sparse": "csr", "dtype": np.float64, "ensure_all_finite": "allow-nan"}


class MeasureClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """What both estimators share. After `fit`, `summary_` is the service's description of the model."""

    _algorithm: ClassVar[str]

    def _keep(self, keywords: dict[str, Any]) -> None:
        for name in keywords.keys() - {"self"}:
            setattr(self, name, keywords[name])

    def fit(self, X: Any, y: Any) -> Self:
        numbers, self._dates = in_seconds(X)
        validate_data(self, X, y, skip_check_array=True)
        X, y = check_X_y(numbers, y, estimator=self, **MATRIX)
        self.n_features_in_ = X.shape[1]
        check_classification_targets(y)
        self.classes_, places = np.unique(y, return_inverse=True)
        request = self._request()
        classes: list[Label] = [c if isinstance(c, bool | int | float) else str(c) for c in self.classes_.tolist()]
        if request.positive_label is not None and len(classes) > 2:
            raise InputError("positive_label needs two classes. Fit on `y == label` for one class against the rest.")
        target = target_of("y", classes, places, request)
        is_named = hasattr(self, "feature_names_in_") or self._dates or request.params.named_columns()
        self._as_vector = not is_named and is_sparse(X)
        table = ArrayTable.of(X, self._names(), self._dates, as_vector=self._as_vector)
        source = LabelledRows(table, np.ones(len(y), bool), table.batch)
        population = Population(target.coded(places), target.names, np.zeros(len(y), np.int8))
        measure = request.measure_params.measure(request.measure, len(y))
        request.params.check(measure)
        problem = TrainingProblem(request, measure, target, table.info.columns, None, [source], population, [])
        threads = self.n_jobs if self.n_jobs and self.n_jobs > 0 else os.cpu_count() or 1
        with threadpool_limits(1, "blas"):
            self.model_ = train_on(problem, Limits(), Monitor(), local_executor(None, Path(), threads))
        self.summary_, self._positive = self.model_.summary, target.positive
        for notice in self.summary_.warnings:
            if notice.code == "not_converged":
                warnings.warn(notice.message, ConvergenceWarning, stacklevel=2)
        return self

    def decision_function(self, X: Any) -> Floats:
        """For two classes, the log-odds beyond the tuned threshold: positive for `classes_[1]`. Else, by class."""
        scores, weights = self._scores(X), self._class_weights()
        if weights is None and self._positive is not None:
            [head] = self.model_.heads
            beyond: Floats = head.calibration.slope * (scores[0] - head.cut)
            return beyond if self._positive == 1 else -beyond
        tuned = [each.offset for each in (self.summary_.per_class or {}).values()]
        logs: Floats = np.log(self._calibrated(scores) + 1e-300) + (tuned if weights is None else np.log(weights))
        return logs if self._positive is None else logs[:, 1] - logs[:, 0]

    def predict(self, X: Any) -> Any:
        decisions = self.decision_function(X)
        return self.classes_[decisions.argmax(axis=1) if decisions.ndim == 2 else (decisions > 0).astype(int)]

    def predict_proba(self, X: Any) -> Floats:
        """Calibrated probabilities, with a column for each of `classes_`. `predict` is tuned for the measure, and so
        need not give the likeliest class."""
        return self._calibrated(self._scores(X))

    def _class_weights(self) -> Floats | None:
        weights = getattr(self, "class_weight", None)
        return np.array([weights.get(label, 1.0) for label in self.classes_]) if isinstance(weights, dict) else None

    def _calibrated(self, scores: Floats) -> Floats:
        chances = self.model_.probabilities(scores).T
        return chances if self._positive is None else np.hstack([1 - chances, chances])[:, :: 2 * self._positive - 1]

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self)
        numbers, dates = in_seconds(X)
        if numbers is X:
            numbers = validate_data(self, X, reset=False, **MATRIX)
        else:
            validate_data(self, X, reset=False, skip_check_array=True)
            numbers = check_array(numbers, estimator=self, **MATRIX)
        if changed := set(dates) ^ set(self._dates):
            now, then = ("dates", "numbers") if min(changed) in dates else ("numbers", "dates")
            raise InputError(f"Column {self._names()[min(changed)]!r} holds {now}, and held {then} in `fit`.")
        return self.model_.scores(batch_of(numbers, self._names(), as_vector=self._as_vector))

    def _names(self) -> list[str]:
        return list(map(str, getattr(self, "feature_names_in_", range(self.n_features_in_))))

    def _request(self) -> TrainingRequest:
        given = {name: plain(value) for name, value in self.get_params().items()}
        if isinstance(weights := given.get("class_weight"), dict):
            # As in scikit-learn, a fold may lack a class that has a weight.
            present = [label for label in weights if label in self.classes_ or len(weights) < len(self.classes_)]
            given["class_weight"] = {label_text(plain(label)): plain(weights[label]) for label in present}
        seed = given["random_state"]
        fields = {name: given[name] for name in ("measure", "positive_label", "shards")} | {
            "target": "y",
            "algorithm": self._algorithm,
            "measure_params": given["measure_params"] or {},
            "params": {name: given[name] for name in ALGORITHMS[self._algorithm].params.model_fields},
            "validation": {"method": "none"},
            "seed": seed if isinstance(seed, int) else int(check_random_state(seed).randint(2**31)),
        }
        try:
            return TrainingRequest.model_validate(fields)
        except ValidationError as error:
            causes = (f"{'.'.join(map(str, each['loc'][:2]))}: {each['msg']}" for each in error.errors()[:2])
            raise InputError(f"{type(self).__name__} cannot use {'; '.join(causes)}") from None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


def plain(value: Any) -> Any:
    """NumPy's numbers and arrays, as a grid search passes them, in Python's types."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


class SMLMClassifier(MeasureClassifier):
    """A sparse linear model fitted to the measure. The keywords are a job's fields and its `params`."""

    _algorithm = "smlm"

    def __init__(
        self,
        measure: str = "f1",
        *,
        measure_params: dict[str, float] | None = None,
        positive_label: Label | None = None,
        C: float | list[float] | None = None,
        basis: str | list[str] = "auto",
        smoothing: float | list[float] | None = None,
        ridge: float | list[float] | None = None,
        prune: float | None = None,
        max_columns: int | None = None,
        solver: str = "auto",
        tol: float = 1e-3,
        scale: bool = True,
        fit_intercept: bool = True,
        shards: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self._keep(locals())


class LpMKLClassifier(MeasureClassifier):
    """A kernel machine that learns its kernels' weights. The keywords are a job's fields and its `params`.

    A kernel's `columns` are positions, or names if X is a data frame. `lambda` is spelled `lambda_`.
    A dictionary as `class_weight` weighs each class's rows in training. In place of the tuned threshold, the
    prediction is then the class with the largest weight times calibrated probability.
    """

    _algorithm = "lp_mkl"

    def __init__(
        self,
        measure: str = "f1",
        *,
        measure_params: dict[str, float] | None = None,
        positive_label: Label | None = None,
        C: float | list[float] | None = None,
        p: float | list[float] | None = None,
        lambda_: float | list[float] = 1.0,
        kernels: list[dict[str, Any]] | None = None,
        normalize: str = "variance",
        class_weight: str | dict[Any, float] | None = "balanced",
        landmarks: int | list[int] | None = None,
        solver: str = "auto",
        tol: float = 1e-3,
        scale: bool = True,
        fit_intercept: bool = True,
        shards: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self._keep(locals())
