"""Proximal Newton on a working set of terms, for a smoothed hinge.

It minimises R(t) + Σ price·|weight|. A round brings the gradient of every term and the Hessian of the working set;
the step solves that small lasso. It stops when the relative duality gap is at most `tol`.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from measurefit.arrays import Flags, Floats, Integers
from measurefit.learn.executor import Executor
from measurefit.learn.smlm.curvature import MOST_PRECISE, Sampling, sample_size
from measurefit.learn.smlm.objective import Gradient, LossEvaluation, Objective, Solution
from measurefit.learn.smlm.solvers.small_lasso import small_lasso

MOST_STEPS = 200
MOST_NEWCOMERS = 1000
DAMP = 0.3
GROWTH = 0.4
ROUGH = 0.02


@dataclass(frozen=True)
class Iterate:
    """A point with its survey. That does not depend on the prices, so the next λ of a path starts with no round."""

    weights: Floats
    survey: LossEvaluation
    terms: Integers
    """Those that the survey's Hessian covers."""
    damping: float = 1e-4

    def with_terms(self, kept: Flags, added: int) -> "Iterate":
        """For a basis that has only the `kept` terms, and then some new ones, which the next survey will take in."""

        def widened(slopes: Gradient) -> Gradient:
            return slopes._replace(gradient=np.concatenate([slopes.gradient[kept], np.full(added, 1e20)]))

        inside, survey = kept[self.terms], self.survey
        hessian = survey.hessian if survey.hessian is None or inside.all() else survey.hessian[inside][:, inside]
        survey = survey._replace(slopes=widened(survey.slopes), balanced=widened(survey.balanced), hessian=hessian)
        terms = (kept.cumsum() - 1)[self.terms[inside]]
        return Iterate(np.concatenate([self.weights[kept], np.zeros(added)]), survey, terms, self.damping)


class Step(NamedTuple):
    move: Floats
    slope: float
    """The objective's change along the move, to first order."""
    gain: float
    """The fall that the quadratic model expects."""


def iterate_at(executor: Executor, objective: Objective, weights: Floats, near: Iterate | None = None) -> Iterate:
    """Survey a point. The working set and the sampling come from a position `near` it, or else from one more round."""
    if near is None:
        near = Iterate(weights, objective.survey(executor, weights), np.zeros(1, np.int64))
    return surveyed(executor, objective, weights, near, 1.0)


def surveyed(executor: Executor, objective: Objective, weights: Floats, near: Iterate, effort: float) -> Iterate:
    rows = sum(executor.shard_rows)
    terms = working_set(objective, weights, near.survey.slopes.gradient, rows)
    rate = effort * sample_size(len(terms), rows) / max(near.survey.importance, 1e-100)
    sampling = Sampling(terms, rate, rough=objective.ridge > 0)
    return Iterate(weights, objective.survey(executor, weights, sampling), terms, near.damping)


def working_set(objective: Objective, weights: Floats, gradient: Floats, rows: int) -> Integers:
    """The constant, the terms in use, and some of those nearest to entering, now or at the next λ."""
    used = weights != 0
    used[0] = True
    urgency = np.abs(gradient) / np.maximum(objective.prices, 1e-300)
    waiting = np.flatnonzero((urgency > 0.4) & ~used)
    # The more rows, the dearer a round, and the more a larger Hessian is worth to spare one.
    room = min(int(GROWTH * np.count_nonzero(used) + max(40, 0.4 * rows**0.5)), MOST_NEWCOMERS)
    if len(waiting) > room:
        # Rounded, or the last bits of a sum would decide between equal terms, and so would the sharding.
        rounded = urgency[waiting].astype(np.float32)
        least = np.partition(rounded, -room)[-room]
        waiting = np.concatenate([waiting[rounded > least], waiting[rounded == least]])[:room]
    used[waiting] = True
    return np.flatnonzero(used)


