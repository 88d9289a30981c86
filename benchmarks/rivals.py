"""What a user would train instead, each with its settings and its threshold tuned on three stratified folds."""

import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.scoring import best_f1, tuning_quality
from benchmarks.tables import Table

CORES = 2
COSTS = np.logspace(-3, 1.5, 10)
"""C of L1 logistic regression: ten values, as in our own path."""

Scores = Callable[[Any], np.ndarray]


@dataclass(frozen=True)
class Rival:
    scores: Callable[[pd.DataFrame], np.ndarray]
    threshold: float
    terms: int | None = None


def column_encoder() -> Any:
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), make_column_selector(dtype_exclude="number")),
    )


def folds_of(y: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    return list(StratifiedKFold(3, shuffle=True, random_state=0).split(y, y))


Path = Callable[[Any, np.ndarray], Iterable[Scores]]


def out_of_fold(X: Any, y: np.ndarray, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Labels, and the pooled held-out scores of each model on a path. The folds run side by side."""

    def held_scores(fold: tuple[np.ndarray, np.ndarray]) -> list[np.ndarray]:
        train, held = (X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows] for rows in fold)
        return [scores(held) for scores in path(train, y[fold[0]])]

    folds = folds_of(y)
    with threadpool_limits(1), ThreadPoolExecutor(CORES) as pool:
        return y[np.concatenate([held for _, held in folds])], np.hstack(list(pool.map(held_scores, folds)))


def best_of(labels: np.ndarray, pooled: np.ndarray, measure: str) -> tuple[int, float, float]:
    """The best place on a path, its threshold and its quality."""
    qualities = [tuning_quality(measure, labels, scores) for scores in pooled]
    best = int(np.argmax(qualities))
    return best, best_f1(labels, pooled[best])[1], qualities[best]


def tuned(X: Any, y: np.ndarray, measure: str, path: Path) -> tuple[int, float, float]:
    return best_of(*out_of_fold(X, y, path), measure)


def linear_rival(encoder: Any, model: Any, threshold: float) -> Rival:
    weights, intercept = np.ravel(model.coef_), float(np.ravel(model.intercept_)[0])
    return Rival(lambda X: encoder.transform(X) @ weights + intercept, threshold, int(np.count_nonzero(weights)))


def l1_logistic(C: float = 1.0) -> Any:
    # A large scaling leaves the intercept all but free of the penalty, as it is in the other solvers.
    return LogisticRegression(C=C, l1_ratio=1, solver="liblinear", intercept_scaling=10, tol=1e-3, random_state=0)


def liblinear_for_each(table: Table, measures: Iterable[str]) -> list[Rival]:
    """L1 logistic regression by scikit-learn's usual solver for it. The measures share one search."""
    X = (encoder := column_encoder()).fit_transform(table.X)
    search = out_of_fold(X, table.y, lambda X, y: (l1_logistic(C).fit(X, y).decision_function for C in COSTS))
    choices = [best_of(*search, measure) for measure in measures]
    return [linear_rival(encoder, l1_logistic(COSTS[best]).fit(X, table.y), cut) for best, cut, _ in choices]


def liblinear(table: Table, measure: str) -> Rival:
    return liblinear_for_each(table, [measure])[0]


def skglm(table: Table, measure: str) -> Rival:
    """The same by skglm's proximal Newton, warm-started along the path."""
    from skglm import SparseLogisticRegression

    def path(X: np.ndarray, y: np.ndarray, costs: np.ndarray = COSTS) -> Iterable[Any]:
        model, X = SparseLogisticRegression(warm_start=True, tol=1e-4), np.asfortranarray(X)
        return (model.set_params(alpha=1 / (C * len(y))).fit(X, y) for C in costs)

    def scorers(X: np.ndarray, y: np.ndarray) -> Iterable[Scores]:
        return (lambda held, model=model: np.ravel(model.decision_function(held)) for model in path(X, y))

    X = (encoder := column_encoder()).fit_transform(table.X)
    best, threshold, _ = tuned(X, table.y, measure, scorers)
    return linear_rival(encoder, next(iter(path(X, table.y, COSTS[best : best + 1]))), threshold)


def logistic_regression_cv(table: Table, measure: str) -> Rival:
    """The same by scikit-learn's built-in search. It keeps no held-out scores, so its threshold is from training."""
    X = (encoder := column_encoder()).fit_transform(table.X)
    model = LogisticRegressionCV(
        Cs=COSTS,
        cv=folds_of(table.y),
        l1_ratios=[1],
        solver="liblinear",
        intercept_scaling=10,
        tol=1e-3,
        scoring=lambda model, X, y: tuning_quality(measure, y, model.decision_function(X)),
        n_jobs=CORES,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore"):
        model.fit(X, table.y)
    return linear_rival(encoder, model, best_f1(table.y, model.decision_function(X))[1])


def lightgbm(table: Table, measure: str, *, tune: bool = False) -> Rival:
    """Default settings, or the best of four tree sizes and six counts of trees. Both get a tuned threshold."""
    from lightgbm import LGBMClassifier

    levels = {
        name: pd.CategoricalDtype(c.dropna().unique()) for name, c in table.X.select_dtypes(exclude="number").items()
    }

    def typed(X: pd.DataFrame) -> pd.DataFrame:
        known = {name: X[name].where(X[name].isin(kind.categories)).astype(kind) for name, kind in levels.items()}
        return X.assign(**known).set_axis([f"c{i}" for i in range(X.shape[1])], axis=1)

    shapes = [
        {"num_leaves": n, "learning_rate": 0.05, "colsample_bytree": 0.7, "reg_lambda": 1} for n in (3, 8, 31, 63)
    ]
    shapes, counts = (shapes, [25, 50, 100, 200, 350, 500]) if tune else ([{}], [100])

    def path(
        X: pd.DataFrame, y: np.ndarray, shapes: list[dict] = shapes, counts: list[int] = counts
    ) -> Iterable[Scores]:
        for shape in shapes:
            model = LGBMClassifier(n_estimators=max(counts), verbose=-1, n_jobs=1, **shape).fit(X, y)
            for count in counts:
                yield lambda held, model=model, count=count: model.predict(held, raw_score=True, num_iteration=count)

    best, threshold, _ = tuned(X := typed(table.X), table.y, measure, path)
    [scores] = path(X, table.y, [shapes[best // len(counts)]], [counts[best % len(counts)]])
    return Rival(lambda X: scores(typed(X)), threshold)
