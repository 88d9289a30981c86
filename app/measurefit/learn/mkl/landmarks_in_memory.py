"""The problem on Nyström features, where one shard holds every row and their features fit in memory.

The shard keeps the features for every fold and candidate, which is what makes this faster than `landmarks_sampled`.
Rounds of `coordinate_ascent` go on until the relative duality gap is at most `tol`, or for `MAX_PASSES`.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.executor import Executor
from measurefit.learn.mkl.basis import Expansion
from measurefit.learn.mkl.building import BuildBudget, BuildUnfinished, SharedBuild, run_until_built
from measurefit.learn.mkl.coordinate_ascent import BlockPenalty, MappedProblem, coordinate_ascent
from measurefit.learn.mkl.distinct import distinct_rows, first_copies, lookup, row_keys
from measurefit.learn.mkl.kernels import Bank
from measurefit.learn.mkl.nystrom import FeatureMap, LandmarkDraw, draw_rows, merge_draws
from measurefit.learn.mkl.problem import Convergence, MklProblem
from measurefit.learn.shards import Shard

ROUND_PASSES, MAX_PASSES = 12, 240


@dataclass(frozen=True)
class LandmarkFit:
    landmarks: int
    expansion: Expansion
    w: Floats
    theta: Floats
    convergence: Convergence
    dual: tuple[Integers, Floats] | None = None
    """The keys and β/C of the support rows, where one shard holds them all."""


class AscentTask(NamedTuple):
    bank: Bank
    draw: LandmarkDraw
    problem: MklProblem
    memory: int
    dual: tuple[Integers, Floats] | None
    theta: Floats | None


def fit_in_memory(
    executor: Executor, bank: Bank, draw: LandmarkDraw, problem: MklProblem, start: LandmarkFit | None, memory: int
) -> LandmarkFit | None:
    """None where the features would take more than `memory` bytes."""
    passes = 0
    while True:
        task = AscentTask(bank, draw, problem, memory, start.dual if start else None, start.theta if start else None)
        if not (fit := run_until_built(executor, ascent_round, task, draw.deadline(problem.settings))):
            return None
        start = fit
        passes += fit.convergence.steps
        if fit.convergence.steps < ROUND_PASSES or passes >= MAX_PASSES:
            return replace(fit, convergence=fit.convergence._replace(steps=passes))


def ascent_round(shard: Shard, task: AscentTask) -> LandmarkFit | Literal[False] | None:
    """False where the features do not fit, and None while they are being built."""
    bank, draw, problem, memory, dual, theta = task
    settings, budget = problem.settings, BuildBudget.of_round()
    key = bank.key, draw, settings.constant

    def plan_map() -> tuple[FeatureMap, SharedBuild]:
        drawn = merge_draws([draw_rows(shard, draw)])
        return FeatureMap.planned(bank, drawn, draw.landmarks, centred=settings.constant > 0)

    feature_map, whitening = shard.cached(("map", key), plan_map)
    distinct = np.flatnonzero(first_copies(shard) == np.arange(len(shard)))
    try:
        whitening.finish(budget)
        if 4 * len(distinct) * feature_map.dense_width > memory:
            return False
        mapped, mapping = shard.cached(("mapped", key), lambda: feature_map.mapping(shard.features.take(distinct)))
        mapping.finish(budget)
    except BuildUnfinished:
        return None

    rows, signs, costs = distinct_rows(shard, problem)
    keys, penalty = row_keys(rows, signs), BlockPenalty(feature_map.blocks, settings)
    on_features = MappedProblem(mapped, np.searchsorted(distinct, rows), signs, costs, settings.smoothing)
    start = np.zeros(len(rows)) if dual is None else np.minimum(lookup(keys, *dual), 1) * costs
    v = on_features.feature_sum(start)
    beta, w, objective, gap, passes = coordinate_ascent(on_features, penalty, start, v, theta, None, ROUND_PASSES)
    dual = keys[beta > 0], (beta / costs)[beta > 0].astype(np.float32)
    convergence = Convergence(objective, objective - gap, passes)
    return LandmarkFit(draw.landmarks, feature_map.expansion(w), w, penalty.theta(w), convergence, dual)
