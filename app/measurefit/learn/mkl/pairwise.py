"""Kernel values between two sets of points, in float32."""

import math
from typing import Any

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.compiled import compiled
from measurefit.learn.mkl.formulas import FORMULAS
from measurefit.learn.mkl.kernels import Kernel, Points

f32 = np.float32
LOG2_E = 1 / math.log(2)
PANEL = 1024
"""Columns of a product that are summed at once, so that eight features of them stay in the first cache."""


def evaluate(kernel: Kernel, left: Points, right: Points, out: Floats | None = None) -> Floats:
    """The kernel without its scale, left × right. `out` is C-contiguous."""
    if out is None:
        out = np.empty((len(left), len(right)), f32)
    if kernel.kind == "additive":
        mean_gaussians(left.dense, right.dense, rate_of(kernel.gamma), out)
        return out
    inner_products(left, right, out)
    if kernel.kind == "rbf":
        gaussians(left.squares, right.squares, rate_of(kernel.gamma), out)
    elif kernel.kind == "poly":
        powers(f32(kernel.gamma), f32(kernel.coef0), kernel.degree, out.reshape(-1))
    elif formula := FORMULAS.get(kernel.kind):  # one with no compiled loop of its own
        for row, square in zip(out, left.squares, strict=True):
            between = np.maximum(square + right.squares - 2 * row, 0) if formula.of_distance else row
            row[:] = formula.curve(kernel.gamma * between.astype(float), kernel.degree, kernel.coef0)
    return out


def evaluate_all(kernels: list[Kernel], left: list[Points], right: list[Points], outs: list[Floats]) -> None:
    """`evaluate` for each kernel, given the points of each view. Additive kernels at γ and 16γ share exponentials."""
    pending = list(zip(kernels, outs, strict=True))
    while pending:
        kernel, out = pending.pop(0)
        ends = left[kernel.view], right[kernel.view]
        keys = [(other.kind, other.view, other.gamma) for other, _ in pending]
        if kernel.kind == "additive" and (key := (kernel.kind, kernel.view, 16 * kernel.gamma)) in keys:
            _, second = pending.pop(keys.index(key))
            paired_mean_gaussians(ends[0].dense, ends[1].dense, rate_of(kernel.gamma), out, second)
        else:
            evaluate(kernel, *ends, out)


def inner_products(left: Points, right: Points, out: Floats) -> None:
    dense_products(left.dense, right.dense, out)
    if len(left.sparse.values) and len(right.sparse.values):
        features, rows, values = right.postings
        first, last = (np.searchsorted(features, left.sparse.indices, side) for side in ("left", "right"))
        add_sparse_products(left.sparse.starts, left.sparse.values, first, last, rows, values, out)


def rate_of(gamma: float | Floats) -> Any:
    """The r for which exp(−γd) = 2^(−rd)."""
    return np.minimum(gamma * LOG2_E, 1e38).astype(f32)


@compiled
def exp2_negative(exponent: Any) -> Any:
    """2^(−exponent) to float32's precision. Unlike the C library's, it is vectorised, and gives no slow denormal."""
    exponent = min(exponent, f32(60))
    whole = np.rint(exponent)
    x = whole - exponent
    series = f32(0.055503272) + x * (f32(0.009675540) + x * f32(0.0013276472))
    series = f32(1) + x * (f32(0.69314694) + x * (f32(0.24022120) + x * series))
    return series * np.int32((np.int32(127) - np.int32(whole)) << np.int32(23)).view(np.float32)


@compiled
def next_rung(value: Any) -> Any:
    """The fourth power, kept clear of denormals."""
    square = max(value * value, f32(1e-9))
    return square * square


@compiled
def sixteenth_power(value: Any) -> Any:
    value = max(value, f32(0.02))  # clear of denormals
    for _ in range(4):
        value *= value
    return value


@compiled
def fill_fourth_powers(values: Floats, out: Floats) -> None:
    for j in range(len(values)):
        out[j] = next_rung(values[j])


