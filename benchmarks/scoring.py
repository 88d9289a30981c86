"""Held-out quality, by scikit-learn."""

import numpy as np
from sklearn.metrics import f1_score, precision_recall_curve, roc_auc_score


def break_even(y: np.ndarray, scores: np.ndarray) -> float:
    """Precision among the P highest scores. Rows that tie at the end share the last places."""
    positives = int(y.sum())
    cut = np.sort(scores)[-positives]
    return float(y[scores > cut].sum() + (positives - (scores > cut).sum()) * y[scores == cut].mean()) / positives


def best_f1(y: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    """The best F1, and a threshold for it that is midway between two scores."""
    precision, recall, cuts = precision_recall_curve(y, scores)
    f1 = 2 * precision[:-1] * recall[:-1] / np.maximum(precision[:-1] + recall[:-1], 1e-12)
    best = int(f1.argmax())
    return float(f1[best]), float(cuts[max(best - 1, 0) : best + 1].mean())


def tuning_quality(measure: str, y: np.ndarray, scores: np.ndarray) -> float:
    return best_f1(y, scores)[0] if measure == "f1" else quality(measure, y, scores, None)


def quality(measure: str, y: np.ndarray, scores: np.ndarray, flagged: np.ndarray | None) -> float:
    if measure == "f1":
        return float(f1_score(y, flagged))
    return float(roc_auc_score(y, scores)) if measure == "auroc" else break_even(y, scores)
