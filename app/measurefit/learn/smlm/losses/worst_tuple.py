"""The paper's loss where it does not split over rows: the worst of all label tuples.

With m misses and f false alarms the worst tuple flips the m lowest positives and the f highest negatives, so

    R(t) = max over (m, f) of  Δ(m, f) + (sum of the f highest negative t − sum of the m lowest positive t) / S
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.compiled import compiled
from measurefit.learn.executor import Executor, add, concatenate
from measurefit.learn.measures.base import Measure
from measurefit.learn.measures.counts import FBeta
from measurefit.learn.shards import BinaryProblem, Shard
from measurefit.learn.smlm.basis import Basis, Linear
from measurefit.learn.smlm.curvature import Sampling
from measurefit.learn.smlm.objective import LossEvaluation, Tangent, scored_classes


class Margins(NamedTuple):
    """y·t for each class."""

    positives: Floats
    negatives: Floats


class Flip(NamedTuple):
    """Flip the margins below `cut`, and this share of each one at it. Ties then need no order."""

    cut: float
    share: float


class Flips(NamedTuple):
    problem: BinaryProblem
    model: Linear
    sides: tuple[Flip, Flip]
    scale: float

    def by_class(self, shard: Shard) -> list[tuple[Integers, Floats]]:
        found: list[tuple[Integers, Floats]] = []
        for scored, sign, flip in zip(
            scored_classes(shard, self.problem, self.model), (1, -1), self.sides, strict=True
        ):
            margins = sign * scored.scores
            flipped = np.flatnonzero(margins <= flip.cut)
            shares = np.where(margins[flipped] < flip.cut, 1.0, flip.share)
            found.append((scored.rows[flipped], -sign / self.scale * shares))
        return found


@dataclass(frozen=True)
class WorstTuple:
    measure: Measure
    positives: int
    negatives: int
    smoothing: float = 0.0

    @property
    def scale(self) -> float:
        return self.measure.scale(self.positives, self.negatives)

    def smoothed(self, smoothing: float) -> Self:
        """This loss has no smooth form."""
        return self

    def curvature_weights(self) -> tuple[float, float]:
        return 1 / self.scale, 1 / self.scale

    @property
    def has_intercept(self) -> bool:
        return not self.measure.ranks

    def best_constant(self) -> float:
        return -1.0

    def worst(self, executor: Executor, problem: BinaryProblem, model: Linear) -> tuple[float, float, Flips]:
        value, delta, sides = self.worst_of(executor.map_reduce(shard_margins, (problem, model), concatenate))
        return value, delta, Flips(problem, model, sides, self.scale)

    def value_of(self, positives: Floats, negatives: Floats) -> float:
        return self.worst_of(Margins(positives, -negatives))[0]

    def worst_of(self, margins: Margins) -> tuple[float, float, tuple[Flip, Flip]]:
        """R, the worst tuple's Δ, and its flips in each class."""
        positives, negatives = map(np.sort, margins)
        if isinstance(self.measure, FBeta):
            misses, false_alarms, delta = worst_f_tuple(positives, negatives, self.measure.beta**2)
        else:
            # Flagging exactly k ≠ P rows can never match the labels, and that loss has no minimum. So swap at most k.
            most = min(self.measure.quota(len(positives), len(negatives)) or 0, len(positives), len(negatives))
            misses = false_alarms = int(np.count_nonzero(positives[:most] + negatives[:most] < 2))
            delta = 2 * misses / self.scale
        value = delta - (positives[:misses].sum() + negatives[:false_alarms].sum()) / self.scale
        return float(value), delta, (lowest(positives, misses), lowest(negatives, false_alarms))

    def value(self, executor: Executor, problem: BinaryProblem, model: Linear) -> float:
        return self.worst(executor, problem, model)[0]

    def derivatives(self, executor: Executor, problem: BinaryProblem, model: Linear) -> Flips:
        return self.worst(executor, problem, model)[2]

    def evaluate(
        self, executor: Executor, problem: BinaryProblem, basis: Basis, model: Linear, sampling: Sampling | None
    ) -> LossEvaluation:
        value, delta, flips = self.worst(executor, problem, model)
        gradient = executor.map_reduce(shard_gradient, (basis, flips), add)
        tangent = Tangent(gradient, delta, delta)
        # One tuple cannot be balanced, and the bound that always holds is R ≥ 0.
        return LossEvaluation(value, value, tangent, Tangent(np.zeros_like(gradient), 0.0, 0.0))


def lowest(ordered: Floats, count: int) -> Flip:
    if count == 0:
        return Flip(-np.inf, 0.0)
    cut = ordered[count - 1]
    below, through = np.searchsorted(ordered, cut, "left"), np.searchsorted(ordered, cut, "right")
    return Flip(float(cut), float((count - below) / (through - below)))


def shard_margins(shard: Shard, argument: tuple[BinaryProblem, Linear]) -> Margins:
    positives, negatives = scored_classes(shard, *argument)
    return Margins(positives.scores, -negatives.scores)


def shard_gradient(shard: Shard, argument: tuple[Basis, Flips]) -> Floats:
    basis, flips = argument
    return add([basis.sums(shard.features, *side) for side in flips.by_class(shard)])


@compiled
def worst_f_tuple(positives: Floats, negatives: Floats, beta2: float) -> tuple[int, int, float]:
    """The m, f and Δ of the worst tuple for F-beta, from sorted margins.

    The value is concave in f, so for each m the best f is a short climb from the last one.
    """
    scale = (1 + beta2) * len(positives)
    best, best_value, flipped, f = (0, 0, 0.0), -np.inf, 0.0, 0
    for m in range(len(positives) + 1):
        kept, base = (1 + beta2) * (len(positives) - m), scale - m
        while f < len(negatives) and kept / ((base + f) * (base + f + 1)) > negatives[f] / scale:
            flipped += negatives[f]
            f += 1
        while f > 0 and kept / ((base + f - 1) * (base + f)) < negatives[f - 1] / scale:
            f -= 1
            flipped -= negatives[f]
        delta = 1 - kept / (base + f)
        if delta - flipped / scale > best_value:
            best, best_value = (m, f, delta), delta - flipped / scale
        if m < len(positives):
            flipped += positives[m]
    return best
