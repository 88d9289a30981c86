"""An intercept for a loss that has none, such as AUROC's.

A threshold and a calibration are found on the folds' models and applied to the final one. That is only right if all
of them put 0 at the same place, so each is shifted until 0 is where the classes meet.
"""

import numpy as np

from measurefit.arrays import Floats
from measurefit.learn.compiled import compiled
from measurefit.learn.executor import Executor
from measurefit.learn.shards import BinaryProblem
from measurefit.learn.smlm.basis import Linear
from measurefit.learn.smlm.losses.pair_hinge import merge_both, shard_grids

SPACING, STEEPNESS = 1 / 32, 4.0


def with_intercept(executor: Executor, rows: BinaryProblem, model: Linear) -> Linear:
    up, down = executor.map_reduce(shard_grids, (SPACING, rows, model), merge_both)
    # The grids hold a positive's score less the margin.
    meeting = break_even(up.nodes * SPACING + 1, up.masses, down.nodes * SPACING, down.masses)
    return model._replace(intercept=model.intercept - meeting)


@compiled
def break_even(up: Floats, up_masses: Floats, down: Floats, down_masses: Floats) -> float:
    """The cut with as many misses as false alarms, when each verdict is softened by a sigmoid. Scores ascend."""
    low, high = min(up[0], down[0]) - 10, max(up[-1], down[-1]) + 10
    for _ in range(100):
        cut, excess = (low + high) / 2, 0.0
        if high - low < 1e-4:
            break
        for i in range(len(up)):
            excess += up_masses[i] / (1 + np.exp(min(STEEPNESS * (up[i] - cut), 700)))
        for i in range(len(down)):
            excess -= down_masses[i] / (1 + np.exp(min(STEEPNESS * (cut - down[i]), 700)))
        low, high = (low, cut) if excess > 0 else (cut, high)
    return float(cut)
