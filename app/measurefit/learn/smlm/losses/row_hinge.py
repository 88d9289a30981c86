"""A smoothed hinge on each row: R(t) = Σ weight of the row's class · h(1 − yt).

h(z) = u·(z + μ(1 − u)/2), whose derivative is u = clip(½ + z/μ, 0, 1). It lies above the hinge, and is the hinge at
a smoothing μ of 0.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.compiled import compiled
from measurefit.learn.executor import Executor, add
from measurefit.learn.shards import BinaryProblem, Shard
from measurefit.learn.smlm.basis import Basis, Linear
from measurefit.learn.smlm.curvature import Sampling, sampled_hessian
from measurefit.learn.smlm.objective import LossEvaluation, ScoredClass, Tangent, scored_classes


@dataclass(frozen=True)
class RowHinge:
    positive_weight: float
    negative_weight: float
    positives: int
    negatives: int
    smoothing: float
    has_intercept: ClassVar[bool] = True

    def smoothed(self, smoothing: float) -> Self:
        return replace(self, smoothing=smoothing)

    def curvature_weights(self) -> tuple[float, float]:
        return self.positive_weight, self.negative_weight

    def best_constant(self) -> float:
        # The derivative is piecewise linear, and bends only where a class enters or leaves the curved part.
        half = self.smoothing / 2
        kinks = np.sort([1 - half, 1 + half, -1 - half, -1 + half])
        positive, negative = (np.clip(0.5 + (1 - sign * kinks) / self.smoothing, 0, 1) for sign in (1, -1))
        derivative = self.negative_weight * self.negatives * negative - self.positive_weight * self.positives * positive
        return float(np.interp(0, derivative, kinks))

    def value(self, executor: Executor, problem: BinaryProblem, model: Linear) -> float:
        return executor.map_reduce(shard_value, (self, problem, model), add)

    def value_of(self, positives: Floats, negatives: Floats) -> float:
        sides = (positives, 1.0, self.positive_weight), (negatives, -1.0, self.negative_weight)
        return sum(row_hinges(np.zeros(len(side[0]), np.int32), *side, float(self.smoothing))[3] for side in sides)

    def derivatives(self, executor: Executor, problem: BinaryProblem, model: Linear) -> "RowDerivatives":
        return RowDerivatives(self, problem, model)

    def evaluate(
        self, executor: Executor, problem: BinaryProblem, basis: Basis, model: Linear, sampling: Sampling | None
    ) -> LossEvaluation:
        sums = executor.map_reduce(shard_sums, (self, problem, basis, model, sampling), add)
        positive, negative = sums.positive, sums.negative
        least = min(positive.dual_sum, negative.dual_sum)
        balanced = add([each.scaled(least / max(each.dual_sum, 1e-300)) for each in (positive, negative)])
        hessian = None if sampling is None else sums.hessian
        tangent = add([positive, negative])
        return LossEvaluation(sums.value, sums.exact_value, tangent, balanced, hessian, sums.importance)

    def hinges(self, shard: Shard, problem: BinaryProblem, model: Linear) -> list["ClassHinges"]:
        def of(scored: ScoredClass, sign: float, weight: float) -> ClassHinges:
            return ClassHinges(*row_hinges(scored.rows, scored.scores, sign, weight, float(self.smoothing)))

        positive, negative = scored_classes(shard, problem, model)
        return [of(positive, 1.0, self.positive_weight), of(negative, -1.0, self.negative_weight)]


class RowDerivatives(NamedTuple):
    loss: RowHinge
    problem: BinaryProblem
    model: Linear

    def by_class(self, shard: Shard) -> list[tuple[Integers, Floats]]:
        return [(side.rows, side.derivatives) for side in self.loss.hinges(shard, self.problem, self.model)]


class ClassHinges(NamedTuple):
    """One class of one shard. The arrays leave out the rows that are safely past the margin."""

    rows: Integers
    derivatives: Floats
    curvatures: Floats
    value: float
    exact_value: float
    dual_sum: float
    dual_squares: float


class RowHingeSums(NamedTuple):
    positive: Tangent
    negative: Tangent
    value: float
    exact_value: float
    hessian: Floats
    importance: float


def shard_value(shard: Shard, argument: tuple[RowHinge, BinaryProblem, Linear]) -> float:
    loss, problem, model = argument
    return sum(side.value for side in loss.hinges(shard, problem, model))


def shard_sums(shard: Shard, argument: tuple[RowHinge, BinaryProblem, Basis, Linear, Sampling | None]) -> RowHingeSums:
    loss, problem, basis, model, sampling = argument
    positive, negative = loss.hinges(shard, problem, model)
    tangents = [
        Tangent(basis.sums(shard.features, side.rows, side.derivatives), side.dual_sum, side.dual_squares)
        for side in (positive, negative)
    ]
    rows = np.concatenate([positive.rows, negative.rows])
    curvatures = np.concatenate([positive.curvatures, negative.curvatures])
    hessian, importance = sampled_hessian(shard, basis, rows, curvatures, sampling)
    value, exact_value = positive.value + negative.value, positive.exact_value + negative.exact_value
    return RowHingeSums(tangents[0], tangents[1], value, exact_value, hessian, importance)


@compiled
def row_hinges(
    rows: Integers, scores: Floats, sign: float, weight: float, smoothing: float
) -> tuple[Integers, Floats, Floats, float, float, float, float]:
    """The fields of `ClassHinges`."""
    value = exact = dual_sum = dual_squares = 0.0
    duals = np.empty(len(rows) + 1)
    for i in range(len(rows)):
        z = 1 - sign * scores[i]
        duals[i] = u = min(max(0.5 + z / smoothing, 0.0), 1.0)
        value += u * (z + smoothing * (1 - u) / 2)
        exact += max(z, 0.0)
        dual_sum += u
        dual_squares += u * u
    active, count = np.empty(len(rows) + 1, np.int32), np.uint64(0)
    for i in range(len(rows)):
        u = duals[i]
        active[count], duals[count] = rows[i], u
        count += np.uint64(u > 0)
    duals = duals[:count]
    curvatures = np.empty(len(duals))
    for i in range(len(duals)):
        curvatures[i] = weight / smoothing * (duals[i] < 1)
        duals[i] *= -sign * weight
    return active[:count], duals, curvatures, weight * value, weight * exact, weight * dual_sum, weight * dual_squares
