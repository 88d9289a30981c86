"""How a refitted model will score new rows, worked out from the folds' models.

A threshold and a calibration need scores of rows that the model has not seen, and the refitted model has seen all.
The folds' models have such scores, but each on a scale of its own: they had fewer rows, and were not pruned. So a
held-out row keeps its rank, and takes its score from one of two distributions:

- the refitted model's own scores of these rows, which is right for a model that scores new rows as it does old ones;
- the fold's held-out scores, rescaled, which is right for one that has memorised its training rows.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from measurefit.arrays import Flags, Floats
from measurefit.learn.ranking import Ranking

SOME_MEMORY, FULL_MEMORY = 0.3, 0.7
"""The shares of its held-out ranking errors that a model avoids on its own rows, between which the two are mixed."""
LARGE_TIE = 0.02


class HeldRows(NamedTuple):
    """The rows that one fold held out."""

    positive: Flags
    by_fold: Floats
    """Their scores by the fold's model, which has not seen them."""
    by_refit: Floats


class SeenRows(NamedTuple):
    """Rows that both the fold's model and the refitted one trained on."""

    by_fold: Floats
    by_refit: Floats
    share: float
    """The fold's training rows, as a share of the refitted model's."""


class Forecast(NamedTuple):
    positive: Flags
    scores: Floats
    """For each held-out row, on the refitted model's scale."""
    distribution: Floats
    """As many scores, sorted. It differs from `scores` where one model ties rows that the other tells apart."""

    @classmethod
    def pooled(cls, folds: Sequence["Forecast"]) -> "Forecast":
        positive, scores, distribution = map(np.concatenate, zip(*folds, strict=True))
        if len(scores) and all(np.ptp(fold.scores) == 0 for fold in folds if len(fold.scores)):
            # Constant models differ only by which rows they held out, which is no ground for a threshold.
            scores = np.full(len(scores), np.median(scores))
        return cls(positive, scores, np.sort(distribution))


def mean_auroc(folds: Iterable[tuple[Floats, Flags]]) -> float:
    """Over the folds that have both classes."""
    mixed = [
        Ranking.of(scores, positive).auroc() for scores, positive in folds if positive.any() and not positive.all()
    ]
    return float(np.mean(mixed)) if mixed else 0.5


def memorisation(folds: Sequence[HeldRows]) -> float:
    """0 for a model that ranks its training rows no better than new ones, up to 1 for one that has them by heart."""
    held_out = 1 - mean_auroc((fold.by_fold, fold.positive) for fold in folds)
    in_sample = 1 - mean_auroc((fold.by_refit, fold.positive) for fold in folds)
    avoided = 1 - in_sample / held_out if held_out else 0.0
    return float(np.clip((avoided - SOME_MEMORY) / (FULL_MEMORY - SOME_MEMORY), 0, 1))


def forecast(held: HeldRows, seen: SeenRows | None, memorised: float) -> Forecast:
    """`seen` is needed only where `memorised` is above 0."""
    own, ordered = np.sort(held.by_refit), np.sort(held.by_fold)
    ranks = (ordered.searchsorted(held.by_fold, "left") + ordered.searchsorted(held.by_fold, "right") - 1) // 2
    if seen is None or not len(own) or not len(seen.by_fold):
        return Forecast(held.positive, own[ranks], own)
    # New rows will land on a score that many rows share exactly, and a cut beside it flags all of them or none.
    tied = own.searchsorted(own, "right") - own.searchsorted(own, "left") >= max(LARGE_TIE * len(own), 5)
    mixed = np.sort(np.where(tied, own, memorised * rescaled(ordered, seen) + (1 - memorised) * own))
    return Forecast(held.positive, mixed[ranks], mixed)


def rescaled(scores: Floats, seen: SeenRows) -> Floats:
    """A fold's held-out scores, by the line that gives its training rows the refitted model's mean and spread."""
    if np.ptp(seen.by_fold) == 0 or np.ptp(scores) == 0:
        return np.full(len(scores), seen.by_refit.mean(), float)
    moved = (scores - seen.by_fold.mean()) * (seen.by_refit.std() / seen.by_fold.std()) + seen.by_refit.mean()
    # New rows spread less widely than memorised ones. More rows narrow the difference, at most as their square root.
    ratio = max(seen.by_fold.std() / scores.std(), 1.0)
    return np.asarray(moved.mean() + (moved - moved.mean()) * min(ratio ** (1 - seen.share), seen.share**-0.5), float)
