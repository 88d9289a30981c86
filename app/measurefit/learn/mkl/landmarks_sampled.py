"""The problem on Nyström features, as rounds over row shards that keep no features.

A round takes the exact tangent of every row's hinge at the present w, and a sample of the rows most likely to cross
the margin. The next w minimises the objective with the sample's hinges in full and the tangent for all other rows.
Its hinge is rounded in a band that narrows to what `tol` allows, since a sample says little about a sharp one. The
gap is of the goal's own loss, over all rows.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from measurefit.arrays import Floats
from measurefit.learn.executor import ByShard, Executor, add, concatenate
from measurefit.learn.mkl.basis import Expansion, times, transposed_times
from measurefit.learn.mkl.building import Allowance, Unfinished
from measurefit.learn.mkl.coordinate_ascent import Penalty, Sample, ascend, plane, rounded_hinge, slopes
from measurefit.learn.mkl.distinct import cases
from measurefit.learn.mkl.kernels import Bank
from measurefit.learn.mkl.landmarks_in_memory import MAX_PASSES, LandmarkFit
from measurefit.learn.mkl.nystrom import Draw, FeatureMap, draw_rows, least_drawn
from measurefit.learn.mkl.problem import Convergence, MklProblem
from measurefit.learn.shards import Features, Shard

SAMPLE_ROWS, MAX_ROUNDS, PASSES = 20_000, 60, 30
STRIDES = 0.5 ** np.arange(8)


class Call(NamedTuple):
    problem: MklProblem
    old: Expansion
    new: Expansion
    smoothing: float
    size: float
    seed: tuple[int, ...]


class Totals(NamedTuple):
    losses: Floats
    """The rounded hinge at each of `STRIDES`, on the way from the old scores to the new."""
    loss: float
    """The goal's own loss at the new scores."""
    rounding: float
    """How far the tangent lies below it."""
    height: float
    """The tangent where every score is 0."""
    alpha: float
    cases: int


class Picked(NamedTuple):
    signs: Floats
    costs: Floats
    beta: Floats
    chances: Floats


class Survey(NamedTuple):
    totals: Totals
    sums: list[Floats]
    """Each kernel's Σ α·(basis values)."""
    picked: Picked
    rows: Features


