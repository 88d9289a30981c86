"""SMLM's objective in margin units, and what a solver learns about it in a round.

With scores t = Σ w_j·(term j) and a loss R:

    minimise over w    R(t) + Σ λ_j·|w_j| + ridge/2·‖w‖²

The paper's objective, ½‖w‖₁ + C·R, is C times this one, with weights S·w and λ = 1/(2CS) for every term.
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

MIN_SMOOTHING = 1e-7
"""The smoothing that stands for none where a solver wants a subgradient."""


class Tangent(NamedTuple):
    """The loss's tangent at a point, from the dual variables there: each hinge's derivative u, in [0, 1].

    Scaling every u by a `scale` in [0, 1] gives a lower bound too: R(t) ≥ offset(μ, scale) + scale·gradient·w.
    """

    gradient: Floats
    dual_sum: float
    """Σ u, with each hinge at its weight in the loss."""
    dual_squares: float
    """Σ u², likewise."""

    def scaled(self, scale: float) -> "Tangent":
        return Tangent(scale * self.gradient, scale * self.dual_sum, scale * scale * self.dual_squares)

    def offset(self, smoothing: float, scale: float = 1.0) -> float:
        return scale * self.dual_sum + smoothing / 2 * (scale * self.dual_sum - scale**2 * self.dual_squares)


class LossEvaluation(NamedTuple):
    """The loss at one point."""

    value: float
    exact_value: float
    """Without smoothing."""
    tangent: Tangent
    balanced: Tangent
    """Scaled so that both classes have the same dual sum: only then does the bound hold for every intercept."""
    hessian: Floats | None = None
    importance: float = 0.0
    """As in `RowSample`. It sets the sampling rate of the next Hessian."""

    @property
    def gradient(self) -> Floats:
        return self.tangent.gradient


class Derivatives(Protocol):
    """All that a shard needs to know the loss's derivative in each row's score, at one point."""

    def by_class(self, shard: Shard) -> list[tuple[Integers, Floats]]:
        """For the positives and for the negatives: the rows whose derivative is not zero, and those derivatives."""


class Loss(Protocol):
    """R(t). Its methods that take an executor cost a round or two."""

    @property
    def smoothing(self) -> float: ...

    def smoothed(self, smoothing: float) -> Self: ...

    @property
    def has_intercept(self) -> bool:
        """False where adding a constant to every score changes nothing."""

    def best_constant(self) -> float:
        """The best score for all rows alike."""

    def curvature_weights(self) -> tuple[float, float]:
        """Weights for a positive and a negative row such that Σ weight · z zᵀ / μ bounds the Hessian."""

    def value(self, executor: Executor, problem: BinaryProblem, model: Linear) -> float: ...

    def value_of(self, positives: Floats, negatives: Floats) -> float:
        """The loss of scores that are at hand."""

    def derivatives(self, executor: Executor, problem: BinaryProblem, model: Linear) -> Derivatives: ...

    def evaluate(
        self, executor: Executor, problem: BinaryProblem, basis: Basis, model: Linear, sampling: Sampling | None
    ) -> LossEvaluation: ...


@dataclass(frozen=True)
class Objective:
    loss: Loss
    problem: BinaryProblem
    basis: Basis
    lambdas: Floats
    """For each term: λ, or 0 for a free intercept, or infinity for a term that must stay out."""
    ridge: float = 0.0
    """Adds ridge/2 · weight² for each term but the constant. Only Newton's solver takes one."""

    def penalty(self, weights: Floats) -> float:
        used = np.flatnonzero(weights)
        sizes = np.abs(weights[used])
        return float(self.lambdas[used] @ sizes + self.ridge / 2 * (sizes @ (sizes * (used > 0))))

    def evaluate(self, executor: Executor, weights: Floats, sampling: Sampling | None = None) -> LossEvaluation:
        return self.loss.evaluate(executor, self.problem, self.basis, self.basis.linear(weights), sampling)

    def loss_at(self, executor: Executor, weights: Floats) -> float:
        return self.loss.value(executor, self.problem, self.basis.linear(weights))

    def value(self, executor: Executor, weights: Floats) -> float:
        return self.loss_at(executor, weights) + self.penalty(weights)

    def lower_bound(self, evaluation: LossEvaluation, smoothing: float) -> float:
        """Dual bound on the optimum at this smoothing: scale the gradient until every |g_j| ≤ λ_j.

        With a ridge, the whole gradient gives a bound too, less the conjugate Σ max(|g_j| − λ_j, 0)²/(2·ridge).
        """
        tangent = evaluation.balanced if self.lambdas[0] == 0 else evaluation.tangent
        sizes, lambdas = np.abs(tangent.gradient[1:]), self.lambdas[1:]
        bound = tangent.offset(smoothing, 1 / np.max(sizes / lambdas, initial=1.0))
        if self.ridge:
            excess = np.maximum(sizes - lambdas, 0)
            bound = max(bound, tangent.offset(smoothing) - float(excess @ excess) / (2 * self.ridge))
        return bound


class Solution(NamedTuple):
    weights: Floats
    objective: float
    lower_bound: float
    rounds: int

    @property
    def gap(self) -> float:
        """The relative duality gap."""
        return max(1 - self.lower_bound / self.objective, 0.0) if self.objective > 0 else 0.0


class ScoredClass(NamedTuple):
    rows: Integers
    scores: Floats


def scored_classes(shard: Shard, problem: BinaryProblem, model: Linear) -> list[ScoredClass]:
    """A shard's positive rows and its negative ones, with their scores."""
    classes = loops.split_rows(shard.members(problem.parts), shard.labels, problem.positive)
    return [ScoredClass(rows, model.scores(shard.features, rows)) for rows in classes]
