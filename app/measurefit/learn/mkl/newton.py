"""Projected Newton on the dual: maximise Σβ − ½‖u‖_q − ½c(Σα)² over 0 ≤ β ≤ C, where α = yβ and u_m = αᵀK_mα.

The dual's Hessian is K_θ plus a term of rank M − 1 that says how θ responds to α. Each step minimises that quadratic
model over the box, then searches the line on the true dual. It stops when the relative duality gap is at most `tol`,
when float32 kernels allow no more progress, or at the time limit.
"""

import numpy as np
from scipy.optimize import brentq

from measurefit.arrays import Floats
from measurefit.learn.mkl.grams import Grams
from measurefit.learn.mkl.newton_subproblem import QuadraticModel, minimise
from measurefit.learn.mkl.norms import conjugate, dual_curvature, dual_weights, norm
from measurefit.learn.mkl.problem import Convergence, MklSolution, SolverSettings, hinge_loss

PILOT_ROWS, PILOT_EVERY = 800, 4
"""From so many rows, the first step from α = 0 moves only every fourth: most that it moved would only move back."""


def newton(
    grams: Grams, y: Floats, costs: Floats, settings: SolverSettings, start: Floats, max_steps: int
) -> MklSolution:
    """The solution, from α = `start`. Throughout, `products` holds K_mα for each kernel."""
    q, constant = conjugate(settings.p), settings.constant
    beta, products = rescaled_start(grams, y, costs, settings, start)
    scratch = np.empty((len(y), len(y)), np.float32)
    for step in range(max_steps + 1):
        grams.budget.check()
        alpha = y * beta
        u, total = products @ alpha, alpha.sum()
        theta = dual_weights(u, q)
        margins = y * (theta @ products + constant * total)
        penalty = (norm(u, q) + constant * total**2) / 2
        convergence = Convergence(penalty + hinge_loss(costs, margins), beta.sum() - penalty, step)
        if convergence.gap <= settings.tol or step == max_steps or (settings.out_of_time() and beta.any()):
            break

        response = 2 * dual_curvature(u, q) @ products
        model = QuadraticModel(
            grams.slot_weights(theta), constant, grams.factor(theta), products, response, margins - 1
        )
        target = max(0.03 * min(convergence.gap, 1) * convergence.objective, 0.5 * settings.tol * convergence.bound)
        every = PILOT_EVERY if step == 0 and len(y) >= PILOT_ROWS and not beta.any() else 1
        moved = minimise(model, grams, y, costs * (grams.rows % every == 0), beta, target / every, scratch)

        direction = y * (moved - beta)
        change = grams.products(direction)
        cross, square = products @ direction, change @ direction
        size = line_search(u, cross, square, total, direction.sum(), float(y @ direction), settings)
        if size == 0 and every == 1:
            break
        beta = moved if size == 1 else beta + size * (moved - beta)
        products = products + size * change
    return MklSolution(alpha, theta, convergence)


def rescaled_start(
    grams: Grams, y: Floats, costs: Floats, settings: SolverSettings, start: Floats
) -> tuple[Floats, Floats]:
    """A feasible β, and its products. A start from another C or from fewer rows has the right shape, but not size."""
    beta = np.clip(y * start, 0, costs)
    products = grams.products(y * beta)
    if not beta.any():
        return beta, products
    square = norm(products @ (y * beta), conjugate(settings.p)) + settings.constant * (y @ beta) ** 2
    size = min(beta.sum() / max(square, 1e-300), (costs[beta > 0] / beta[beta > 0]).min())
    return np.minimum(size * beta, costs), size * products


def line_search(
    u: Floats, cross: Floats, square: Floats, total: float, shift: float, gain: float, settings: SolverSettings
) -> float:
    """How far to go along a direction that takes u to u + 2t·cross + t²·square, Σα by t·shift and Σβ by t·gain."""

    def derivative(t: float) -> float:
        theta = dual_weights(u + 2 * t * cross + t * t * square, conjugate(settings.p))
        return float(theta @ (cross + t * square) + settings.constant * (total + t * shift) * shift - gain)

    if derivative(0.7) < 0:  # a whole step is worth a little loss: it lands rows exactly on their bounds
        return 1.0
    return float(brentq(derivative, 0, 0.7, disp=False)) if derivative(0) < 0 else 0.0
