"""Plain logistic regression, the yardstick for every model: Σ log(1 + exp(−yt)) + ½‖w‖², as scikit-learn's default.

Newton's method, on the same sampled Hessian as SMLM's. Past `MOST_COUPLED` terms the rarer ones get only a diagonal,
and L-BFGS makes up the rest. It stops when a step promises less than `TOL` of the objective.
"""

from typing import NamedTuple

import numpy as np

from measurefit.arrays import Floats
from measurefit.learn.executor import Executor, add
from measurefit.learn.shards import BinaryProblem, Shard
from measurefit.learn.smlm.basis import Basis, Linear
from measurefit.learn.smlm.curvature import Sampling, draw, gram, sample_size
from measurefit.learn.smlm.objective import scored_classes

TOL, MOST_ROUNDS, MOST_COUPLED = 1e-3, 40, 200


class Totals(NamedTuple):
    loss: float
    gradient: Floats
    hessian: Floats
    curvature: float
    importance: float


def logistic_regression(
    executor: Executor, rows: BinaryProblem, basis: Basis, positives: int, negatives: int
) -> Linear:
    squares, ridge = basis.squares(), np.append(0.0, np.ones(len(basis) - 1))
    coupled = np.arange(len(basis))
    if wide := len(basis) > MOST_COUPLED:
        coupled = np.union1d([0], np.argsort(-squares, kind="stable")[: MOST_COUPLED // 4])
    budget = sample_size(len(coupled), positives + negatives)

    def survey(weights: Floats, importance: float) -> Totals:
        sampling = Sampling(coupled, budget / max(importance, 1e-100))
        totals = executor.map_reduce(shard_totals, (rows, basis, basis.linear(weights), sampling), add)
        penalty = float(weights[1:] @ weights[1:]) / 2
        return totals._replace(loss=totals.loss + penalty, gradient=totals.gradient + ridge * weights)

    def descent(at: Totals, memory: list[tuple[Floats, Floats]]) -> Floats:
        pull, shares = -at.gradient, []
        for move, change in reversed(memory):
            shares.append(move @ pull / (move @ change))
            pull = pull - shares[-1] * change
        hessian = at.hessian + np.diag(ridge[coupled] + 1e-5 * np.diag(at.hessian) + 1e-12)
        direction: Floats = pull / (at.curvature * squares + 1)
        direction[coupled] = np.linalg.solve(hessian, pull[coupled])
        for (move, change), share in zip(memory, reversed(shares), strict=True):
            direction = direction + (share - change @ direction / (move @ change)) * move
        return direction

    weights = np.append(np.log(positives / negatives), np.zeros(len(basis) - 1))
    at = survey(weights, positives * negatives / (positives + negatives) * len(basis))
    memory: list[tuple[Floats, Floats]] = []
    move = descent(at, memory)
    for _ in range(MOST_ROUNDS):
        slope = float(at.gradient @ move)
        if -slope <= 2 * TOL * at.loss or executor.monitor.out_of_time():
            break
        trial = survey(weights + move, at.importance)
        if trial.loss > at.loss + 1e-3 * slope:
            move = move * np.clip(-slope / (2 * (trial.loss - at.loss - slope)), 0.01, 0.5)
            continue
        if wide:
            memory = [*memory[-7:], (move, trial.gradient - at.gradient)]
        weights, at = weights + move, trial
        move = descent(at, memory)
    return basis.linear(weights)


def shard_totals(shard: Shard, argument: tuple[BinaryProblem, Basis, Linear, Sampling]) -> Totals:
    rows, basis, model, sampling = argument
    up, down = scored_classes(shard, rows, model)
    members, wrong = np.concatenate([up.rows, down.rows]), np.concatenate([-up.scores, down.scores])
    odds = np.exp(-np.minimum(np.abs(wrong), 50).astype(np.float32))
    loss = float(np.maximum(wrong, 0).sum() + np.log1p(odds).sum(dtype=float))
    derivatives, curvatures = (
        (np.where(wrong > 0, 1, odds) / (1 + odds)).astype(float),
        (odds / (1 + odds) ** 2).astype(float),
    )
    derivatives[: len(up.rows)] *= -1
    drawn = draw(shard, basis, members, curvatures, sampling)
    hessian = gram(shard, basis, sampling, members[drawn.places], curvatures[drawn.places] * drawn.weights)
    return Totals(
        loss, basis.sums(shard.features, members, derivatives), hessian, float(curvatures.sum()), drawn.importance
    )
