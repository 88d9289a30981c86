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
from measurefit.learn.smlm.objective import Gradient, LossEvaluation, scored_classes


class Margins(NamedTuple):
    """y·t for each class."""

    up: Floats
    down: Floats


class Flip(NamedTuple):
    """Flip the margins below `cut`, and this share of each one at it. Ties then need no order."""

    cut: float
    share: float


class Flips(NamedTuple):
    rows: BinaryProblem
    model: Linear
    sides: tuple[Flip, Flip]
    scale: float

    def by_class(self, shard: Shard) -> list[tuple[Integers, Floats]]:
        found: list[tuple[Integers, Floats]] = []
        for scored, sign, flip in zip(scored_classes(shard, self.rows, self.model), (1, -1), self.sides, strict=True):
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

    def row_prices(self) -> tuple[float, float]:
        return 1 / self.scale, 1 / self.scale

    @property
    def has_intercept(self) -> bool:
        return not self.measure.ranks

    def best_constant(self) -> float:
        return -1.0

    def worst(self, executor: Executor, rows: BinaryProblem, model: Linear) -> tuple[float, float, Flips]:
        value, delta, sides = self.worst_of(executor.map_reduce(shard_margins, (rows, model), concatenate))
        return value, delta, Flips(rows, model, sides, self.scale)

    def value_of(self, positives: Floats, negatives: Floats) -> float:
        return self.worst_of(Margins(positives, -negatives))[0]

    def worst_of(self, margins: Margins) -> tuple[float, float, tuple[Flip, Flip]]:
        """R, the worst tuple's Δ, and its flips in each class."""
        up, down = map(np.sort, margins)
        if isinstance(self.measure, FBeta):
            misses, alarms, delta = worst_f_tuple(up, down, self.measure.beta**2)
        else:
            # Flagging exactly k ≠ P rows can never match the labels, and that loss has no minimum. So swap at most k.
            most = min(self.measure.quota(len(up), len(down)) or 0, len(up), len(down))
            misses = alarms = int(np.count_nonzero(up[:most] + down[:most] < 2))
            delta = 2 * misses / self.scale
        value = delta - (up[:misses].sum() + down[:alarms].sum()) / self.scale
        return float(value), delta, (lowest(up, misses), lowest(down, alarms))

    def value(self, executor: Executor, rows: BinaryProblem, model: Linear) -> float:
        return self.worst(executor, rows, model)[0]

    def derivatives(self, executor: Executor, rows: BinaryProblem, model: Linear) -> Flips:
        return self.worst(executor, rows, model)[2]

    def survey(
        self, executor: Executor, rows: BinaryProblem, basis: Basis, model: Linear, sampling: Sampling | None
    ) -> LossEvaluation:
        value, delta, flips = self.worst(executor, rows, model)
        gradient = executor.map_reduce(shard_gradient, (basis, flips), add)
        slopes = Gradient(gradient, delta, delta)
        # One tuple cannot be balanced, and the plane that always holds is R ≥ 0.
        return LossEvaluation(value, value, slopes, Gradient(np.zeros_like(gradient), 0.0, 0.0))


def lowest(ordered: Floats, count: int) -> Flip:
    if count == 0:
        return Flip(-np.inf, 0.0)
    cut = ordered[count - 1]
    below, through = np.searchsorted(ordered, cut, "left"), np.searchsorted(ordered, cut, "right")
    return Flip(float(cut), float((count - below) / (through - below)))


def shard_margins(shard: Shard, argument: tuple[BinaryProblem, Linear]) -> Margins:
    up, down = scored_classes(shard, *argument)
    return Margins(up.scores, -down.scores)


def shard_gradient(shard: Shard, argument: tuple[Basis, Flips]) -> Floats:
    basis, flips = argument
    return add([basis.sums(shard.features, *side) for side in flips.by_class(shard)])


@compiled
def worst_f_tuple(up: Floats, down: Floats, beta2: float) -> tuple[int, int, float]:
    """The m, f and Δ of the worst tuple for F-beta, from sorted margins.

    The value is concave in f, so for each m the best f is a short climb from the last one.
    """
    scale = (1 + beta2) * len(up)
    best, best_value, flipped, f = (0, 0, 0.0), -np.inf, 0.0, 0
    for m in range(len(up) + 1):
        kept, base = (1 + beta2) * (len(up) - m), scale - m
        while f < len(down) and kept / ((base + f) * (base + f + 1)) > down[f] / scale:
            flipped += down[f]
            f += 1
        while f > 0 and kept / ((base + f - 1) * (base + f)) < down[f - 1] / scale:
            f -= 1
            flipped -= down[f]
        delta = 1 - kept / (base + f)
        if delta - flipped / scale > best_value:
            best, best_value = (m, f, delta), delta - flipped / scale
        if m < len(up):
            flipped += up[m]
    return best
