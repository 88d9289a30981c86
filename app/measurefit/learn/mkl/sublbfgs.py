"""The paper's method: subLBFGS on α (Yu, Vishwanathan, Günter and Schraudolph 2010), alternating with θ."""

from collections import deque
from typing import NamedTuple

import numpy as np

from measurefit.arrays import Floats
from measurefit.learn.mkl.grams import Grams
from measurefit.learn.mkl.norms import conjugate, norm, primal_weights
from measurefit.learn.mkl.problem import Convergence, MklSolution, SolverSettings, hinge

INNER_STEPS, PROBES, MEMORY = 100, 10, 15


class Alternation(NamedTuple):
    """A solution, and the dual point that the next alternation takes its first subgradient from."""

    solution: MklSolution
    beta: Floats


def alternate(grams: Grams, y: Floats, costs: Floats, goal: SolverSettings, last: Alternation) -> Alternation:
    """One update of θ, then a bounded descent on α. The caller repeats it until the gap is `goal.tol`."""
    alpha, theta, progress = last.solution
    theta = primal_weights(theta**2 * (grams.products(alpha) @ alpha), goal.p)
    kernel = grams.mixed(theta, goal.constant)
    band = min(1e-2, max(progress.gap, goal.tol))
    alpha, beta = descend(kernel.astype(np.float64), y, costs, alpha, last.beta, band, goal)
    scores = theta @ grams.products(alpha) + goal.constant * alpha.sum()
    objective = float(alpha @ scores) / 2 + hinge(costs, y * scores)
    # α itself need not lie in the dual's box.
    bounds = [dual_value(grams, y, feasible, goal) for feasible in (beta, np.clip(y * alpha, 0, costs))]
    progress = Convergence(objective, max(progress.bound, *bounds), progress.steps + 1)
    return Alternation(MklSolution(alpha, theta, progress), beta)


def dual_value(grams: Grams, y: Floats, beta: Floats, goal: SolverSettings) -> float:
    alpha = y * beta
    square = norm(grams.products(alpha) @ alpha, conjugate(goal.p)) + goal.constant * alpha.sum() ** 2
    return float(beta.sum() - square / 2)


def descend(
    kernel: Floats, y: Floats, costs: Floats, alpha: Floats, beta: Floats, band: float, goal: SolverSettings
) -> tuple[Floats, Floats]:
    """Minimise ½αᵀKα + Σ C·hinge in the inner product of K, where a subgradient is α − yβ.

    β is C inside the margin, 0 outside it, and free within `band` of it. Each vector v is held as the pair
    (v, Kv), so that an inner product costs no product with K.
    """
    memory: deque[tuple[Floats, Floats]] = deque(maxlen=MEMORY)
    point = np.stack([alpha, kernel @ alpha])
    pull: Floats = np.stack([y * beta, kernel @ (y * beta)])
    move = previous = np.zeros_like(point)
    for _ in range(INNER_STEPS):
        slack = 1 - y * point[1]
        near = np.abs(slack) <= band
        pull = updated(kernel, pull, np.where(near, pull[0], y * costs * (slack > 0)))
        if inner(move, point - pull - previous) > 1e-14:
            memory.append((move, point - pull - previous))
        direction, worst = quasi_newton(memory, point - pull), pull
        for _ in range(PROBES):  # mix in the subgradient that most opposes the direction, until it descends
            worst = updated(kernel, worst, np.where(near, y * costs * (y * direction[1] < 0), pull[0]))
            excess = inner(pull - worst, direction)
            if excess <= 0 or inner(point - worst, direction) < inner(point - pull, direction) / 2:
                break
            other = quasi_newton(memory, point - worst)
            share = excess / max(inner(pull - worst, direction - other), excess)
            pull, direction = pull + share * (worst - pull), direction + share * (other - direction)
        stride = exact_stride(inner(point, direction), inner(direction, direction), slack, y * direction[1], costs)
        move, previous = stride * direction, point - pull
        point = point + move
        if goal.out_of_time():
            break
    return point[0], np.clip(y * pull[0], 0, costs)


def inner(left: Floats, right: Floats) -> float:
    return float(left[0] @ right[1])


def updated(kernel: Floats, pair: Floats, vector: Floats) -> Floats:
    """The pair of `vector`, from a pair that differs in few rows."""
    changed = np.flatnonzero(vector != pair[0])
    if 3 * len(changed) > len(vector):
        return np.stack([vector, kernel @ vector])
    return np.stack([vector, pair[1] + (vector - pair[0])[changed] @ kernel[changed]])


def quasi_newton(memory: deque[tuple[Floats, Floats]], gradient: Floats) -> Floats:
    """The two-loop recursion."""
    direction, shares = -gradient, []
    for move, change in reversed(memory):
        shares.append(inner(move, direction) / inner(move, change))
        direction = direction - shares[-1] * change
    for (move, change), share in zip(memory, reversed(shares), strict=True):
        direction = direction + (share - inner(change, direction) / inner(move, change)) * move
    return direction


def exact_stride(slope: float, curvature: float, slack: Floats, rates: Floats, costs: Floats) -> float:
    """The t ≥ 0 that minimises slope·t + ½·curvature·t² + Σ C·max(0, slack − t·rate), by walking its kinks."""
    if curvature <= 1e-14:
        return 0.0
    losing = (slack > 0) | ((slack == 0) & (rates < 0))
    crossing = np.flatnonzero(slack * rates > 0)
    kinks = slack[crossing] / rates[crossing]
    order = np.argsort(kinks)
    jumps = (costs * np.abs(rates))[crossing][order]
    roots = -(slope - (costs * rates) @ losing + np.append(0, jumps.cumsum())) / curvature
    piece = np.argmax(roots <= np.append(kinks[order], np.inf))
    return float(max(roots[piece], np.append(0, kinks[order])[piece]))
