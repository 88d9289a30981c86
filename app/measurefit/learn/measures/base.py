"""What every measure says of itself: its value, each row's influence on that, and what SMLM's loss makes of it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import ClassVar, Literal, NamedTuple

from measurefit.arrays import Flags, Floats, Integers
from measurefit.learn.ranking import Ranking


@dataclass(frozen=True)
class HeldOutPredictions:
    """One class against the rest, on held-out rows that are ordered by fold. Each fold has its own model."""

    positive: Flags
    scores: Floats
    flagged: Flags
    fold_edges: Integers

    @cached_property
    def folds(self) -> list[slice]:
        return [slice(start, end) for start, end in pairwise(self.fold_edges)]

    @cached_property
    def rankings(self) -> list[Ranking | None]:
        """None for a fold that lacks a class."""
        return [Ranking.of_both_classes(self.scores[fold], self.positive[fold]) for fold in self.folds]

    def take(self, rows: Integers) -> "HeldOutPredictions":
        """The rows are in ascending order."""
        edges = rows.searchsorted(self.fold_edges)
        return HeldOutPredictions(self.positive[rows], self.scores[rows], self.flagged[rows], edges)


class Measurement(NamedTuple):
    value: float
    by_fold: Floats
    """NaN for a fold that lacks a class."""
    influences: Floats
    """Each row's first-order share of the value's error."""
    supporting: list[Flags]
    """The kinds of row that the value rests on, such as the positive ones and the negative ones."""


@dataclass(frozen=True)
class Measure:
    name: ClassVar[str]
    title: ClassVar[str]
    meaning: ClassVar[str]
    """For the reader of a report."""
    higher_is_better: ClassVar[bool] = True
    ranks: ClassVar[bool]
    """Whether only the order of the scores matters, so that no threshold or intercept does."""
    exact_loss: ClassVar[Literal["rows", "pairs", "tuples"]] = "rows"
    """The form of the paper's loss: a hinge on `rows`, a hinge on `pairs`, or a search over whole label `tuples`."""

    def measure(self, predictions: HeldOutPredictions) -> Measurement:
        raise NotImplementedError

    def best_gain(self, ranking: Ranking) -> float:
        """The value at the best threshold, signed so that higher is better. It ranks candidates, and is no estimate."""
        raise NotImplementedError

    def worst(self) -> float:
        """The far end of the measure's range, which starts at 0."""
        return 1.0

    def quota(self, positives: int, negatives: int) -> int | None:
        """How many rows are flagged, where the measure fixes that."""
        return None

    def class_weights(self, positives: int, negatives: int) -> tuple[float, float]:
        """The weights of a positive and of a negative row in the hinge loss, before it is divided by `scale`."""
        return 1.0, 1.0

    def scale(self, positives: int, negatives: int) -> float:
        """S. Scores are S times the paper's, which puts the margin at 1."""
        return positives + negatives