@compiled
def dense_products(left: Floats, right: Floats, out: Floats) -> None:
    """leftᵀright. Unlike BLAS, it gives a row the same bits whichever rows are computed with it."""
    width, count = right.shape
    whole, panel = width - width % 8, np.empty((8, PANEL), f32)
    for start in range(0, count, PANEL):
        size = min(PANEL, count - start)
        for i in range(len(out)):
            row = out[i][start:]
            for j in range(size):
                row[j] = 0
            for feature in range(whole, width):
                value, others = left[feature, i], right[feature][start:]
                for j in range(size):
                    row[j] += value * others[j]
        for first in range(0, whole, 8):
            for k in range(8):
                source, copy = right[first + k][start:], panel[k]
                for j in range(size):
                    copy[j] = source[j]
            for i in range(len(out)):
                row = out[i][start:]
                a, b, c, d = left[first, i], left[first + 1, i], left[first + 2, i], left[first + 3, i]
                e, f, g, h = left[first + 4, i], left[first + 5, i], left[first + 6, i], left[first + 7, i]
                for j in range(size):
                    low = a * panel[0, j] + b * panel[1, j] + c * panel[2, j] + d * panel[3, j]
                    row[j] += low + e * panel[4, j] + f * panel[5, j] + g * panel[6, j] + h * panel[7, j]


@compiled
def gaussians(left_squares: Floats, right_squares: Floats, rate: Any, products: Floats) -> None:
    for i in range(len(products)):
        row, square = products[i], left_squares[i]
        for j in range(len(row)):
            both = square + right_squares[j]
            distance = both - f32(2) * row[j]
            # Anything less is rounding error, and equal rows must give exactly 1 whatever γ is.
            row[j] = exp2_negative(rate * distance if distance > f32(1e-6) * both else f32(0))


@compiled
def powers(gamma: Any, coef0: Any, degree: int, products: Floats) -> None:
    for j in range(len(products)):
        products[j] = (gamma * products[j] + coef0) ** degree


@compiled
def mean_gaussians(left: Floats, right: Floats, rate: Any, out: Floats) -> None:
    share = f32(1 / len(left))
    for i in range(len(out)):
        row = out[i]
        for j in range(len(row)):
            row[j] = 0
        for feature in range(len(left)):
            value, others = left[feature, i], right[feature]
            for j in range(len(row)):
                difference = others[j] - value
                row[j] += share * exp2_negative(rate * difference * difference)


@compiled
def paired_mean_gaussians(left: Floats, right: Floats, rate: Any, wide: Floats, narrow: Floats) -> None:
    """`mean_gaussians` at `rate` and at 16 times it, from one exponential, two features at a time."""
    share = f32(1 / len(left))
    for start in range(0, right.shape[1], PANEL):
        size = min(PANEL, right.shape[1] - start)
        for i in range(len(wide)):
            first, second = wide[i][start:], narrow[i][start:]
            for j in range(size):
                first[j] = second[j] = 0
            for one in range(0, len(left), 2):
                two = min(one + 1, len(left) - 1)
                a, b, ones, twos = left[one, i], left[two, i], right[one][start:], right[two][start:]
                part = share if two > one else share / f32(2)
                for j in range(size):
                    x, y = ones[j] - a, twos[j] - b
                    x, y = exp2_negative(rate * x * x), exp2_negative(rate * y * y)
                    first[j] += part * (x + y)
                    second[j] += part * (sixteenth_power(x) + sixteenth_power(y))


@compiled
def bumps(values: Floats, features: Integers, knots: Floats, rates: Floats, out: Floats) -> None:
    """One-feature Gaussians, knots × rows."""
    for k in range(len(knots)):
        row, column, knot, rate = out[k], values[features[k]], knots[k], rates[k]
        for j in range(len(row)):
            difference = column[j] - knot
            row[j] = exp2_negative(rate * difference * difference)


@compiled
def add_sparse_products(
    starts: Integers, values: Floats, first: Integers, last: Integers, rows: Integers, others: Floats, out: Floats
) -> None:
    for i in range(len(out)):
        row = out[i]
        for entry in range(starts[i], starts[i + 1]):
            value, start, stop = values[entry], first[entry], last[entry]
            matches, weights = rows[start:stop], others[start:stop]
            for k in range(len(matches)):
                row[matches[k]] += value * weights[k]
