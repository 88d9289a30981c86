"""The cutting-plane method, for any of the losses. Exact F1 needs it: that is no limit of smoothed row hinges.

It minimises R(t) + Σ λ_j·|w_j|. Each round adds a tangent of R to the bundle, whose own optimum is a lower bound. It
stops when (best objective − bound)/best objective ≤ `tol`, after `MAX_ROUNDS`, or at the time limit.
"""

import numpy as np

from measurefit.arrays import Floats
from measurefit.learn.executor import Executor
from measurefit.learn.smlm.objective import Objective, Solution
from measurefit.learn.smlm.solvers.bundle import Bundle

MAX_ROUNDS = 5000


def cutting_plane(executor: Executor, objective: Objective, start: Floats, tol: float) -> Solution:
    bundle = Bundle(objective.lambdas)
    query, step, rounds = start, 0.1, 0
    best, upper, lower = start, np.inf, 0.0
    while True:
        evaluation, rounds = objective.evaluate(executor, query), rounds + 1
        value = evaluation.value + objective.penalty(query)
        # The bundle's minimiser leaps about. Tangents taken near the best point close the gap in far fewer rounds.
        step = min(1.5 * step, 1.0) if value < upper else max(0.8 * step, 0.05)
        if value < upper:
            best, upper = query, value
        bundle.add(evaluation.tangent.offset(objective.loss.smoothing), evaluation.gradient)
        minimiser, bound = bundle.solve()
        lower = max(lower, bound)
        if upper - lower <= tol * upper or rounds >= MAX_ROUNDS or executor.monitor.out_of_time():
            break
        query = best + step * (minimiser - best)
    # The best point is a blend of many, and so has tiny weights on terms that the bundle has set to zero.
    sparse = np.where(minimiser == 0, 0.0, best)
    if (value := objective.value(executor, sparse)) <= max(upper, lower / (1 - tol)):
        best, upper = sparse, value
    return Solution(best, upper, lower, rounds + 1)
