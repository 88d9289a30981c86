"""The exact hinge, as the limit of smoothed ones.

It minimises the unsmoothed R(t) + Σ price·|weight| by Newton steps on a smoothing that shrinks whenever it, and not
the solver, holds the gap open. Smoothed slopes give planes below the exact loss too, so it stops on the exact gap.
"""

from dataclasses import replace

import numpy as np

from measurefit.arrays import Floats
from measurefit.learn.executor import Executor
from measurefit.learn.smlm.objective import SHARPEST, Objective, Solution
from measurefit.learn.smlm.solvers.newton import iterate_at, newton_step, take_step

MOST_STEPS = 1000
SHRINK = 0.3


def continuation(executor: Executor, objective: Objective, start: Floats, tol: float) -> Solution:
    objective = replace(objective, loss=objective.loss.smoothed(1.0))
    at, rounds, effort = iterate_at(executor, objective, start), 2, 1.0
    best, upper, lower, earlier = start, np.inf, 0.0, None
    for _ in range(MOST_STEPS):
        penalty, smoothing = objective.penalty(at.weights), objective.loss.smoothing
        if at.survey.sharp_value + penalty < upper:
            best, upper = at.weights, at.survey.sharp_value + penalty
        lower = max(lower, objective.lower_bound(at.survey, 0.0))
        if upper - lower <= tol * upper or executor.monitor.out_of_time():
            break
        smoothed_gap = at.survey.value + penalty - objective.lower_bound(at.survey, smoothing)
        exact_gap = at.survey.sharp_value + penalty - objective.lower_bound(at.survey, 0.0)
        if smoothed_gap > 0.5 * exact_gap or smoothing < SHARPEST:
            at, spent = take_step(executor, objective, at, newton_step(objective, at, tol / 10), effort)
            rounds, effort = rounds + spent, min(1.5 * effort, 1e9)
            continue
        # Near the limit the optimum is linear in the smoothing, so the last two predict the next.
        guess = at.weights if earlier is None else at.weights + SHRINK * (at.weights - earlier)
        guess, earlier = np.where(guess * at.weights > 0, guess, 0.0), at.weights
        objective = replace(objective, loss=objective.loss.smoothed(SHRINK * smoothing))
        at, rounds, effort = iterate_at(executor, objective, guess, at), rounds + 1, max(effort / 4, 2.0)
    return Solution(best, upper, lower, rounds)
