"""Measures of a confusion matrix. Counts are pooled over the folds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from measurefit.arrays import Flags, Floats
from measurefit.learn.measures.base import HeldOutPredictions, Measure, Measurement
from measurefit.learn.ranking import Counts, Ranking

NUDGE = 1e-4


def ratio(part: Any, whole: Any) -> Any:
    """Zero where there is nothing to count."""
    return part / np.maximum(whole, 1e-12)


@dataclass(frozen=True)
class CountMeasure(Measure):
    ranks = False

    def of(self, counts: Counts) -> Any:
        raise NotImplementedError

    def gain(self, counts: Counts) -> Any:
        """The measure, signed so that higher is better."""
        return self.of(counts) if self.higher_is_better else -self.of(counts)

    def best_gain(self, ranking: Ranking) -> float:
        return float(np.max(self.gain(ranking.smoothed_counts(ranking.trial_cuts()))))

    def measure(self, predictions: HeldOutPredictions) -> Measurement:
        return self.measure_flagged(predictions, predictions.flagged.astype(float))

    def measure_flagged(self, predictions: HeldOutPredictions, flagged: Floats) -> Measurement:
        """A row may be flagged in part. Its influence is the measure's derivative by the counts that it adds to."""
        positive = predictions.positive
        adds_to = Counts(flagged * positive, flagged * ~positive, positive, ~positive)
        by_fold = np.array([[each[fold].sum() for each in adds_to] for fold in predictions.folds], float)
        total, nudge = by_fold.sum(axis=0), NUDGE * np.eye(4)
        above, below = (self.of(Counts(*counts.T)) for counts in (total + nudge, total - nudge))
        slopes = Counts(*(above - below) / (2 * NUDGE))
        influences = np.where(
            positive, slopes.positives + slopes.hits * flagged, slopes.negatives + slopes.alarms * flagged
        )
        folds = Counts(*by_fold.T)
        values = np.where(folds.positives > 0, self.of(folds), np.nan)
        return Measurement(float(self.of(Counts(*total))), values, influences, self.supporting(positive, flagged > 0))

    def supporting(self, positive: Flags, flagged: Flags) -> list[Flags]:
        return [positive, ~positive]


@dataclass(frozen=True)
class Precision(CountMeasure):
    name, title = "precision", "Precision"
    meaning = "The share of alerts that are right."

    def of(self, counts: Counts) -> Any:
        return ratio(counts.hits, counts.hits + counts.alarms)

    def supporting(self, positive: Flags, flagged: Flags) -> list[Flags]:
        return [flagged]


@dataclass(frozen=True)
class Recall(CountMeasure):
    name, title = "recall", "Recall"
    meaning = "The share of positive rows that are caught."

    def of(self, counts: Counts) -> Any:
        return ratio(counts.hits, counts.positives)


@dataclass(frozen=True)
class Accuracy(CountMeasure):
    name, title = "accuracy", "Accuracy"
    meaning = "The share of rows with the right label."

    def of(self, counts: Counts) -> Any:
        return 1 - ratio(counts.misses + counts.alarms, counts.positives + counts.negatives)

    def supporting(self, positive: Flags, flagged: Flags) -> list[Flags]:
        return [np.ones_like(positive)]


@dataclass(frozen=True)
class BalancedAccuracy(CountMeasure):
    name, title = "balanced_accuracy", "Balanced accuracy"
    meaning = "Accuracy as if the classes were equally common. 0.5 is guessing."

    def of(self, counts: Counts) -> Any:
        return (ratio(counts.hits, counts.positives) + 1 - ratio(counts.alarms, counts.negatives)) / 2

    def class_weights(self, positives: int, negatives: int) -> tuple[float, float]:
        return (positives + negatives) / (2 * positives), (positives + negatives) / (2 * negatives)


@dataclass(frozen=True)
class Cost(CountMeasure):
    """The mean cost of a row."""

    name, title, higher_is_better = "cost", "Cost per row", False
    meaning = "The mean cost of misses and false alarms. Lower is better."
    miss_cost: float
    false_alarm_cost: float = 1.0

    def of(self, counts: Counts) -> Any:
        total = self.miss_cost * counts.misses + self.false_alarm_cost * counts.alarms
        return ratio(total, counts.positives + counts.negatives)

    def worst(self) -> float:
        return max(self.miss_cost, self.false_alarm_cost)

    def class_weights(self, positives: int, negatives: int) -> tuple[float, float]:
        mean = (self.miss_cost * positives + self.false_alarm_cost * negatives) / (positives + negatives)
        return self.miss_cost / mean, self.false_alarm_cost / mean


@dataclass(frozen=True)
class FBeta(CountMeasure):
    name, title, exact_loss = "fbeta", "F-beta", "tuples"
    meaning = "Balances precision and recall, with more weight on one. 1 is perfect."
    beta: float

    def of(self, counts: Counts) -> Any:
        return ratio((1 + self.beta**2) * counts.hits, self.beta**2 * counts.positives + counts.hits + counts.alarms)

    def class_weights(self, positives: int, negatives: int) -> tuple[float, float]:
        return self.beta**2, 1.0

    def scale(self, positives: int, negatives: int) -> float:
        return (1 + self.beta**2) * positives


@dataclass(frozen=True)
class F1(FBeta):
    name, title = "f1", "F1"
    meaning = "Balances precision and recall. 1 is perfect."
    beta: float = field(default=1.0, init=False)


def measure_of_labels(measure: Measure) -> CountMeasure:
    """What a job's labels are tuned for. A measure of ranks does not depend on them, so there it is F1."""
    return measure if isinstance(measure, CountMeasure) else F1()
