"""Cutting planes, for any of the losses. Exact F1 needs them: it is not a limit of smoothed row hinges.

It minimises R(t) + Σ price·|weight|. Each round adds a plane that touches R; the planes' own optimum is a lower
bound, and it stops when that is within `tol` of the best point.
"""

import numpy as np

from measurefit.arrays import Floats
from measurefit.learn.executor import Executor
from measurefit.learn.smlm.objective import Objective, Solution
from measurefit.learn.smlm.solvers.bundle import Bundle

MOST_ROUNDS = 5000


def cutting_plane(executor: Executor, objective: Objective, start: Floats, tol: float) -> Solution:
    bundle, query, reach, rounds = Bundle(objective.prices), start, 0.1, 0
    best, upper, lower = start, np.inf, 0.0
    while True:
        survey, rounds = objective.survey(executor, query), rounds + 1
        value = survey.value + objective.penalty(query)
        # The planes' optimum leaps about. Planes taken near the best point close the gap in far fewer rounds.
        reach = min(1.5 * reach, 1.0) if value < upper else max(0.8 * reach, 0.05)
        if value < upper:
            best, upper = query, value
        bundle.add(survey.slopes.offset(objective.loss.smoothing), survey.slopes.gradient)
        favoured, bound = bundle.solve()
        lower = max(lower, bound)
        if upper - lower <= tol * upper or rounds >= MOST_ROUNDS or executor.monitor.out_of_time():
            break
        query = best + reach * (favoured - best)
    # The best point is a blend of many, and so has specks of weight on terms that the planes have given up.
    tidy = np.where(favoured == 0, 0.0, best)
    if (value := objective.value(executor, tidy)) <= max(upper, lower / (1 - tol)):
        best, upper = tidy, value
    return Solution(best, upper, lower, rounds + 1)
