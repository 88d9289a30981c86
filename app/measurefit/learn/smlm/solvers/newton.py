"""Proximal Newton on a working set of terms, for a smoothed hinge.

It minimises R(t) + Σ λ_j·|w_j| + ridge/2·‖w‖². A round brings the gradient of every term and the Hessian of the working
set, and a step solves the lasso on that quadratic model. It stops when (objective − dual bound)/objective ≤ `tol`,
after `MAX_STEPS`, or at the time limit.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from measurefit.arrays import Flags, Floats, Integers
from measurefit.learn.executor import Executor
from measurefit.learn.smlm.curvature import Sampling, hessian_dtype, sample_size
from measurefit.learn.smlm.objective import LossEvaluation, Objective, Solution, Tangent
from measurefit.learn.smlm.solvers.small_lasso import small_lasso

MAX_STEPS, MAX_LINE_SEARCH_ROUNDS = 200, 30
MAX_NEW_TERMS, WORKING_SET_GROWTH = 1000, 0.4
DAMPING_SHARE = 0.3
TUNING_ACCURACY = 0.02


@dataclass(frozen=True)
class Iterate:
    """A point with the loss there. That does not depend on λ, so the next λ of a path starts with no round."""

    weights: Floats
    evaluation: LossEvaluation
    terms: Integers
    """The working set, which the evaluation's Hessian covers."""
    damping: float = 1e-4

    def with_terms(self, kept: Flags, added: int) -> "Iterate":
        """For a basis with only the `kept` terms, then some new ones. Huge gradients put those in the working set."""

        def resized(tangent: Tangent) -> Tangent:
            return tangent._replace(gradient=np.concatenate([tangent.gradient[kept], np.full(added, 1e20)]))

        inside, old = kept[self.terms], self.evaluation
        hessian = old.hessian if old.hessian is None or inside.all() else old.hessian[inside][:, inside]
        evaluation = old._replace(tangent=resized(old.tangent), balanced=resized(old.balanced), hessian=hessian)
        terms = (kept.cumsum() - 1)[self.terms[inside]]
        return Iterate(np.concatenate([self.weights[kept], np.zeros(added)]), evaluation, terms, self.damping)

    def value(self, objective: Objective) -> float:
        return self.evaluation.value + objective.penalty(self.weights)


class NewtonStep(NamedTuple):
    direction: Floats
    derivative: float
    """The objective's change along the direction, to first order."""
    decrease: float
    """The fall in the objective that the quadratic model predicts."""


def newton(
    executor: Executor, objective: Objective, iterate: Iterate, tol: float, *, certify: bool = True
) -> tuple[Solution, Iterate]:
    """Without `certify` it also stops once a step predicts less than `tol`, which comes rounds before the gap does."""
    lower, rounds = 0.0, 0
    for steps in range(MAX_STEPS + 1):
        value = iterate.value(objective)
        lower = max(lower, objective.lower_bound(iterate.evaluation, objective.loss.smoothing))
        if value - lower <= tol * value or steps == MAX_STEPS or executor.monitor.out_of_time():
            break
        if iterate.evaluation.hessian is None:
            iterate, rounds = iterate_at(executor, objective, iterate.weights, iterate), rounds + 1
        step = newton_step(objective, iterate, tol / 10 if certify else TUNING_ACCURACY)
        if not certify and steps and step.decrease <= tol * value and not has_violators(objective, iterate):
            break
        # Slow progress is the sampled Hessian's fault as often as not.
        oversampling = 2.0 ** min(max(steps - 1, 0), 30)
        iterate, spent = take_step(executor, objective, iterate, step, oversampling)
        rounds += spent
    return Solution(iterate.weights, value, lower, rounds), iterate


def iterate_at(
    executor: Executor, objective: Objective, weights: Floats, near: Iterate | None = None, oversampling: float = 1.0
) -> Iterate:
    """Evaluate a point. The working set and the sampling rate come from an iterate `near` it, or one more round."""
    if near is None:
        near = Iterate(weights, objective.evaluate(executor, weights), np.zeros(1, np.int64))
    rows = sum(executor.shard_rows)
    terms = working_set(objective, weights, near.evaluation.gradient, rows)
    rate = oversampling * sample_size(len(terms), rows) / max(near.evaluation.importance, 1e-100)
    evaluation = objective.evaluate(executor, weights, Sampling(terms, rate, objective.ridge))
    return Iterate(weights, evaluation, terms, near.damping)


