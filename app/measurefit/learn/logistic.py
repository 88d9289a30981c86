"""Plain logistic regression, the baseline for every model: Σ log(1 + exp(−yt)) + ½‖w‖², as scikit-learn's default.

Newton's method, on the same sampled Hessian as SMLM's. Past `MAX_COUPLED` terms the rarer ones get only a diagonal,
and L-BFGS makes up the rest. It stops when a step predicts a fall of less than `TOL` of the objective.
"""

from typing import NamedTuple

import numpy as np

from measurefit.arrays import Floats
from measurefit.learn.executor import Executor, add
from measurefit.learn.shards import BinaryProblem, Shard
from measurefit.learn.smlm.basis import Basis, Linear
from measurefit.learn.smlm.curvature import Sampling, sample_size, sampled_hessian
from measurefit.learn.smlm.objective import scored_classes

TOL, MAX_ROUNDS, MAX_COUPLED = 1e-3, 40, 200


class LogisticSums(NamedTuple):
    loss: float
    gradient: Floats
    hessian: Floats
    curvature: float
    importance: float


def logistic_regression(
    executor: Executor, problem: BinaryProblem, basis: Basis, positives: int, negatives: int
) -> Linear:
    squares, ridge = basis.squares(), np.append(0.0, np.ones(len(basis) - 1))
    coupled = np.arange(len(basis))
    if wide := len(basis) > MAX_COUPLED:
        coupled = np.union1d([0], np.argsort(-squares, kind="stable")[: MAX_COUPLED // 4])
    budget = sample_size(len(coupled), positives + negatives)

    def evaluate(weights: Floats, importance: float) -> LogisticSums:
        sampling = Sampling(coupled, budget / max(importance, 1e-100))
        sums = executor.map_reduce(shard_sums, (problem, basis, basis.linear(weights), sampling), add)
        penalty = float(weights[1:] @ weights[1:]) / 2
        return sums._replace(loss=sums.loss + penalty, gradient=sums.gradient + ridge * weights)

    def quasi_newton_step(current: LogisticSums, memory: list[tuple[Floats, Floats]]) -> Floats:
        residual, coefficients = -current.gradient, []
        for step, change in reversed(memory):
            coefficients.append(step @ residual / (step @ change))
            residual = residual - coefficients[-1] * change
        hessian = current.hessian + np.diag(ridge[coupled] + 1e-5 * np.diag(current.hessian) + 1e-12)
        direction: Floats = residual / (current.curvature * squares + 1)
        direction[coupled] = np.linalg.solve(hessian, residual[coupled])
        for (step, change), coefficient in zip(memory, reversed(coefficients), strict=True):
            direction = direction + (coefficient - change @ direction / (step @ change)) * step
        return direction

    weights = np.append(np.log(positives / negatives), np.zeros(len(basis) - 1))
    current = evaluate(weights, positives * negatives / (positives + negatives) * len(basis))
    memory: list[tuple[Floats, Floats]] = []
    step = quasi_newton_step(current, memory)
    for _ in range(MAX_ROUNDS):
        derivative = float(current.gradient @ step)
        if -derivative <= 2 * TOL * current.loss or executor.monitor.out_of_time():
            break
        trial = evaluate(weights + step, current.importance)
        if trial.loss > current.loss + 1e-3 * derivative:
            step = step * np.clip(-derivative / (2 * (trial.loss - current.loss - derivative)), 0.01, 0.5)
            continue
        if wide:
            memory = [*memory[-7:], (step, trial.gradient - current.gradient)]
        weights, current = weights + step, trial
        step = quasi_newton_step(current, memory)
    return basis.linear(weights)


def shard_sums(shard: Shard, argument: tuple[BinaryProblem, Basis, Linear, Sampling]) -> LogisticSums:
    problem, basis, model, sampling = argument
    positive, negative = scored_classes(shard, problem, model)
    rows = np.concatenate([positive.rows, negative.rows])
    margins = np.concatenate([positive.scores, -negative.scores])
    odds = np.exp(-np.minimum(np.abs(margins), 50).astype(np.float32))
    loss = float(np.maximum(-margins, 0).sum() + np.log1p(odds).sum(dtype=float))
    derivatives = (np.where(margins < 0, 1, odds) / (1 + odds)).astype(float)
    derivatives[: len(positive.rows)] *= -1
    curvatures = (odds / (1 + odds) ** 2).astype(float)
    gradient = basis.sums(shard.features, rows, derivatives)
    hessian, importance = sampled_hessian(shard, basis, rows, curvatures, sampling)
    return LogisticSums(loss, gradient, hessian, float(curvatures.sum()), importance)
