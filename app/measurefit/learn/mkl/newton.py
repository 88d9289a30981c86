"""Projected Newton on the dual."""

import numpy as np
from scipy.optimize import brentq

from measurefit.arrays import Floats
from measurefit.learn.mkl.grams import Grams
from measurefit.learn.mkl.newton_subproblem import QuadraticModel, minimise
from measurefit.learn.mkl.norms import conjugate, dual_curvature, dual_weights, norm
from measurefit.learn.mkl.problem import Convergence, MklSolution, SolverSettings, hinge

PILOT_ROWS, PILOT_EVERY = 800, 4
"""From so many rows, the first step from α = 0 moves only every fourth: most that it moved would only move back."""


def newton(grams: Grams, y: Floats, costs: Floats, goal: SolverSettings, start: Floats, max_steps: int) -> MklSolution:
    """Maximise the dual from α = `start`, until the gap is `goal.tol` or float32 kernels allow no more progress.

    The dual's Hessian is K_θ plus a term of rank M − 1 that says how θ answers a change of α. Each step minimises
    that quadratic model over the box, then searches the line on the true dual.
    """
    q, constant = conjugate(goal.p), goal.constant
    beta: Floats = np.clip(y * start, 0, costs)
    products = grams.products(y * beta)
    if beta.any():  # a start from another C or from fewer rows has the right shape, but not the right size
        square = norm(products @ (y * beta), q) + constant * (y @ beta) ** 2
        size = min(beta.sum() / max(square, 1e-300), (costs[beta > 0] / beta[beta > 0]).min())
        beta, products = np.minimum(size * beta, costs), size * products
    scratch = np.empty((len(y), len(y)), np.float32)
    for step in range(max_steps + 1):
        grams.allowance.check()
        alpha = y * beta
        u, total = products @ alpha, alpha.sum()
        theta = dual_weights(u, q)
        margins = y * (theta @ products + constant * total)
        penalty = (norm(u, q) + constant * total**2) / 2
        progress = Convergence(penalty + hinge(costs, margins), beta.sum() - penalty, step)
        if progress.gap <= goal.tol or step == max_steps or (goal.out_of_time() and beta.any()):
            break
        target = max(0.03 * min(progress.gap, 1) * progress.objective, 0.5 * goal.tol * progress.bound)
        model = QuadraticModel(
            grams.slot_weights(theta),
            constant,
            grams.factor(theta),
            products,
            2 * dual_curvature(u, q) @ products,
            margins - 1,
        )
        every = PILOT_EVERY if step == 0 and len(y) >= PILOT_ROWS and not beta.any() else 1
        limits = costs * (grams.rows % every == 0)
        moved = minimise(model, grams, y, limits, beta, target / every, scratch)
        move = y * (moved - beta)
        change = grams.products(move)
        stride = best_stride(u, products @ move, change @ move, total, move.sum(), float(y @ move), goal)
        if stride == 0 and every == 1:
            break
        beta, products = moved if stride == 1 else beta + stride * (moved - beta), products + stride * change
    return MklSolution(alpha, theta, progress)


def best_stride(
    u: Floats, cross: Floats, square: Floats, total: float, shift: float, gain: float, goal: SolverSettings
) -> float:
    """How far to go along a move that takes u to u + 2t·cross + t²·square, Σα by t·shift and Σβ by t·gain."""

    def slope(t: float) -> float:
        theta = dual_weights(u + 2 * t * cross + t * t * square, conjugate(goal.p))
        return float(theta @ (cross + t * square) + goal.constant * (total + t * shift) * shift - gain)

    if slope(0.7) < 0:  # a whole step is worth a little loss: it lands rows exactly on their bounds
        return 1.0
    return float(brentq(slope, 0, 0.7, disp=False)) if slope(0) < 0 else 0.0
