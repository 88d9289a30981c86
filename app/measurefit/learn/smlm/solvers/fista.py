"""The paper's Algorithm 1: FISTA with a constant step, on the map-reduce gradient.

It minimises R(t) + Σ λ_j·|w_j|. The paper's reweighting, diag(1/|w|), divides by zero at the start and makes
no zeros, so the soft threshold takes its place. On the exact loss nothing guarantees descent: it keeps the best
iterate, and stops when (its objective − dual bound)/its objective ≤ `tol`, after `max_rounds`, or at the time limit.
"""

import numpy as np

from measurefit.arrays import Floats
from measurefit.learn.executor import Executor, add
from measurefit.learn.shards import BinaryProblem, Shard
from measurefit.learn.smlm.basis import Basis, Linear
from measurefit.learn.smlm.objective import Objective, Solution, scored_classes
from measurefit.learn.smlm.solvers.bundle import Bundle

POWER_ROUNDS = 12
ROUNDS_PER_BOUND = 25


def fista(executor: Executor, objective: Objective, start: Floats, tol: float, max_rounds: int) -> Solution:
    smoothing = objective.loss.smoothing
    # The exact loss has no Lipschitz constant; it gets that of a slightly smoothed hinge.
    step_size = max(smoothing, 0.25) / lipschitz_constant(executor, objective)
    bundle = Bundle(objective.lambdas) if smoothing < 0.25 else None
    point = previous = best = start
    upper, lower, momentum = objective.value(executor, start), 0.0, 1.0
    for rounds in range(1, max_rounds + 1):
        evaluation = objective.evaluate(executor, point)
        moved = point - step_size * evaluation.gradient
        iterate = np.sign(moved) * np.maximum(np.abs(moved) - step_size * objective.lambdas, 0)
        if (value := objective.value(executor, iterate)) < upper:
            best, upper = iterate, value
        lower = max(lower, objective.lower_bound(evaluation, smoothing))
        if bundle is not None:
            bundle.add(evaluation.tangent.offset(smoothing), evaluation.gradient)
            if rounds % ROUNDS_PER_BOUND == 0:
                lower = max(lower, bundle.solve()[1])
        if upper - lower <= tol * upper or executor.monitor.out_of_time():
            break
        next_momentum = (1 + np.sqrt(1 + 4 * momentum**2)) / 2
        point = iterate + (momentum - 1) / next_momentum * (iterate - previous)
        previous, momentum = iterate, next_momentum
    return Solution(best, upper, lower, POWER_ROUNDS + 1 + 2 * rounds)


def lipschitz_constant(executor: Executor, objective: Objective) -> float:
    """The top eigenvalue of Σ curvature weight · z zᵀ, by the power method, with a margin for its shortfall."""
    allowed, size = np.isfinite(objective.lambdas), 0.0
    direction: Floats = np.random.default_rng(0).normal(size=len(allowed)) * allowed
    for _ in range(POWER_ROUNDS):
        model = objective.basis.linear(direction / max(float(np.linalg.norm(direction)), 1e-300))
        argument = objective.problem, objective.basis, model, objective.loss.curvature_weights()
        direction = executor.map_reduce(shard_product, argument, add) * allowed
        size = float(np.linalg.norm(direction))
    return 1.1 * size or 1.0


def shard_product(shard: Shard, argument: tuple[BinaryProblem, Basis, Linear, tuple[float, float]]) -> Floats:
    problem, basis, model, weights = argument
    sides = zip(scored_classes(shard, problem, model), weights, strict=True)
    return add([basis.sums(shard.features, side.rows, weight * side.scores) for side, weight in sides])
