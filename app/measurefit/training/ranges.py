"""The range of each number in training. Values beyond it, in training and afterwards, count as its nearer end."""

import numpy as np

from measurefit.arrays import Flags, Floats, Integers
from measurefit.privacy import roundest

VOID = 3.0
"""Outliers lie beyond an empty stretch that is this many times as long as the span of the values before it."""
OUTER_SHARE, MOST_OUTLIERS = 0.1, 20
SLACK = 0.02
"""How far an end may move outwards to become a round number, as a share of the range."""


def may_have_outliers(ordered: Floats, counts: Integers, lowest: Floats, highest: Floats) -> Flags:
    """A quick screen of many columns for `range_without_outliers`.

    Row i of `ordered` starts with `counts[i]` sorted values of a sample. The extremes are those of all rows.
    """
    rows, outer = np.arange(len(counts)), np.maximum(OUTER_SHARE * counts, 1).astype(np.int64).clip(max=counts - 1)
    values = np.column_stack([lowest, np.fmin(ordered, highest[:, None]), highest]) / 2
    inner_low, inner_high = values[rows, 1 + outer, None], values[rows, counts - outer, None]
    before, after, voids = values[:, :-1], values[:, 1:], np.diff(values) / VOID
    above = (before >= inner_high) & (before > inner_low) & (voids > before - inner_low)
    below = (after <= inner_low) & (after < inner_high) & (voids > inner_high - after)
    found: Flags = (above | below).any(axis=1) & (counts > 0)
    return found


def range_without_outliers(ordered: Floats) -> tuple[float, float]:
    """Outliers, such as an age of 9999999, are pulled in to one span beyond the other values. They stay the largest,
    so a rule that picks them out can still be learned, but they no longer decide the scale."""
    return -_upper_end(-ordered[::-1]), _upper_end(ordered)


def _upper_end(ordered: Floats) -> float:
    outer = max(int(OUTER_SHARE * len(ordered)), 1)
    if len(ordered) <= 3 * outer:
        return float(ordered[-1])
    tail, start = ordered[-1 - outer :] / 2, ordered[outer] / 2  # halves, so that no difference overflows
    spans = tail[:-1] - start
    for place in np.flatnonzero((np.diff(tail) / VOID > spans) & (spans > 0)):
        inside, beyond = np.split(ordered, [len(ordered) - outer + place])
        # Many different values out there are a tail of the data, and their order may matter. One code is not.
        varied = len(beyond) - np.unique(beyond, return_counts=True)[1].max()
        # In a column that is mostly zero, a few small values are no yardstick for the rest.
        yardstick = np.count_nonzero(inside != inside[len(inside) // 2])
        if varied < MOST_OUTLIERS and len(beyond) <= max(yardstick / 4, 1):
            return float(2 * (tail[place] + spans[place]))
    return float(ordered[-1])


def rounded_outwards(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Or the ends would be the values of two training rows."""
    slack, largest = 2 * SLACK * (high / 2 - low / 2), np.finfo(float).max
    with np.errstate(over="ignore"):
        return roundest(np.maximum(low - slack, -largest), low), roundest(high, np.minimum(high + slack, largest))
