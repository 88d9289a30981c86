"""Compiled passes over a run of numbers, in which NaN is a gap."""

import math

import numpy as np

from measurefit.arrays import Floats
from measurefit.tables.compiled import compiled

_SPREAD = np.uint64(0x9E3779B97F4A7C15)
"""Fibonacci hashing: the top bits of a product with this depend on all the bits of a key."""


@compiled
def extent(values: Floats) -> tuple[int, float, float, bool]:
    """How many numbers there are, the least, the greatest, and whether all are integers."""
    count, low, high, whole = 0, math.inf, -math.inf, True
    for row in range(len(values)):
        value = values[row]
        count += value == value
        low, high = value if value < low else low, value if value > high else high
        whole &= not np.floor(value) < value
    return count, low, high, whole


@compiled
def moments(values: Floats, count: int, unit: float) -> tuple[float, float]:
    """The mean and variance of the `count` numbers, each divided by `unit`."""
    total = squares = 0.0
    for row in range(len(values)):
        total += values[row] / unit if values[row] == values[row] else 0.0
    mean = total / count
    for row in range(len(values)):
        squares += (values[row] / unit - mean) ** 2 if values[row] == values[row] else 0.0
    return mean, squares / count


@compiled
def distinct(known: Floats, values: Floats, most: int) -> Floats:
    """The different numbers in the two arrays, as far as the first one past `most`."""
    room = min(len(known) + len(values), most + 1)
    bits = int(math.log2(room + 1)) + 2
    slots, found, count = np.full(1 << bits, np.nan), np.empty(room), 0
    for run in (known, values):
        for value in run:
            if value != value:
                continue
            key = np.float64(value + 0.0).view(np.uint64)  # The sum turns -0 into 0.
            slot = np.int64(((key ^ key >> np.uint64(32)) * _SPREAD) >> np.uint64(64 - bits))
            while slots[slot] != value and not np.isnan(slots[slot]):
                slot = (slot + 1) & (len(slots) - 1)
            if slots[slot] != value:
                slots[slot] = found[count] = value
                count += 1
                if count == room:
                    return found
    return found[:count].copy()
