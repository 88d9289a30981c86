"""SMLM's objective in margin units, R(t) + Σ price·|weight|, and what solvers learn about it in a round.

The paper's objective, ½‖w‖₁ + C·R, is C times this one, with weights S·w and a price of λ = 1/(2CS) on each.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.executor import Executor
from measurefit.learn.shards import BinaryProblem, Shard
from measurefit.learn.smlm import loops
from measurefit.learn.smlm.basis import Basis, Linear
from measurefit.learn.smlm.curvature import Sampling

SHARPEST = 1e-7
"""The smoothing that stands for none where a solver wants a subgradient."""


class Gradient(NamedTuple):
    """The slopes u of the hinges at a point, in sum. For each a in [0, 1], they give a plane below the loss:

    R(t) ≥ a·mass + μ/2·(a·mass − a²·squares) + a·gradient·weights
    """

    gradient: Floats
    mass: float
    squares: float

    def offset(self, smoothing: float, share: float = 1.0) -> float:
        return share * self.mass + smoothing / 2 * (share * self.mass - share**2 * self.squares)


class LossEvaluation(NamedTuple):
    """The loss at one point."""

    value: float
    sharp_value: float
    """Without smoothing."""
    slopes: Gradient
    balanced: Gradient
    """Scaled so that both classes have the same mass: only then does the plane hold for every intercept."""
    hessian: Floats | None = None
    importance: float = 0.0


class Derivatives(Protocol):
    """All that a shard needs to know the loss's derivative in each row's score, at one point."""

    def by_class(self, shard: Shard) -> list[tuple[Integers, Floats]]:
        """For the positives and for the negatives: the rows whose derivative is not zero, and those derivatives."""


class Loss(Protocol):
    @property
    def smoothing(self) -> float: ...

    def smoothed(self, smoothing: float) -> Self: ...

    @property
    def has_intercept(self) -> bool:
        """False where adding a constant to every score changes nothing."""

    def best_constant(self) -> float:
        """The best score for all rows alike."""

    def row_prices(self) -> tuple[float, float]:
        """Weights for a positive and a negative row such that Σ weight · z zᵀ / μ bounds the Hessian."""

    def value(self, executor: Executor, rows: BinaryProblem, model: Linear) -> float: ...

    def value_of(self, positives: Floats, negatives: Floats) -> float:
        """The loss of scores that are at hand."""

    def derivatives(self, executor: Executor, rows: BinaryProblem, model: Linear) -> Derivatives: ...

    def survey(
        self, executor: Executor, rows: BinaryProblem, basis: Basis, model: Linear, sampling: Sampling | None
    ) -> LossEvaluation: ...


@dataclass(frozen=True)
class Objective:
    loss: Loss
    rows: BinaryProblem
    basis: Basis
    prices: Floats
    """For each term: λ, or 0 for a free intercept, or infinity for a term that must stay out."""
    ridge: float = 0.0
    """Adds ridge/2 · weight² for each term but the constant. Only Newton's solver takes one."""

    def penalty(self, weights: Floats) -> float:
        used = np.flatnonzero(weights)
        sizes = np.abs(weights[used])
        return float(self.prices[used] @ sizes + self.ridge / 2 * (sizes @ (sizes * (used > 0))))

    def survey(self, executor: Executor, weights: Floats, sampling: Sampling | None = None) -> LossEvaluation:
        return self.loss.survey(executor, self.rows, self.basis, self.basis.linear(weights), sampling)

    def loss_at(self, executor: Executor, weights: Floats) -> float:
        return self.loss.value(executor, self.rows, self.basis.linear(weights))

    def value(self, executor: Executor, weights: Floats) -> float:
        return self.loss_at(executor, weights) + self.penalty(weights)

    def lower_bound(self, survey: LossEvaluation, smoothing: float) -> float:
        """A value that the optimum at this smoothing cannot be below: the plane, flattened until no term pays."""
        slopes = survey.balanced if self.prices[0] == 0 else survey.slopes
        pulls, prices = np.abs(slopes.gradient[1:]), self.prices[1:]
        bound = slopes.offset(smoothing, 1 / np.max(pulls / prices, initial=1.0))
        if self.ridge:
            excess = np.maximum(pulls - prices, 0)
            bound = max(bound, slopes.offset(smoothing) - float(excess @ excess) / (2 * self.ridge))
        return bound


class Solution(NamedTuple):
    weights: Floats
    objective: float
    lower_bound: float
    rounds: int

    @property
    def gap(self) -> float:
        return max(1 - self.lower_bound / self.objective, 0.0) if self.objective > 0 else 0.0


class ScoredClass(NamedTuple):
    rows: Integers
    scores: Floats


def scored_classes(shard: Shard, rows: BinaryProblem, model: Linear) -> tuple[ScoredClass, ScoredClass]:
    """A shard's positive rows and its negative ones, with their scores."""
    up, down = loops.split_rows(shard.members(rows.parts), shard.labels, rows.positive)
    return ScoredClass(up, model.scores(shard.features, up)), ScoredClass(down, model.scores(shard.features, down))
