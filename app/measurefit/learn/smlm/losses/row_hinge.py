"""A smoothed hinge on each row: R(t) = Σ price of the row's class · h(1 − yt).

h(z) = u·(z + μ(1 − u)/2) with slope u = clip(½ + z/μ, 0, 1). It lies above the hinge, and is the hinge at μ = 0.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.compiled import compiled
from measurefit.learn.executor import Executor, add
from measurefit.learn.shards import BinaryProblem, Shard
from measurefit.learn.smlm.basis import Basis, Linear
from measurefit.learn.smlm.curvature import Sampling, draw, gram
from measurefit.learn.smlm.objective import Gradient, LossEvaluation, ScoredClass, scored_classes


@dataclass(frozen=True)
class RowHinge:
    miss_price: float
    alarm_price: float
    positives: int
    negatives: int
    smoothing: float
    has_intercept: ClassVar[bool] = True

    def smoothed(self, smoothing: float) -> Self:
        return replace(self, smoothing=smoothing)

    def row_prices(self) -> tuple[float, float]:
        return self.miss_price, self.alarm_price

    def best_constant(self) -> float:
        # The derivative is piecewise linear, and bends only where a class enters or leaves the curved part.
        half = self.smoothing / 2
        bends = np.sort([1 - half, 1 + half, -1 - half, -1 + half])
        up, down = (np.clip(0.5 + (1 - sign * bends) / self.smoothing, 0, 1) for sign in (1, -1))
        derivative = self.alarm_price * self.negatives * down - self.miss_price * self.positives * up
        return float(np.interp(0, derivative, bends))

    def value(self, executor: Executor, rows: BinaryProblem, model: Linear) -> float:
        return executor.map_reduce(shard_value, (self, rows, model), add)

    def value_of(self, positives: Floats, negatives: Floats) -> float:
        sides = (positives, 1.0, self.miss_price), (negatives, -1.0, self.alarm_price)
        return sum(row_hinges(np.zeros(len(side[0]), np.int32), *side, float(self.smoothing))[3] for side in sides)

    def derivatives(self, executor: Executor, rows: BinaryProblem, model: Linear) -> "RowDerivatives":
        return RowDerivatives(self, rows, model)

    def survey(
        self, executor: Executor, rows: BinaryProblem, basis: Basis, model: Linear, sampling: Sampling | None
    ) -> LossEvaluation:
        up, down, value, sharp, hessian, importance = executor.map_reduce(
            shard_totals, (self, rows, basis, model, sampling), add
        )

        def mixed(a: float, b: float) -> Gradient:
            gradient = a * up.gradient + b * down.gradient
            return Gradient(gradient, a * up.mass + b * down.mass, a * a * up.squares + b * b * down.squares)

        least = min(up.mass, down.mass)
        balanced = mixed(least / max(up.mass, 1e-300), least / max(down.mass, 1e-300))
        return LossEvaluation(value, sharp, mixed(1, 1), balanced, None if sampling is None else hessian, importance)

    def hinges(self, shard: Shard, rows: BinaryProblem, model: Linear) -> list["Hinges"]:
        def of(scored: ScoredClass, sign: float, price: float) -> Hinges:
            return Hinges(*row_hinges(scored.rows, scored.scores, sign, price, float(self.smoothing)))

        up, down = scored_classes(shard, rows, model)
        return [of(up, 1.0, self.miss_price), of(down, -1.0, self.alarm_price)]


class RowDerivatives(NamedTuple):
    loss: RowHinge
    rows: BinaryProblem
    model: Linear

    def by_class(self, shard: Shard) -> list[tuple[Integers, Floats]]:
        return [(side.rows, side.derivatives) for side in self.loss.hinges(shard, self.rows, self.model)]


class Hinges(NamedTuple):
    """One class of one shard. The arrays leave out the rows that are safely past the margin."""

    rows: Integers
    derivatives: Floats
    curvatures: Floats
    value: float
    sharp_value: float
    mass: float
    squares: float


class Totals(NamedTuple):
    up: Gradient
    down: Gradient
    value: float
    sharp_value: float
    hessian: Floats
    importance: float


def shard_value(shard: Shard, argument: tuple[RowHinge, BinaryProblem, Linear]) -> float:
    loss, rows, model = argument
    return sum(side.value for side in loss.hinges(shard, rows, model))


def shard_totals(shard: Shard, argument: tuple[RowHinge, BinaryProblem, Basis, Linear, Sampling | None]) -> Totals:
    loss, rows, basis, model, sampling = argument
    up, down = sides = loss.hinges(shard, rows, model)
    slopes = [Gradient(basis.sums(shard.features, s.rows, s.derivatives), s.mass, s.squares) for s in sides]
    active, curvatures = np.concatenate([up.rows, down.rows]), np.concatenate([up.curvatures, down.curvatures])
    drawn = draw(shard, basis, active, curvatures, sampling)
    hessian: Floats = np.empty(0)
    if sampling is not None:
        hessian = gram(shard, basis, sampling, active[drawn.places], curvatures[drawn.places] * drawn.weights)
    return Totals(
        slopes[0], slopes[1], up.value + down.value, up.sharp_value + down.sharp_value, hessian, drawn.importance
    )


@compiled
def row_hinges(
    rows: Integers, scores: Floats, sign: float, price: float, smoothing: float
) -> tuple[Integers, Floats, Floats, float, float, float, float]:
    value = sharp = mass = squares = 0.0
    slopes = np.empty(len(rows) + 1)
    for i in range(len(rows)):
        z = 1 - sign * scores[i]
        slopes[i] = u = min(max(0.5 + z / smoothing, 0.0), 1.0)
        value += u * (z + smoothing * (1 - u) / 2)
        sharp += max(z, 0.0)
        mass += u
        squares += u * u
    active, count = np.empty(len(rows) + 1, np.int32), np.uint64(0)
    for i in range(len(rows)):
        u = slopes[i]
        active[count], slopes[count] = rows[i], u
        count += np.uint64(u > 0)
    slopes = slopes[:count]
    curvatures = np.empty(len(slopes))
    for i in range(len(slopes)):
        curvatures[i] = price / smoothing * (slopes[i] < 1)
        slopes[i] *= -sign * price
    return active[:count], slopes, curvatures, price * value, price * sharp, price * mass, price * squares
