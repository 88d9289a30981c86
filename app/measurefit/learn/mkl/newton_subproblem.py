"""The subproblem of one Newton step: coordinate descent on a quadratic model of the dual.

With d the change in β, it minimises g·d + ½dᵀHd over 0 ≤ β ≤ C. It stops when the model's own duality gap,
Σ max(β_i·g_i, (β_i − C_i)·g_i) at the present gradient, is at most the target, or after `MAX_SWEEPS`.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.compiled import compiled
from measurefit.learn.mkl.grams import Grams, mixed_row
from measurefit.learn.mkl.shuffle import shuffle

MAX_SWEEPS = 1000
LOOK_AHEAD = 16
"""The most rows that one halt computes. More would save halts, but be rows that never move."""

Cursor: TypeAlias = tuple[int, int, int, int, int, float]
"""Where `coordinate_descent` halted, as its first line unpacks it."""


class QuadraticModel(NamedTuple):
    """Its Hessian in α is the matrices' part of K_θ + factorᵀfactor + leftᵀright. The `gradient` is in β."""

    slot_weights: Floats
    constant: float
    factor: Floats
    left: Floats
    right: Floats
    gradient: Floats


def minimise(
    model: QuadraticModel, grams: Grams, y: Floats, costs: Floats, beta: Floats, target: float, scratch: Floats
) -> Floats:
    """The β at which the model's own duality gap is `target`.

    The loop halts at a row that the matrices lack, and goes on from there once that row and the likeliest next ones
    are computed. So its path does not depend on which rows other fits have left.
    """
    matrices, count, beta = grams.matrices, len(y), beta.copy()
    products = np.zeros(count, np.float32), np.zeros(len(model.factor), np.float32), np.zeros(len(model.left))
    scratch_rows, order, cursor = np.full(count, -1), np.empty(count, np.int64), (0, 0, 0, 0, 1, 0.0)
    places, by_row = matrices.places[grams.rows], np.ascontiguousarray(model.factor.T)
    while True:
        wanted, cursor = coordinate_descent(
            matrices.values, matrices.first_slots, grams.spans, places, *model, by_row, y, costs, target,
            beta, *products, order, scratch_rows, scratch, cursor,
        )  # fmt: skip
        if not len(wanted):
            return beta
        places[wanted] = grams.stored(grams.rows[wanted])


@compiled
def coordinate_descent(
    matrices: Floats,
    first_slots: Integers,
    spans: Integers,
    places: Integers,
    weights: Floats,
    constant: float,
    factor: Floats,
    left: Floats,
    right: Floats,
    gradient: Floats,
    by_row: Floats,
    y: Floats,
    costs: Floats,
    target: float,
    beta: Floats,
    matrix_product: Floats,
    factor_product: Floats,
    left_product: Floats,
    order: Integers,
    scratch_rows: Integers,
    scratch: Floats,
    cursor: Cursor,
) -> tuple[Integers, Cursor]:
    """Go on from `cursor` until done, or until rows are wanted. Returns those, and where to go on from.

    The three products are of the mixed matrices, `factor` and `left` with the change of α so far. A row is mixed into
    `scratch` when its β first moves. Each sweep takes the rows with more than the mean share of the duality gap,
    shuffled, since a fixed order crawls where the kernels share a strong direction.
    """
    resume_at, chosen, sweeps, used, state, threshold = cursor
    count, kernels, partials, gaps = len(y), len(left), np.empty(len(y), np.float32), np.empty(len(y))
    wanted, missing = np.empty(LOOK_AHEAD, np.int64), 0
    while True:
        for k in range(resume_at, chosen):
            i = order[k]
            partial, square = matrix_product[i], np.float32(0)
            for m in range(len(factor_product)):
                partial += by_row[i, m] * factor_product[m]
                square += by_row[i, m] * by_row[i, m]
            score, curvature = np.float64(partial), 0.0
            for m in range(kernels):
                score += right[m, i] * left_product[m]
                curvature += right[m, i] * left[m, i]
            derivative = gradient[i] + y[i] * score
            if max(beta[i] * derivative, (beta[i] - costs[i]) * derivative) <= 0.95 * threshold:
                continue
            if places[i] < 0:
                resume_at = resume_at if missing else k
                wanted[missing], missing = i, missing + 1
                if missing == LOOK_AHEAD:
                    break
            if missing:  # from here on the sweep only looks ahead
                continue
            if scratch_rows[i] < 0:
                scratch_rows[i], used = used, used + 1
                mixed_row(matrices, first_slots, spans, weights, constant, places[i], scratch[scratch_rows[i]])
            row = scratch[scratch_rows[i]]
            diagonal = max(row[i] + square + max(curvature, 0.0), 1e-30)
            moved = min(max(beta[i] - derivative / diagonal, 0.0), costs[i])
            change, beta[i] = y[i] * (moved - beta[i]), moved
            for m in range(kernels):
                left_product[m] += change * left[m, i]
            single = np.float32(change)
            for m in range(len(factor_product)):
                factor_product[m] += single * by_row[i, m]
            for j in range(count):
                matrix_product[j] += single * row[j]
        if missing:
            break
        for i in range(count):
            partials[i] = matrix_product[i]
        for m in range(len(factor_product)):
            feature, weight = factor[m], factor_product[m]
            for i in range(count):
                partials[i] += weight * feature[i]
        for i in range(count):
            gaps[i] = partials[i]
        for m in range(kernels):
            response, amount = right[m], left_product[m]
            for i in range(count):
                gaps[i] += amount * response[i]
        total, violators = 0.0, 0
        for i in range(count):
            derivative = gradient[i] + y[i] * gaps[i]
            gaps[i] = max(beta[i] * derivative, (beta[i] - costs[i]) * derivative)
            total += gaps[i]
            violators += gaps[i] > 0
        if total <= target or sweeps == MAX_SWEEPS:
            break
        resume_at, chosen, sweeps, threshold = 0, 0, sweeps + 1, 0.95 * total / violators
        for i in range(count):
            order[chosen] = i
            chosen += gaps[i] > threshold
        state = shuffle(order, chosen, state)
    return wanted[:missing], (resume_at, chosen, sweeps, used, state, threshold)