def newton_step(objective: Objective, at: Iterate, accuracy: float) -> Step:
    """No term's optimality condition is off by more than `accuracy` times the least price."""
    assert at.survey.hessian is not None
    terms, hessian, prices = at.terms, at.survey.hessian.copy(order="C"), objective.prices[at.terms]
    old, ridges = at.weights[terms], objective.ridge * (terms > 0)
    gradient = at.survey.slopes.gradient[terms] + ridges * old
    # Terms are collinear, and may have no row on the curved part of the hinge, so the Hessian alone is singular.
    diagonal = np.einsum("ii->i", hessian)
    diagonal[:] = np.abs(diagonal) + ridges + at.damping * objective.basis.squares()[terms]
    prices, slack = np.minimum(prices, 1e100), accuracy * float(np.min(objective.prices[1:], initial=1.0))
    for digits in range(10 if len(terms) <= MOST_PRECISE and not objective.ridge else 6, -3, -1):
        diagonal *= 1 + 10.0**-digits  # rounding can leave it slightly indefinite
        new, definite = small_lasso(hessian, gradient, prices, old, slack)
        if definite:
            break
    change, move = new - old, np.zeros_like(at.weights)
    move[terms] = change
    slope = float(gradient @ change + prices @ (np.abs(new) - np.abs(old)))
    return Step(move, slope, -slope - float(change @ hessian @ change) / 2)


def take_step(executor: Executor, objective: Objective, at: Iterate, step: Step, effort: float) -> tuple[Iterate, int]:
    """The next position, and the rounds that it took. Most steps are taken whole, so that is surveyed at once."""
    before = at.survey.value + objective.penalty(at.weights)
    noise = 1e-6 * before

    trial = surveyed(executor, objective, at.weights + step.move, at, effort)
    value, stride, rounds = trial.survey.value + objective.penalty(trial.weights), 1.0, 1
    while value > before + 0.01 * stride * step.slope + noise and rounds < 30:
        parabola = -step.slope * stride / (2 * (value - before - stride * step.slope))
        stride *= min(max(parabola, 0.1), 0.5)
        value, rounds = objective.value(executor, at.weights + stride * step.move), rounds + 1
    if stride < 1:
        trial = surveyed(executor, objective, at.weights + stride * step.move, at, effort)
        # Rows entered the curved band that the model could not see. Damp the next step to about this one's length.
        curvature = step.gain / float(step.move**2 @ objective.basis.squares())
        return replace(trial, damping=max(4 * at.damping, DAMP * curvature / stride)), rounds + 1
    return replace(trial, damping=max(at.damping / 10, 1e-12)), rounds


def is_complete(objective: Objective, at: Iterate) -> bool:
    """Whether no term outside the working set is clearly worth its price."""
    wanted = np.abs(at.survey.slopes.gradient) > 1.3 * objective.prices
    wanted[at.terms] = False
    return not wanted.any()


def newton(
    executor: Executor, objective: Objective, at: Iterate, tol: float, *, prove: bool = True
) -> tuple[Solution, Iterate]:
    """Without `prove` it also stops once a step promises less than `tol`, which comes rounds before the gap does."""
    lower, rounds = 0.0, 0
    for steps in range(MOST_STEPS + 1):
        value = at.survey.value + objective.penalty(at.weights)
        lower = max(lower, objective.lower_bound(at.survey, objective.loss.smoothing))
        if value - lower <= tol * value or steps == MOST_STEPS or executor.monitor.out_of_time():
            break
        if at.survey.hessian is None:
            at, rounds = iterate_at(executor, objective, at.weights, at), rounds + 1
        step = newton_step(objective, at, tol / 10 if prove else ROUGH)
        if not prove and steps and step.gain <= tol * value and is_complete(objective, at):
            break
        # Slow progress is the sampled Hessian's fault as often as not.
        at, spent = take_step(executor, objective, at, step, 2.0 ** min(max(steps - 1, 0), 30))
        rounds += spent
    return Solution(at.weights, value, lower, rounds), at
