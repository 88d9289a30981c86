"""The problem on Nyström features, where one shard holds every row and their features fit in memory."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.executor import Executor
from measurefit.learn.mkl.basis import Expansion
from measurefit.learn.mkl.building import Allowance, Unfinished, building_round
from measurefit.learn.mkl.coordinate_ascent import Penalty, Sample, ascend
from measurefit.learn.mkl.distinct import case_keys, cases, looked_up, originals
from measurefit.learn.mkl.kernels import Bank
from measurefit.learn.mkl.nystrom import Draw, FeatureMap, draw_rows, least_drawn
from measurefit.learn.mkl.problem import Convergence, MklProblem
from measurefit.learn.shards import Shard

ROUND_PASSES, MAX_PASSES = 12, 240


@dataclass(frozen=True)
class LandmarkFit:
    landmarks: int
    expansion: Expansion
    w: Floats
    theta: Floats
    progress: Convergence
    dual: tuple[Integers, Floats] | None = None
    """The keys and β/C of the support cases, where one shard holds them all."""


class Round(NamedTuple):
    bank: Bank
    draw: Draw
    problem: MklProblem
    memory: int
    dual: tuple[Integers, Floats] | None
    theta: Floats | None


def fit_in_memory(
    executor: Executor, bank: Bank, draw: Draw, problem: MklProblem, start: LandmarkFit | None, memory: int
) -> LandmarkFit | None:
    """None where the features would take more than `memory` bytes."""
    passes = 0
    while True:
        task = Round(bank, draw, problem, memory, start.dual if start else None, start.theta if start else None)
        if not (fit := building_round(executor, ascent_step, task, draw.deadline(problem.goal))):
            return None
        start = fit
        passes += start.progress.steps
        if start.progress.steps < ROUND_PASSES or passes >= MAX_PASSES:
            return replace(start, progress=start.progress._replace(steps=passes))


def ascent_step(shard: Shard, task: Round) -> LandmarkFit | Literal[False] | None:
    """False where the features do not fit, and None while they are being built."""
    bank, draw, problem, memory, dual, theta = task
    key, centred = (bank.key, draw, problem.goal.constant), problem.goal.constant > 0
    features, whitening = shard.cached(
        ("map", key),
        lambda: FeatureMap.planned(bank, least_drawn([draw_rows(shard, draw)]), draw.landmarks, centred=centred),
    )
    distinct, allowance = np.flatnonzero(originals(shard) == np.arange(len(shard))), Allowance.of_round()
    try:
        whitening.finish(allowance)
        if 4 * len(distinct) * features.dense_width > memory:
            return False
        mapped, mapping = shard.cached(("mapped", key), lambda: features.mapping(shard.features.take(distinct)))
        mapping.finish(allowance)
    except Unfinished:
        return None
    rows, signs, costs = cases(shard, problem)
    sample = Sample(mapped, np.searchsorted(distinct, rows), signs, costs, problem.goal.smoothing)
    keys = case_keys(rows, signs)
    penalty = Penalty(features.blocks, problem.goal)
    beta = np.zeros(len(rows)) if dual is None else np.minimum(looked_up(keys, *dual), 1) * costs
    ascent = ascend(sample, penalty, beta, sample.pull(beta), theta, None, ROUND_PASSES)
    support = ascent.beta > 0
    return LandmarkFit(
        draw.landmarks,
        features.expansion(ascent.w),
        ascent.w,
        penalty.theta(ascent.w),
        Convergence(ascent.objective, ascent.objective - ascent.excess, ascent.passes),
        (keys[support], (ascent.beta / costs)[support].astype(np.float32)),
    )
