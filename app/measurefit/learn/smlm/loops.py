"""The hot loops. Terms are computed from the features a block of rows at a time, and never stored.

The additive basis has nine terms for each number column, so storing it would take nine times the memory and
the bandwidth.
"""

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.compiled import borrowing, compiled

BLOCK, SLOTS = 1024, 64


@compiled
def ramp(x: float, low: float, high: float, origin: float) -> float:
    return min(max(x, low), high) - origin


@borrowing
def fetch(dense: Floats, feature: int, rows: Integers, cache: Floats, tags: Integers, slot: int) -> None:
    if feature >= 0 and tags[slot] != feature:
        tags[slot] = feature
        for i in range(len(rows)):
            cache[slot, i] = dense[feature, np.uint32(rows[i])]  # unsigned, or numba tests each for a wrap-around


@compiled
def slots_of(first: int, second: int) -> tuple[int, int]:
    """Where a block of rows holds a term's features, in a direct-mapped cache whose tags are the features."""
    a, b = first % SLOTS, second % SLOTS
    return a, SLOTS if a == b else b


@compiled
def add_ramps(dense: Floats, rows: Integers, features: Integers, bounds: Floats, weights: Floats, out: Floats) -> None:
    """out += Σ weight · term."""
    x, tags = np.empty((SLOTS + 1, BLOCK)), np.empty(SLOTS + 1, np.int64)
    for start in range(0, len(rows), BLOCK):
        block, total, tags[:] = rows[start : start + BLOCK], out[start : start + BLOCK], -1
        for k in range(len(features)):
            a, b = slots_of(features[k, 0], features[k, 1])
            fetch(dense, features[k, 0], block, x, tags, a)
            fetch(dense, features[k, 1], block, x, tags, b)
            low, high, origin, weight = bounds[k, 0, 0], bounds[k, 0, 1], bounds[k, 0, 2], weights[k]
            if features[k, 1] < 0:
                for i in range(len(block)):
                    total[i] += weight * ramp(x[a, i], low, high, origin)
            else:
                low2, high2, origin2 = bounds[k, 1, 0], bounds[k, 1, 1], bounds[k, 1, 2]
                for i in range(len(block)):
                    total[i] += weight * ramp(x[a, i], low, high, origin) * ramp(x[b, i], low2, high2, origin2)


@compiled
def sum_ramps(dense: Floats, rows: Integers, features: Integers, bounds: Floats, weights: Floats, out: Floats) -> None:
    """For each term, out += Σ over rows of weight · term."""
    x, tags = np.empty((SLOTS + 1, BLOCK)), np.empty(SLOTS + 1, np.int64)
    for start in range(0, len(rows), BLOCK):
        block, weight, tags[:] = rows[start : start + BLOCK], weights[start : start + BLOCK], -1
        for k in range(len(features)):
            a, b = slots_of(features[k, 0], features[k, 1])
            fetch(dense, features[k, 0], block, x, tags, a)
            fetch(dense, features[k, 1], block, x, tags, b)
            low, high, origin, total = bounds[k, 0, 0], bounds[k, 0, 1], bounds[k, 0, 2], 0.0
            if features[k, 1] < 0:
                for i in range(len(block)):
                    total += weight[i] * ramp(x[a, i], low, high, origin)
            else:
                low2, high2, origin2 = bounds[k, 1, 0], bounds[k, 1, 1], bounds[k, 1, 2]
                for i in range(len(block)):
                    total += weight[i] * ramp(x[a, i], low, high, origin) * ramp(x[b, i], low2, high2, origin2)
            out[k] += total


@compiled
def fill_ramps(
    dense: Floats,
    rows: Integers,
    features: Integers,
    bounds: Floats,
    centres: Floats,
    scales: Floats,
    weights: Floats,
    out: Floats,
) -> None:
    """out[k, i] = weight of row i · (term k − its centre) · its scale."""
    x, tags = np.empty((SLOTS + 1, BLOCK)), np.empty(SLOTS + 1, np.int64)
    for start in range(0, len(rows), BLOCK):
        block, weight, tags[:] = rows[start : start + BLOCK], weights[start : start + BLOCK], -1
        for k in range(len(features)):
            a, b = slots_of(features[k, 0], features[k, 1])
            fetch(dense, features[k, 0], block, x, tags, a)
            fetch(dense, features[k, 1], block, x, tags, b)
            low, high, origin, centre, scale = bounds[k, 0, 0], bounds[k, 0, 1], bounds[k, 0, 2], centres[k], scales[k]
            if features[k, 1] < 0:
                for i in range(len(block)):
                    out[k, np.uint64(start + i)] = weight[i] * scale * (ramp(x[a, i], low, high, origin) - centre)
            else:
                low2, high2, origin2 = bounds[k, 1, 0], bounds[k, 1, 1], bounds[k, 1, 2]
                for i in range(len(block)):
                    product = ramp(x[a, i], low, high, origin) * ramp(x[b, i], low2, high2, origin2)
                    out[k, np.uint64(start + i)] = weight[i] * scale * (product - centre)


@compiled
def ramp_moments(dense: Floats, features: Integers, bounds: Floats) -> tuple[Floats, Floats]:
    """The mean and the variance of each one-factor term over all rows."""
    means, variances = np.empty(len(features)), np.empty(len(features))
    for k in range(len(features)):
        x, low, high, origin = dense[features[k, 0]], bounds[k, 0, 0], bounds[k, 0, 1], bounds[k, 0, 2]
        total = squares = 0.0
        for i in range(len(x)):
            total += min(max(x[i], low), high)
        for i in range(len(x)):
            squares += (min(max(x[i], low), high) - total / len(x)) ** 2
        means[k], variances[k] = total / len(x) - origin, squares / len(x)
    return means, variances


@compiled
def row_uniforms(rows: Integers, first_row: int) -> Floats:
    """A number in [0, 1) for each row: a hash of its place in the table, so that no draw depends on the sharding."""
    out = np.empty(len(rows))
    for i in range(len(rows)):
        mixed = np.uint64(first_row + rows[i] + 1) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        out[i] = np.int64(mixed >> np.uint64(11)) * 2.0**-53
    return out


@compiled
def add_sparse(
    starts: Integers, indices: Integers, values: Floats, rows: Integers, weights: Floats, out: Floats
) -> None:
    """out += Σ weight · sparse feature."""
    for i in range(len(rows)):
        row, total = np.uint32(rows[i]), 0.0
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + np.uint32(1)])):
            total += weights[np.uint32(indices[entry])] * values[entry]
        out[i] += total


@compiled
def sum_sparse(
    starts: Integers, indices: Integers, values: Floats, rows: Integers, weights: Floats, out: Floats
) -> None:
    """For each sparse feature, out += Σ over rows of weight · feature."""
    for i in range(len(rows)):
        row, weight = np.uint32(rows[i]), weights[i]
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + np.uint32(1)])):
            out[np.uint32(indices[entry])] += weight * values[entry]


@compiled
def split_rows(members: Integers, labels: Integers, positive: int) -> tuple[Integers, Integers]:
    """The positive members and the negative ones."""
    positives, negatives = np.empty(len(members) + 1, np.int32), np.empty(len(members) + 1, np.int32)
    p = 0
    for i in range(len(members)):
        positives[p] = negatives[i - p] = members[i]
        p += labels[np.uint32(members[i])] == positive
    return positives[:p], negatives[: len(members) - p]