def fit_sampled(
    executor: Executor, bank: Bank, draw: Draw, problem: MklProblem, start: LandmarkFit | None, memory: int
) -> LandmarkFit:
    goal = problem.goal
    drawn = executor.map_reduce(draw_rows, draw, least_drawn)
    features = FeatureMap.of(
        bank, drawn, draw.landmarks, Allowance.until(draw.deadline(goal), executor.monitor), centred=goal.constant > 0
    )
    penalty = Penalty(features.blocks, replace(goal, tol=0.8 * goal.tol))
    size = min(SAMPLE_ROWS, max(1000, memory // (4 * features.dense_width)))
    sizes = size * np.array(executor.shard_rows) / sum(executor.shard_rows)
    old = w = start.w if start is not None and start.landmarks == draw.landmarks else np.zeros(len(features.blocks))
    best, progress, may_shorten = w, Convergence(np.inf, 0.0, 0), False
    smoothing = max(goal.smoothing, 0.5 if w.any() else 1.0)
    for rounds in range(1, MAX_ROUNDS + 1):
        ends = features.expansion(old), features.expansion(w)
        calls = [Call(problem, *ends, smoothing, float(share), (draw.seed, rounds)) for share in sizes]
        totals, sums, picked, rows = executor.map_reduce(survey, ByShard(calls), merged)
        objective = totals.loss + penalty.primal(w)
        best = w if objective < progress.objective else best
        progress = Convergence(min(objective, progress.objective), progress.bound, rounds)
        values = totals.losses + [penalty.primal(old + stride * (w - old)) for stride in STRIDES]
        if progress.gap <= goal.tol or (goal.out_of_time() and w.any()):
            break
        if may_shorten and values.argmin() > 0:  # the step crossed rows that the sample missed
            w, may_shorten = old + STRIDES[values.argmin()] * (w - old), False
            continue
        if complete := len(rows) == totals.cases:
            smoothing = goal.smoothing
        elif w.any() and totals.rounding > 0.6 * goal.tol * objective:
            smoothing = max(goal.smoothing, smoothing * max(0.5, (0.4 * goal.tol * objective / totals.rounding) ** 0.5))
        # A sampled row stands for 1/chance rows, so its β is feasible only once it is cut back to its own box.
        costs = picked.costs / picked.chances
        try:
            mapped = features.mapped(rows, Allowance.until(draw.deadline(goal), executor.monitor))
        except Unfinished:
            if not best.any():
                raise
            break
        sample = Sample(mapped, np.arange(len(rows)), picked.signs, costs, smoothing)
        tangent, before = features.pulled(sums, totals.alpha), picked.beta / picked.chances
        target = 0.01 * goal.tol * progress.objective if w.any() and not complete else None
        ascent = ascend(
            sample,
            penalty,
            before,
            tangent,
            penalty.theta(w),
            target,
            MAX_PASSES if complete else PASSES,
            executor.monitor.check,
        )
        moved = np.clip(ascent.beta - before, -picked.beta, picked.costs - picked.beta)
        gain = moved.sum() + goal.smoothing / 2 * (moved @ (1 - (2 * picked.beta + moved) / picked.costs))
        bound = totals.height + float(gain) - penalty.dual(tangent + sample.pull(moved))
        progress = progress._replace(bound=max(bound, progress.bound))
        if progress.gap <= goal.tol:
            break
        old, w, may_shorten = w, ascent.w, bool(w.any())
    return LandmarkFit(draw.landmarks, features.expansion(best), best, penalty.theta(best), progress)


def survey(shard: Shard, call: Call) -> Survey:
    rows, signs, costs = cases(shard, call.problem)
    basis, started = call.new.basis, any(weights.any() for weights in call.new.weights)
    ends = [np.column_stack(pair).astype(np.float32) for pair in zip(call.old.weights, call.new.weights, strict=True)]
    sums: list[Floats] = [np.zeros(len(weights)) for weights in ends]
    scores = np.tile([call.old.intercept, call.new.intercept], (len(rows), 1))
    beta, squares = np.zeros(len(rows)), np.ones(len(rows))
    if started:  # at w = 0 a plain sample is less noisy than the tangent
        for run, points in basis.chunks(shard.features.take(rows)):
            values = list(basis.values(points))
            scores[run] += sum(times(dense, sparse, ends[kernel]) for kernel, dense, sparse in values)
            beta[run] = costs[run] * slopes(1 - signs[run] * scores[run, 1], call.smoothing)
            alpha = (signs[run] * beta[run] / costs.max()).astype(np.float32)
            for kernel, dense, sparse in values:
                sums[kernel] += costs.max() * transposed_times(dense, sparse, alpha)
            for linear in (kernel for kernel in basis.bank.kernels if kernel.kind == "linear"):
                squares[run] += linear.scale * points[linear.view].squares / len(values)
    before, margins = signs * scores.T
    losses = np.array(
        [rounded_hinge(costs, 1 - before - stride * (margins - before), call.smoothing) for stride in STRIDES]
    )
    own = call.problem.goal.smoothing
    loss, height = rounded_hinge(costs, 1 - margins, own), plane(beta, costs, np.ones(len(rows)), own)
    chances = inclusion_chances(costs * np.sqrt(squares), before, margins, call)
    drawn = np.random.default_rng([*call.seed, shard.first_row]).random(len(rows)) < chances
    picked = Picked(signs[drawn], costs[drawn], beta[drawn], chances[drawn])
    return Survey(
        Totals(losses, loss, loss - height + float(beta @ margins), height, float(signs @ beta), len(rows)),
        sums,
        picked,
        shard.features.take(rows[drawn]),
    )


def inclusion_chances(weights: Floats, before: Floats, margins: Floats, call: Call) -> Floats:
    """Most of the sample lies near the margin. The rest is of rows that have had a loss, all of them if few have."""
    if len(weights) <= call.size:
        return np.ones(len(weights))
    distances = np.maximum(np.abs(1 - margins), call.smoothing / 2) + 0.01
    losing = np.minimum(before, margins) < 1 + call.smoothing / 2
    chances: Floats = np.maximum(
        spread(weights / distances**2, 0.8 * call.size), spread(weights * losing, 0.2 * call.size)
    )
    return chances


def spread(importance: Floats, size: float) -> Floats:
    """Chances in proportion to importance, but at most 1, that add up to `size`."""
    if np.count_nonzero(importance) <= size:
        return np.where(importance > 0, 1.0, 0.0)
    chances: Floats = importance / importance.max()
    for _ in range(10):
        chances = np.minimum(1, chances * (size / chances.sum()))
    return chances


def merged(results: Sequence[Survey]) -> Survey:
    totals, sums, picked, rows = zip(*results, strict=True)
    return Survey(
        add(totals), [add(each) for each in zip(*sums, strict=True)], concatenate(picked), Features.stack(rows)
    )
