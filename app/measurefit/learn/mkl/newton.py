"""Projected Newton on the dual."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from measurefit.arrays import Floats, Integers
from measurefit.learn.compiled import compiled
from measurefit.learn.mkl.grams import Grams, mixed_row
from measurefit.learn.mkl.norms import conjugate, dual_curvature, dual_weights, norm
from measurefit.learn.mkl.problem import Goal, Progress, Solution, hinge, never
from measurefit.learn.mkl.shuffle import shuffle

f32 = np.float32


def newton(
    grams: Grams, y: Floats, costs: Floats, goal: Goal, start: Floats, max_steps: int, check: Callable[[], None] = never
) -> Solution:
    """Maximise the dual from α = `start`, until the gap is `goal.tol` or float32 kernels allow no more progress.

    The dual's Hessian is K_θ plus a term of rank M − 1 that says how θ answers a change of α. Each step minimises
    that quadratic model over the box, then searches the line on the true dual.
    """
    q, constant = conjugate(goal.p), goal.constant
    beta = np.clip(y * start, 0, costs)
    products = grams.products(y * beta)
    if beta.any():  # a start from another C or from fewer rows has the right shape, but not the right size
        square = norm(products @ (y * beta), q) + constant * (y @ beta) ** 2
        size = min(beta.sum() / max(square, 1e-300), (costs[beta > 0] / beta[beta > 0]).min())
        beta, products = np.minimum(size * beta, costs), size * products
    scratch = np.empty((len(y), len(y)), f32)
    for step in range(max_steps + 1):
        check()
        alpha = y * beta
        u, total = products @ alpha, alpha.sum()
        theta = dual_weights(u, q)
        margins = y * (theta @ products + constant * total)
        penalty = (norm(u, q) + constant * total**2) / 2
        progress = Progress(penalty + hinge(costs, margins), beta.sum() - penalty, step)
        if progress.gap <= goal.tol or step == max_steps or (goal.out_of_time() and beta.any()):
            break
        target = max(0.03 * min(progress.gap, 1) * progress.objective, 0.5 * goal.tol * progress.bound)
        moved = beta.copy()
        minimise_model(
            grams.matrices, grams.first_slots, grams.spans, grams.rows, grams.slot_weights(theta), constant,
            products, 2 * dual_curvature(u, q) @ products, y, costs, margins - 1, target, moved, scratch,
        )  # fmt: skip
        move = y * (moved - beta)
        change = grams.products(move)
        stride = best_stride(u, products @ move, change @ move, total, move.sum(), float(y @ move), goal)
        if stride == 0:
            break
        beta, products = moved if stride == 1 else beta + stride * (moved - beta), products + stride * change
    return Solution(alpha, theta, progress)


def best_stride(u: Floats, cross: Floats, square: Floats, total: float, shift: float, gain: float, goal: Goal) -> float:
    """How far to go along a move that takes u to u + 2t·cross + t²·square, Σα by t·shift and Σβ by t·gain."""

    def slope(t: float) -> float:
        theta = dual_weights(u + 2 * t * cross + t * t * square, conjugate(goal.p))
        return float(theta @ (cross + t * square) + goal.constant * (total + t * shift) * shift - gain)

    if slope(0.7) < 0:  # a whole step is worth a little loss: it lands rows exactly on their bounds
        return 1.0
    return float(brentq(slope, 0, 0.7, disp=False)) if slope(0) < 0 else 0.0


@compiled
def minimise_model(
    matrices: Floats,
    first_slots: Integers,
    spans: Integers,
    rows: Integers,
    weights: Floats,
    constant: float,
    left: Floats,
    right: Floats,
    y: Floats,
    costs: Floats,
    slopes: Floats,
    target: float,
    beta: Floats,
    scratch: Floats,
) -> None:
    """Coordinate descent on β, in place, with Hessian K_θ + leftᵀright, until the model's own gap is `target`.

    A row of K_θ is formed when its β first moves. Each sweep takes the rows with the largest gaps, shuffled, since
    a fixed order crawls where the kernels share a strong direction.
    """
    count, kernels = len(y), len(left)
    places, formed = np.full(count, -1), 0
    drift, pull = np.zeros(count, np.float32), np.zeros(kernels)  # K_θ and left, times the change of α so far
    gaps, order, state = np.empty(count), np.empty(count, np.int64), 1
    for _ in range(500):
        for i in range(count):
            gaps[i] = drift[i]
        for m in range(kernels):
            factor, amount = right[m], pull[m]
            for i in range(count):
                gaps[i] += amount * factor[i]
        total, open_rows = 0.0, 0
        for i in range(count):
            slope = slopes[i] + y[i] * gaps[i]
            gaps[i] = max(beta[i] * slope, (beta[i] - costs[i]) * slope)
            total += gaps[i]
            open_rows += gaps[i] > 0
        if total <= target:
            break
        chosen, least = 0, 0.5 * total / open_rows
        for i in range(count):
            order[chosen] = i
            chosen += gaps[i] > least
        state = shuffle(order, chosen, state)
        for k in range(chosen):
            i = order[k]
            score, curvature = np.float64(drift[i]), 0.0
            for m in range(kernels):
                score += right[m, i] * pull[m]
                curvature += right[m, i] * left[m, i]
            slope = slopes[i] + y[i] * score
            if max(beta[i] * slope, (beta[i] - costs[i]) * slope) <= 0.5 * least:
                continue
            if places[i] < 0:
                places[i], formed = formed, formed + 1
                mixed_row(matrices, first_slots, spans, weights, constant, rows[i], scratch[places[i]])
            row = scratch[places[i]]
            moved = min(max(beta[i] - slope / max(row[i] + max(curvature, 0.0), 1e-30), 0.0), costs[i])
            change, beta[i] = y[i] * (moved - beta[i]), moved
            for m in range(kernels):
                pull[m] += change * left[m, i]
            single = f32(change)
            for j in range(count):
                drift[j] += single * row[j]
