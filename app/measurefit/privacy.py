"""What keeps one training row's values out of a model: rare levels go unnamed, and stored numbers are rounded."""

import numpy as np

from measurefit.arrays import Floats, Integers

FEWEST_ROWS = 5
"""A model names no level or word that fewer rows hold, and each number that it stores stands for this many."""


def roundest(low: Floats, high: Floats) -> Floats:
    """For each interval, the number in it that has the fewest digits. Of several, the one nearest to the middle."""
    middle, half_width = low / 2 + high / 2, high / 2 - low / 2
    with np.errstate(all="ignore"):
        exponent = np.floor(np.log10(half_width) + np.log10(2))
        coarse, fine = _nearest_multiple(middle, exponent + 1), _nearest_multiple(middle, exponent)
    found = np.where((low <= coarse) & (coarse <= high), coarse, fine)
    return np.where(np.isfinite(found), np.clip(found, low, high), low) + 0.0


def _nearest_multiple(values: Floats, exponent: Floats) -> Floats:
    """Of 10 to that power. Dividing by a whole power gives 0.3, where multiplying gives 0.30000000000000004."""
    power = 10.0 ** np.abs(exponent)
    return np.where(exponent < 0, np.rint(values * power) / power, np.rint(values / power) * power)


def neighbours(ordered: Floats, counts: Integers, ranks: Integers) -> tuple[Floats, Floats]:
    """The ends of the run of `FEWEST_ROWS` values around each rank.

    Row i of `ordered` starts with `counts[i]` sorted values, and row i of `ranks` has places among them.
    """
    last_known = np.maximum(counts[:, None] - 1, 0)
    last = np.minimum(np.maximum(ranks + FEWEST_ROWS // 2, FEWEST_ROWS - 1), last_known)
    first = np.maximum(last - (FEWEST_ROWS - 1), 0)
    return np.take_along_axis(ordered, first, axis=1), np.take_along_axis(ordered, last, axis=1)


def rounded_quantiles(ordered: Floats, counts: Integers, shares: Floats) -> Floats:
    """Rows × shares: for each quantile, the roundest number among its neighbours. NaN for a row with no values."""
    ranks = np.rint(shares * (counts[:, None] - 1)).astype(np.int64)
    return np.sort(roundest(*neighbours(ordered, counts, ranks)), axis=1)


def blurred(ordered: Floats) -> Floats:
    """Sorted values with the same distribution, from which no single one can be read back. A value that enough rows
    share stays as it is, and the others come to lie on lines between the means of runs."""
    starts = np.arange(0, max(len(ordered) - FEWEST_ROWS + 1, 1), FEWEST_ROWS)
    lengths = np.diff(starts, append=len(ordered))
    smooth = np.interp(np.arange(len(ordered)), starts + (lengths - 1) / 2, np.add.reduceat(ordered, starts) / lengths)
    shared = ordered.searchsorted(ordered, "right") - ordered.searchsorted(ordered, "left") >= FEWEST_ROWS
    return np.sort(np.where(shared, ordered, smooth))
