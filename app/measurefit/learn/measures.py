"""The measures that a model can be judged on. Each says how it is counted, and what SMLM's loss makes of it."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np


class Counts(NamedTuple):
    """A confusion matrix, or arrays of them."""

    hits: Any
    alarms: Any
    """False alarms."""
    positives: Any
    negatives: Any

    @property
    def misses(self) -> Any:
        return self.positives - self.hits


def ratio(part: Any, whole: Any) -> Any:
    """Zero where there is nothing to count."""
    return part / np.maximum(whole, 1e-12)


@dataclass(frozen=True)
class Measure:
    name: ClassVar[str]
    title: ClassVar[str]
    meaning: ClassVar[str]
    """For the reader of a report."""
    higher_is_better: ClassVar[bool] = True
    exact_loss: ClassVar[str] = "rows"
    """The form of the paper's loss: a hinge on `rows`, a hinge on `pairs`, or a search over whole label `tuples`."""
    ranks: ClassVar[bool] = False
    """Whether only the order of the scores matters, so that no threshold or intercept does."""

    def of(self, counts: Counts) -> Any:
        raise NotImplementedError

    def gain(self, counts: Counts) -> Any:
        """The measure, signed so that higher is better."""
        return self.of(counts) if self.higher_is_better else -self.of(counts)

    def worst(self) -> float:
        """The far end of the measure's range, which starts at 0."""
        return 1.0

    def quota(self, positives: int, negatives: int) -> int | None:
        """How many rows are flagged, where the measure fixes that."""
        return None

    def prices(self, positives: int, negatives: int) -> tuple[float, float]:
        """The weights of a positive and of a negative row in the hinge loss, before it is divided by `scale`."""
        return 1.0, 1.0

    def scale(self, positives: int, negatives: int) -> float:
        """S. Scores are S times the paper's, which puts the margin at 1."""
        return positives + negatives


@dataclass(frozen=True)
class Precision(Measure):
    name, title = "precision", "Precision"
    meaning = "The share of alerts that are right."

    def of(self, counts: Counts) -> Any:
        return ratio(counts.hits, counts.hits + counts.alarms)


@dataclass(frozen=True)
class Recall(Measure):
    name, title = "recall", "Recall"
    meaning = "The share of positive rows that are caught."

    def of(self, counts: Counts) -> Any:
        return ratio(counts.hits, counts.positives)


@dataclass(frozen=True)
class Accuracy(Measure):
    name, title = "accuracy", "Accuracy"
    meaning = "The share of rows with the right label."

    def of(self, counts: Counts) -> Any:
        return 1 - ratio(counts.misses + counts.alarms, counts.positives + counts.negatives)


@dataclass(frozen=True)
class BalancedAccuracy(Measure):
    name, title = "balanced_accuracy", "Balanced accuracy"
    meaning = "Accuracy as if the classes were equally common. 0.5 is guessing."

    def of(self, counts: Counts) -> Any:
        return (ratio(counts.hits, counts.positives) + 1 - ratio(counts.alarms, counts.negatives)) / 2

    def prices(self, positives: int, negatives: int) -> tuple[float, float]:
        return (positives + negatives) / (2 * positives), (positives + negatives) / (2 * negatives)


@dataclass(frozen=True)
class Cost(Measure):
    """The mean cost of a row."""

    name, title, higher_is_better = "cost", "Cost per row", False
    meaning = "The mean price of misses and false alarms. Lower is better."
    miss_cost: float
    false_alarm_cost: float = 1.0

    def of(self, counts: Counts) -> Any:
        total = self.miss_cost * counts.misses + self.false_alarm_cost * counts.alarms
        return ratio(total, counts.positives + counts.negatives)

    def worst(self) -> float:
        return max(self.miss_cost, self.false_alarm_cost)

    def prices(self, positives: int, negatives: int) -> tuple[float, float]:
        mean = (self.miss_cost * positives + self.false_alarm_cost * negatives) / (positives + negatives)
        return self.miss_cost / mean, self.false_alarm_cost / mean


@dataclass(frozen=True)
class FBeta(Measure):
    name, title, exact_loss = "fbeta", "F-beta", "tuples"
    meaning = "Balances precision and recall, with more weight on one. 1 is perfect."
    beta: float

    def of(self, counts: Counts) -> Any:
        return ratio((1 + self.beta**2) * counts.hits, self.beta**2 * counts.positives + counts.hits + counts.alarms)

    def prices(self, positives: int, negatives: int) -> tuple[float, float]:
        return self.beta**2, 1.0

    def scale(self, positives: int, negatives: int) -> float:
        return (1 + self.beta**2) * positives


@dataclass(frozen=True)
class F1(FBeta):
    name, title = "f1", "F1"
    meaning = "Balances precision and recall. 1 is perfect."
    beta: float = field(default=1.0, init=False)


@dataclass(frozen=True)
class Auroc(F1):
    """It is read from ranks. Its verdicts, and so its counts and its threshold, are F1's."""

    name, title, exact_loss, ranks = "auroc", "AUROC", "pairs", True
    meaning = "The chance that a positive row outscores a negative one. 0.5 is guessing."

    def scale(self, positives: int, negatives: int) -> float:
        return float(positives) * negatives


@dataclass(frozen=True)
class Prbep(F1):
    """Precision where as many rows are flagged as are positive. There it equals recall, and F1."""

    name, title, exact_loss, ranks = "prbep", "Precision-recall break-even", "rows", True
    meaning = "Precision when as many rows are flagged as are positive."

    def quota(self, positives: int, negatives: int) -> int:
        return positives


@dataclass(frozen=True)
class AtK(Measure):
    """A measure of the highest scores only. k is kept as a share of the rows, so that it suits a fold of any size."""

    exact_loss, ranks = "tuples", True
    share: float

    def quota(self, positives: int, negatives: int) -> int:
        return min(max(round(self.share * (positives + negatives)), 1), positives + negatives)

    def prices(self, positives: int, negatives: int) -> tuple[float, float]:
        # A longer list reaches less likely rows, and a dearer miss moves the hinge's boundary down to them.
        return self.quota(positives, negatives) / positives, 1.0


@dataclass(frozen=True)
class PrecisionAtK(AtK, Precision):
    name, title = "precision_at_k", "Precision at k"
    meaning = "The share of the highest-scored rows that are positive."

    def scale(self, positives: int, negatives: int) -> float:
        return 2 * self.quota(positives, negatives)


@dataclass(frozen=True)
class RecallAtK(AtK, Recall):
    name, title = "recall_at_k", "Recall at k"
    meaning = "The share of positive rows that are among the highest-scored."

    def scale(self, positives: int, negatives: int) -> float:
        return 2 * positives


MEASURES: dict[str, type[Measure]] = {
    measure.name: measure
    for measure in (F1, Auroc, Prbep, Accuracy, FBeta, BalancedAccuracy, PrecisionAtK, RecallAtK, Cost)
}
"""Those that a job can name."""