def working_set(objective: Objective, weights: Floats, gradient: Floats, rows: int) -> Integers:
    """The constant, the terms in use, and some of those nearest to entering, now or at the next λ."""
    used = weights != 0
    used[0] = True
    ratios = np.abs(gradient) / np.maximum(objective.lambdas, 1e-300)
    entering = np.flatnonzero((ratios > 0.4) & ~used)
    # The more rows, the slower a round, and the more a larger Hessian is worth to spare one.
    limit = min(int(WORKING_SET_GROWTH * np.count_nonzero(used) + max(40, 0.4 * rows**0.5)), MAX_NEW_TERMS)
    if len(entering) > limit:
        # Rounded, or the last bits of a sum would decide between equal terms, and so would the sharding.
        rounded = ratios[entering].astype(np.float32)
        least = np.partition(rounded, -limit)[-limit]
        entering = np.concatenate([entering[rounded > least], entering[rounded == least]])[:limit]
    used[entering] = True
    return np.flatnonzero(used)


def has_violators(objective: Objective, iterate: Iterate) -> bool:
    """Whether some term outside the working set has a gradient clearly above its λ."""
    violating = np.abs(iterate.evaluation.gradient) > 1.3 * objective.lambdas
    violating[iterate.terms] = False
    return bool(violating.any())


def newton_step(objective: Objective, iterate: Iterate, accuracy: float) -> NewtonStep:
    """Minimise the quadratic model, until no optimality condition is off by more than `accuracy` times the least λ."""
    assert iterate.evaluation.hessian is not None
    terms, hessian = iterate.terms, iterate.evaluation.hessian.copy(order="C")
    old, ridges = iterate.weights[terms], objective.ridge * (terms > 0)
    gradient = iterate.evaluation.gradient[terms] + ridges * old
    # Terms are collinear, and may have no row on the curved part of the hinge, so the Hessian alone is singular.
    diagonal = np.einsum("ii->i", hessian)
    diagonal[:] = np.abs(diagonal) + ridges + iterate.damping * objective.basis.squares()[terms]
    lambdas = np.minimum(objective.lambdas[terms], 1e100)
    tolerance = accuracy * float(np.min(objective.lambdas[1:], initial=1.0))
    trusted_digits = 10 if hessian_dtype(terms, objective.ridge) is np.float64 else 6
    for digits in range(trusted_digits, -3, -1):
        diagonal *= 1 + 10.0**-digits  # rounding can leave it slightly indefinite
        new, definite = small_lasso(hessian, gradient, lambdas, old, tolerance)
        if definite:
            break
    change, direction = new - old, np.zeros_like(iterate.weights)
    direction[terms] = change
    derivative = float(gradient @ change + lambdas @ (np.abs(new) - np.abs(old)))
    return NewtonStep(direction, derivative, -derivative - float(change @ hessian @ change) / 2)


def take_step(
    executor: Executor, objective: Objective, iterate: Iterate, step: NewtonStep, oversampling: float
) -> tuple[Iterate, int]:
    """The next iterate, by backtracking to Armijo's condition, and the rounds that it took.

    Most steps are taken whole, so the first trial brings a gradient and a Hessian at once.
    """
    before = iterate.value(objective)
    noise = 1e-6 * before
    trial = iterate_at(executor, objective, iterate.weights + step.direction, iterate, oversampling)
    value, size, rounds = trial.value(objective), 1.0, 1
    while value > before + 0.01 * size * step.derivative + noise and rounds < MAX_LINE_SEARCH_ROUNDS:
        vertex = -step.derivative * size / (2 * (value - before - size * step.derivative))
        size *= min(max(vertex, 0.1), 0.5)
        value, rounds = objective.value(executor, iterate.weights + size * step.direction), rounds + 1
    if size == 1:
        return replace(trial, damping=max(iterate.damping / 10, 1e-12)), rounds
    trial = iterate_at(executor, objective, iterate.weights + size * step.direction, iterate, oversampling)
    # Rows entered the curved band that the model could not see. Damp the next step to about this one's length.
    curvature = step.decrease / float(step.direction**2 @ objective.basis.squares())
    return replace(trial, damping=max(4 * iterate.damping, DAMPING_SHARE * curvature / size)), rounds + 1
