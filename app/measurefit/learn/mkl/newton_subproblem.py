"""Coordinate descent on the quadratic model of one Newton step, within the dual's box."""

from typing import NamedTuple, TypeAlias

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.compiled import compiled
from measurefit.learn.mkl.grams import Grams, mixed_row
from measurefit.learn.mkl.shuffle import shuffle

MAX_SWEEPS = 1000
AHEAD = 16
"""The most rows that one halt computes. More would save halts, but be rows that never move."""

Cursor: TypeAlias = tuple[int, int, int, int, int, float]


class QuadraticModel(NamedTuple):
    """Its Hessian in α is the matrices' part of K_θ + factorᵀfactor + leftᵀright, and its gradient in β is `slopes`."""

    slot_weights: Floats
    constant: float
    factor: Floats
    left: Floats
    right: Floats
    slopes: Floats


def minimise(
    model: QuadraticModel, grams: Grams, y: Floats, costs: Floats, beta: Floats, target: float, scratch: Floats
) -> Floats:
    """The β at which the model's own gap is `target`.

    The loop halts at a row that the matrices lack, and goes on from there once that row and the likeliest next ones
    are computed. So its path does not depend on which rows other fits have left.
    """
    matrices, count, beta = grams.matrices, len(y), beta.copy()
    drift, lean, pull = np.zeros(count, np.float32), np.zeros(len(model.factor), np.float32), np.zeros(len(model.left))
    formed, order, cursor = np.full(count, -1), np.empty(count, np.int64), (0, 0, 0, 0, 1, 0.0)
    places, by_row = matrices.places[grams.rows], np.ascontiguousarray(model.factor.T)
    while True:
        wanted, cursor = descend(
            matrices.values, matrices.first_slots, grams.spans, places, *model, by_row, y, costs, target,
            beta, drift, lean, pull, order, formed, scratch, cursor,
        )  # fmt: skip
        if not len(wanted):
            return beta
        places[wanted] = grams.stored(grams.rows[wanted])


@compiled
def descend(
    matrices: Floats,
    first_slots: Integers,
    spans: Integers,
    places: Integers,
    weights: Floats,
    constant: float,
    factor: Floats,
    left: Floats,
    right: Floats,
    slopes: Floats,
    by_row: Floats,
    y: Floats,
    costs: Floats,
    target: float,
    beta: Floats,
    drift: Floats,
    lean: Floats,
    pull: Floats,
    order: Integers,
    formed: Integers,
    scratch: Floats,
    cursor: Cursor,
) -> tuple[Integers, Cursor]:
    """Go on from `cursor` until done, or until rows are wanted. Returns those, and where to go on from.

    `drift`, `lean` and `pull` are the mixed matrices, `factor` and `left` times the change of α so far. A row is mixed
    into `scratch` when its β first moves. Each sweep takes the rows whose gaps are above the mean, shuffled, since
    a fixed order crawls where the kernels share a strong direction.
    """
    begun, chosen, sweeps, used, state, least = cursor
    count, kernels, moves, gaps = len(y), len(left), np.empty(len(y), np.float32), np.empty(len(y))
    wanted, lacking = np.empty(AHEAD, np.int64), 0
    while True:
        for k in range(begun, chosen):
            i = order[k]
            along, square = drift[i], np.float32(0)
            for m in range(len(lean)):
                along += by_row[i, m] * lean[m]
                square += by_row[i, m] * by_row[i, m]
            score, curvature = np.float64(along), 0.0
            for m in range(kernels):
                score += right[m, i] * pull[m]
                curvature += right[m, i] * left[m, i]
            slope = slopes[i] + y[i] * score
            if max(beta[i] * slope, (beta[i] - costs[i]) * slope) <= 0.95 * least:
                continue
            if places[i] < 0:
                begun = begun if lacking else k
                wanted[lacking], lacking = i, lacking + 1
                if lacking == AHEAD:
                    break
            if lacking:  # from here on the sweep only looks ahead
                continue
            if formed[i] < 0:
                formed[i], used = used, used + 1
                mixed_row(matrices, first_slots, spans, weights, constant, places[i], scratch[formed[i]])
            row = scratch[formed[i]]
            moved = min(max(beta[i] - slope / max(row[i] + square + max(curvature, 0.0), 1e-30), 0.0), costs[i])
            change, beta[i] = y[i] * (moved - beta[i]), moved
            for m in range(kernels):
                pull[m] += change * left[m, i]
            single = np.float32(change)
            for m in range(len(lean)):
                lean[m] += single * by_row[i, m]
            for j in range(count):
                drift[j] += single * row[j]
        if lacking:
            break
        for i in range(count):
            moves[i] = drift[i]
        for m in range(len(lean)):
            feature, weight = factor[m], lean[m]
            for i in range(count):
                moves[i] += weight * feature[i]
        for i in range(count):
            gaps[i] = moves[i]
        for m in range(kernels):
            response, amount = right[m], pull[m]
            for i in range(count):
                gaps[i] += amount * response[i]
        total, open_rows = 0.0, 0
        for i in range(count):
            slope = slopes[i] + y[i] * gaps[i]
            gaps[i] = max(beta[i] * slope, (beta[i] - costs[i]) * slope)
            total += gaps[i]
            open_rows += gaps[i] > 0
        if total <= target or sweeps == MAX_SWEEPS:
            break
        begun, chosen, sweeps, least = 0, 0, sweeps + 1, 0.95 * total / open_rows
        for i in range(count):
            order[chosen] = i
            chosen += gaps[i] > least
        state = shuffle(order, chosen, state)
    return wanted[:lacking], (begun, chosen, sweeps, used, state, least)
