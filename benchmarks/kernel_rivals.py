"""The kernel machines that a user would train instead of Lp-MKL."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import SVC, LinearSVC

from benchmarks.rivals import Rival, Scores, column_encoder, tuned
from benchmarks.tables import Table

COSTS = (0.1, 1, 10, 100)
WIDTHS = (1 / 16, 1 / 4, 1, 4)
"""Each γ, as a multiple of scikit-learn's default."""


def usual_gamma(X: np.ndarray) -> float:
    return 1 / X.var(axis=0).sum()


def grid_svc(table: Table) -> Rival:
    """An RBF SVC with balanced classes, C and γ chosen by AUROC, and its threshold tuned for F1."""
    X = (encoder := column_encoder()).fit_transform(table.X)
    grid = [{"C": C, "gamma": width * usual_gamma(X)} for width in WIDTHS for C in COSTS]
    svc = partial(SVC, class_weight="balanced", cache_size=1000)
    best, threshold, _ = tuned(X, table.y, "auroc", lambda X, y: (svc(**g).fit(X, y).decision_function for g in grid))
    model = svc(**grid[best]).fit(X, table.y)
    return Rival(lambda X: model.decision_function(encoder.transform(X)), threshold)


def one_svc(table: Table, **settings: Any) -> Rival:
    X = (encoder := column_encoder()).fit_transform(table.X)
    model = SVC(cache_size=2000, **settings).fit(X, table.y)
    return Rival(lambda X: model.decision_function(encoder.transform(X)), 0.0)


def nystroem_svc(table: Table, landmarks: int = 512) -> Rival:
    """Nystroem features at the default γ, then LinearSVC with C chosen by AUROC. The folds share the features."""
    X = (encoder := column_encoder()).fit_transform(table.X)
    features = (mapping := Nystroem(gamma=usual_gamma(X), n_components=landmarks, random_state=0)).fit_transform(X)

    def svc(C: float) -> LinearSVC:
        """The dual solver is the faster while no row costs much. Each has liblinear's own tolerance for it."""
        dual = bool(C * len(table.y) / (2 * np.bincount(table.y).min()) <= 5)
        return LinearSVC(C=C, class_weight="balanced", dual=dual, tol=0.1 if dual else 0.01, random_state=0)

    def path(X: np.ndarray, y: np.ndarray) -> Iterable[Scores]:
        return (svc(C=C).fit(X, y).decision_function for C in COSTS[:3])

    best, threshold, _ = tuned(features, table.y, "auroc", path)
    model = svc(C=COSTS[best]).fit(features, table.y)
    return Rival(lambda X: model.decision_function(mapping.transform(encoder.transform(X))), threshold)


def kloft_loop(X: np.ndarray, y: np.ndarray, gammas: list[float], C: float, p: float) -> float:
    """SVC on K_θ, alternating with Kloft's update of θ, to a relative gap of 1e-3. Returns the objective.

    The kernels are Gaussians of variance 1, built from one distance matrix.
    """
    distances, signs, q = euclidean_distances(X, squared=True), 2.0 * y - 1, p / (p - 1)
    kernels = np.empty((len(gammas), *distances.shape))
    for kernel, gamma in zip(kernels, gammas, strict=True):
        np.exp(np.multiply(distances, -gamma, out=kernel), out=kernel)
        kernel /= 1 - kernel.mean()
    theta = np.full(len(gammas), len(gammas) ** (-1 / p))
    while True:
        model = SVC(C=C, kernel="precomputed", cache_size=1000).fit(np.tensordot(theta, kernels, 1), signs)
        alpha = np.bincount(model.support_, model.dual_coef_[0], len(y))
        products = kernels @ alpha
        u, scores = products @ alpha, theta @ products + model.intercept_
        objective = theta @ u / 2 + C * np.maximum(0, 1 - signs * scores).sum()
        gap = 1 - (np.abs(alpha).sum() - np.linalg.norm(u, q) / 2) / objective
        if gap <= 1e-3:
            return float(objective)
        theta = (theta**2 * u) ** (1 / (p + 1))
        theta /= np.linalg.norm(theta, p)
