"""The exact hinge, as the limit of smoothed ones.

It minimises the unsmoothed R(t) + Σ λ_j·|w_j| by Newton steps. The smoothing shrinks whenever it accounts for half of
the duality gap. A smoothed loss's dual variables bound the exact loss too, so it stops when the exact problem's
relative gap is at most `tol`, after `MAX_STEPS`, or at the time limit.
"""

from dataclasses import replace

import numpy as np

from measurefit.arrays import Floats
from measurefit.learn.executor import Executor
from measurefit.learn.smlm.objective import MIN_SMOOTHING, Objective, Solution
from measurefit.learn.smlm.solvers.newton import iterate_at, newton_step, take_step

MAX_STEPS = 1000
SHRINK = 0.3


def continuation(executor: Executor, objective: Objective, start: Floats, tol: float) -> Solution:
    objective = replace(objective, loss=objective.loss.smoothed(1.0))
    iterate, rounds, oversampling = iterate_at(executor, objective, start), 2, 1.0
    best, upper, lower, previous = start, np.inf, 0.0, None
    for _ in range(MAX_STEPS):
        evaluation, smoothing = iterate.evaluation, objective.loss.smoothing
        penalty = objective.penalty(iterate.weights)
        exact_value, exact_bound = evaluation.exact_value + penalty, objective.lower_bound(evaluation, 0.0)
        if exact_value < upper:
            best, upper = iterate.weights, exact_value
        lower = max(lower, exact_bound)
        if upper - lower <= tol * upper or executor.monitor.out_of_time():
            break
        smoothed_gap = evaluation.value + penalty - objective.lower_bound(evaluation, smoothing)
        if smoothed_gap > 0.5 * (exact_value - exact_bound) or smoothing < MIN_SMOOTHING:
            step = newton_step(objective, iterate, tol / 10)
            iterate, spent = take_step(executor, objective, iterate, step, oversampling)
            rounds, oversampling = rounds + spent, min(1.5 * oversampling, 1e9)
            continue
        # Near the limit the optimum is linear in the smoothing, so the last two predict the next.
        guess = iterate.weights if previous is None else iterate.weights + SHRINK * (iterate.weights - previous)
        guess, previous = np.where(guess * iterate.weights > 0, guess, 0.0), iterate.weights
        objective = replace(objective, loss=objective.loss.smoothed(SHRINK * smoothing))
        iterate = iterate_at(executor, objective, guess, iterate)
        rounds, oversampling = rounds + 1, max(oversampling / 4, 2.0)
    return Solution(best, upper, lower, rounds)
