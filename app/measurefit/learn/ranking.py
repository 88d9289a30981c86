"""Scores with known labels, sorted once: every curve, threshold and calibration is read from them."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from measurefit.arrays import Flags, Floats, Integers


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


class Clumps(NamedTuple):
    """A few hundred weighted scores that stand for all."""

    scores: Floats
    weights: Floats
    positive: Flags


def sigmoid(x: Floats) -> Floats:
    chances: Floats = 1 / (1 + np.exp(np.minimum(-x, 700)))
    return chances


@dataclass(frozen=True)
class Ranking:
    positives: Floats
    """Sorted upwards, as are the negatives. Only counts and cuts make sense where one is empty."""
    negatives: Floats

    @classmethod
    def of(cls, scores: Floats, positive: Flags) -> Self:
        return cls(np.sort(scores[positive]), np.sort(scores[~positive]))

    @classmethod
    def of_both_classes(cls, scores: Floats, positive: Flags) -> Self | None:
        return cls.of(scores, positive) if positive.any() and not positive.all() else None

    def counts(self, cuts: Floats | float) -> Counts:
        """The outcome of flagging every score that is at least the cut."""
        p, n = len(self.positives), len(self.negatives)
        return Counts(p - np.searchsorted(self.positives, cuts), n - np.searchsorted(self.negatives, cuts), p, n)

    def auroc(self) -> float:
        return float(share_below(self.negatives, self.positives).mean())

    def kth_highest(self, k: int) -> float:
        top = np.concatenate([self.positives[-k:], self.negatives[-k:]])
        return float(np.partition(top, -k)[-k])

    def top(self, k: int) -> tuple[float, float]:
        """The k-th highest score, and the share of the rows tied at it that make up exactly k."""
        cut = self.kth_highest(k)
        counts = self.counts(np.array([cut, np.nextafter(cut, np.inf)]))
        reached, passed = counts.hits + counts.alarms
        return cut, float((k - passed) / (reached - passed))

    def cut_flagging(self, count: float) -> float:
        """The cut that flags nearest to `count` rows, midway between two scores."""
        cut = self.kth_highest(min(max(round(count), 1), len(self.positives) + len(self.negatives)))
        either = np.array([cut, np.nextafter(cut, np.inf)])
        counts = self.counts(either)
        return self.midway(float(either[np.abs(counts.hits + counts.alarms - count).argmin()]))

    def midway(self, cut: float) -> float:
        """A cut with the same labels that rests on no score, where rounding could tip a row."""
        places = [(scores, np.searchsorted(scores, cut)) for scores in (self.positives, self.negatives)]
        below = [float(scores[at - 1]) for scores, at in places if at > 0]
        above = [float(scores[at]) for scores, at in places if at < len(scores)]
        if below and above:
            return (max(below) + min(above)) / 2
        return max(below) + 1 if below else min(above) - 1

    @cached_property
    def clumps(self) -> Clumps:
        """Runs of neighbouring scores: single rows where a class faces the other, and longer runs further away."""
        sides = (self.positives, self.negatives[::-1])
        edges = [run_edges(len(scores)) for scores in sides]
        weights = np.concatenate([edge[1:] - edge[:-1] for edge in edges]).astype(float)
        sums = np.concatenate([np.add.reduceat(scores, edge[:-1]) for scores, edge in zip(sides, edges, strict=True)])
        return Clumps(sums / weights, weights, np.arange(len(weights)) < len(edges[0]) - 1)

    def smoothed_counts(self, cuts: Floats) -> Counts:
        """Counts with each label softened, because the exact peak of a measure over cuts is mostly noise.

        The blur is a small share of the classes' spread, and narrows as the rarer class grows. The commoner class can
        stretch far beyond the rarer one, and that says nothing of the scores near a cut.
        """
        p, n = len(self.positives), len(self.negatives)
        rarer, commoner = map(middle_spread, sorted((self.positives, self.negatives), key=len))
        width = 0.15 * (rarer + min(commoner, 2 * rarer)) * min(p, n) ** -0.2 + 1e-9
        scores, weights, positive = self.clumps
        flagged = np.tanh(((scores - cuts[:, None]) / (2 * width)).astype(np.float32))
        return Counts((p + flagged @ (weights * positive)) / 2, (n + flagged @ (weights * ~positive)) / 2, p, n)

    def trial_cuts(self) -> Floats:
        """Cuts from flagging every row to flagging none, closest together where the positives are."""
        up, down = trial_places(len(self.positives), len(self.negatives))
        inner = np.unique(np.concatenate([self.positives[up], self.negatives[down]]))
        reach = inner[-1] - inner[0] + 1
        return np.concatenate([[inner[0] - reach], (inner[1:] + inner[:-1]) / 2, [inner[-1] + reach]])


def share_below(ordered: Floats, scores: Floats) -> Floats:
    """For each score, the share of `ordered` below it, with ties counted as half."""
    return (np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")) / (2 * len(ordered))


def middle_spread(ordered: Floats) -> float:
    """The standard deviation, were the scores normal. Outliers do not move it."""
    tail = int(0.16 * len(ordered))
    return float(ordered[-1 - tail] - ordered[tail]) / 2


@lru_cache(maxsize=256)
def trial_places(positives: int, negatives: int) -> tuple[Integers, Integers]:
    shares = np.linspace(0, 1, 41)
    return (shares * (positives - 1)).astype(int), -np.round(negatives**shares).astype(int)


@lru_cache(maxsize=256)
def run_edges(count: int) -> Integers:
    """Edges of runs that grow from one row to about a fiftieth of all."""
    return np.unique(np.concatenate([np.geomspace(1, count, 250), np.linspace(0, count, 51)]).round().astype(np.int64))
