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
from measurefit.learn.smlm.losses.pair_hinge import merge_class_grids, shard_grids

SPACING, STEEPNESS = 1 / 32, 4.0


def with_intercept(executor: Executor, problem: BinaryProblem, model: Linear) -> Linear:
    positives, negatives = executor.map_reduce(shard_grids, (SPACING, problem, model), merge_class_grids)
    # The grids hold a positive's score less the margin.
    break_even_score = break_even(
        positives.nodes * SPACING + 1, positives.masses, negatives.nodes * SPACING, negatives.masses
    )
    return model._replace(intercept=model.intercept - break_even_score)


@compiled
def break_even(positives: Floats, positive_masses: Floats, negatives: Floats, negative_masses: Floats) -> float:
    """The cut with as many misses as false alarms, when each prediction is softened by a sigmoid. Scores ascend."""
    low, high = min(positives[0], negatives[0]) - 10, max(positives[-1], negatives[-1]) + 10
    for _ in range(100):
        cut, excess = (low + high) / 2, 0.0
        if high - low < 1e-4:
            break
        for i in range(len(positives)):
            excess += positive_masses[i] / (1 + np.exp(min(STEEPNESS * (positives[i] - cut), 700)))
        for i in range(len(negatives)):
            excess -= negative_masses[i] / (1 + np.exp(min(STEEPNESS * (cut - negatives[i]), 700)))
        low, high = (low, cut) if excess > 0 else (cut, high)
    return float(cut)
