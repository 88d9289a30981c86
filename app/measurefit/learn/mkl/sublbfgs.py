"""The paper's method: subLBFGS on α (Yu, Vishwanathan, Günter and Schraudolph 2010), alternating with θ.

It minimises the primal, ½αᵀK_θα + Σ C_i·max(0, 1 − y_i(K_θα)_i). Each alternation sets θ in closed form (Kloft et al.
2011) and takes `INNER_STEPS` on α. The caller stops when the relative duality gap is at most `tol`.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from measurefit.arrays import Floats
from measurefit.learn.mkl.grams import Grams
from measurefit.learn.mkl.norms import conjugate, norm, primal_weights
from measurefit.learn.mkl.problem import Convergence, MklSolution, SolverSettings, hinge_loss

INNER_STEPS, DIRECTION_STEPS, MEMORY = 100, 10, 15


class Alternation(NamedTuple):
    """A solution, and the dual point that the next alternation takes its first subgradient from."""

    solution: MklSolution
    beta: Floats


def alternate(grams: Grams, y: Floats, costs: Floats, settings: SolverSettings, last: Alternation) -> Alternation:
    """One update of θ, then a bounded descent on α."""
    alpha, theta, convergence = last.solution
    theta = primal_weights(theta**2 * (grams.products(alpha) @ alpha), settings.p)
    kernel = grams.mixed(theta, settings.constant)
    band = min(1e-2, max(convergence.gap, settings.tol))
    alpha, beta = minimise_alpha(kernel.astype(np.float64), y, costs, alpha, last.beta, band, settings)
    scores = theta @ grams.products(alpha) + settings.constant * alpha.sum()
    objective = float(alpha @ scores) / 2 + hinge_loss(costs, y * scores)
    # α itself need not lie in the dual's box.
    bounds = [dual_value(grams, y, feasible, settings) for feasible in (beta, np.clip(y * alpha, 0, costs))]
    convergence = Convergence(objective, max(convergence.bound, *bounds), convergence.steps + 1)
    return Alternation(MklSolution(alpha, theta, convergence), beta)


def dual_value(grams: Grams, y: Floats, beta: Floats, settings: SolverSettings) -> float:
    alpha = y * beta
    square = norm(grams.products(alpha) @ alpha, conjugate(settings.p)) + settings.constant * alpha.sum() ** 2
    return float(beta.sum() - square / 2)


def minimise_alpha(
    kernel: Floats, y: Floats, costs: Floats, alpha: Floats, beta: Floats, band: float, settings: SolverSettings
) -> tuple[Floats, Floats]:
    """Minimise ½αᵀKα + Σ C·hinge in the inner product of K, where a subgradient is α − yβ.

    β is C inside the margin, 0 outside it, and free within `band` of it. `dual` is yβ. Each vector v is held as the
    pair (v, Kv), so that an inner product costs no product with K.
    """
    memory: deque[tuple[Floats, Floats]] = deque(maxlen=MEMORY)
    point = np.stack([alpha, kernel @ alpha])
    dual: Floats = np.stack([y * beta, kernel @ (y * beta)])
    step = previous = np.zeros_like(point)
    for _ in range(INNER_STEPS):
        slack = 1 - y * point[1]
        near = np.abs(slack) <= band
        dual = updated(kernel, dual, np.where(near, dual[0], y * costs * (slack > 0)))
        if inner(step, point - dual - previous) > 1e-14:
            memory.append((step, point - dual - previous))
        direction, worst = quasi_newton(memory, point - dual), dual
        for _ in range(DIRECTION_STEPS):  # mix in the subgradient that most opposes the direction, until it descends
            worst = updated(kernel, worst, np.where(near, y * costs * (y * direction[1] < 0), dual[0]))
            excess = inner(dual - worst, direction)
            if excess <= 0 or inner(point - worst, direction) < inner(point - dual, direction) / 2:
                break
            other = quasi_newton(memory, point - worst)
            share = excess / max(inner(dual - worst, direction - other), excess)
            dual, direction = dual + share * (worst - dual), direction + share * (other - direction)
        derivative, curvature = inner(point, direction), inner(direction, direction)
        step_size = exact_line_search(derivative, curvature, slack, y * direction[1], costs)
        step, previous = step_size * direction, point - dual
        point = point + step
        if settings.out_of_time():
            break
    return point[0], np.clip(y * dual[0], 0, costs)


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
    direction, coefficients = -gradient, []
    for step, change in reversed(memory):
        coefficients.append(inner(step, direction) / inner(step, change))
        direction = direction - coefficients[-1] * change
    for (step, change), coefficient in zip(memory, reversed(coefficients), strict=True):
        direction = direction + (coefficient - inner(change, direction) / inner(step, change)) * step
    return direction


def exact_line_search(derivative: float, curvature: float, slack: Floats, rates: Floats, costs: Floats) -> float:
    """The t ≥ 0 that minimises derivative·t + ½·curvature·t² + Σ C·max(0, slack − t·rate), by walking its kinks."""
    if curvature <= 1e-14:
        return 0.0
    losing = (slack > 0) | ((slack == 0) & (rates < 0))
    crossing = np.flatnonzero(slack * rates > 0)
    kinks = slack[crossing] / rates[crossing]
    order = np.argsort(kinks)
    jumps = (costs * np.abs(rates))[crossing][order]
    roots = -(derivative - (costs * rates) @ losing + np.append(0, jumps.cumsum())) / curvature
    piece = np.argmax(roots <= np.append(kinks[order], np.inf))
    return float(max(roots[piece], np.append(0, kinks[order])[piece]))
