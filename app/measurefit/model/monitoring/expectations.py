"""What a model expects of a single cell: how far out a number may lie, and whether it may be missing or rare."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.encoding.blocks import Numbers
from measurefit.encoding.calendar import PARTS
from measurefit.encoding.encoder import Encoder
from measurefit.privacy import FEWEST_ROWS, neighbours, roundest
from measurefit.tables.batch import Batch
from measurefit.tables.schema import Column

TAIL_SHARE, LEAST_MARGIN = 0.05, 0.1
FEWEST_TAIL_LENGTHS, MOST_TAIL_LENGTHS = 3.0, 30.0
NEAR_ZERO, FEWEST_AMOUNTS = 0.25, 200
"""Zero is a floor if so many values never pass it, though their 5% quantile is within this share of the median."""


@dataclass(frozen=True)
class Expectations:
    lowest: Floats
    """For each of the encoder's quantities. A value under `lowest` or over `highest` is far out of range."""
    highest: Floats
    outliers: Integers
    """Quantities × 2: how many of the `rows` lay under `lowest` themselves, and how many over `highest`."""
    complete: list[str]
    """The columns that had no missing value."""
    rare_rows: Integers
    """For each of the encoder's categories, how many of the `rows` had a level that is too rare to have a weight."""
    rows: int
    """The size of the training sample."""

    def fits(self, encoder: Encoder) -> bool:
        width = encoder.dense_width
        shapes = [array.shape for array in (self.lowest, self.highest, self.outliers, self.rare_rows)]
        is_known = set(self.complete) <= set(encoder.column_names)
        return is_known and shapes == [(width,), (width,), (width, 2), (len(encoder.categories),)]


def fit_expectations(sample: Batch, columns: Sequence[Column], encoder: Encoder) -> Expectations:
    """`columns` need their counts from the whole training table."""
    named, ordered = {column.name: column for column in columns}, np.sort(encoder.numbers.measure(sample), axis=1)
    lowest, highest = _limits(encoder.numbers, ordered)
    outliers = np.column_stack([(ordered < lowest[:, None]).sum(axis=1), (ordered > highest[:, None]).sum(axis=1)])
    rare_rows = np.array([np.sum(each.codes(sample) > len(each.levels)) for each in encoder.categories], np.int64)
    # A sample can miss the outliers and the rare levels of a large table.
    for place, quantity in enumerate(encoder.numbers.quantities):
        if quantity.kind == "value":
            column = named[quantity.column]
            has_some = [(column.min or 0) < lowest[place], (column.max or 0) > highest[place]]
            outliers[place] = np.maximum(outliers[place], has_some)
    for place, category in enumerate(encoder.categories):
        rare_rows[place] = max(rare_rows[place], named[category.column].distinct > len(category.levels))
    complete = [column.name for column in columns if column.type != "vector" and not column.missing]
    return Expectations(lowest, highest, outliers, complete, rare_rows, sample.rows)


def _limits(numbers: Numbers, ordered: Floats) -> tuple[Floats, Floats]:
    """The training range, with a margin at each end. Row i of `ordered` has quantity i's sample, sorted."""
    counts = np.count_nonzero(~np.isnan(ordered), axis=1)
    tail = np.maximum((TAIL_SHARE * counts).astype(np.int64), FEWEST_ROWS)
    end = np.full_like(tail, FEWEST_ROWS - 1)
    ranks = np.column_stack([end, tail, counts // 2, counts - 1 - tail, counts - 1 - end])
    first, lower, median, upper, last = roundest(*neighbours(ordered, counts, ranks)).T
    # The training range leaves outliers out. Those that several rows share, such as a code, are to be expected.
    low, high = np.fmin(numbers.low, first), np.fmax(numbers.high, last)
    with np.errstate(all="ignore"):
        least = LEAST_MARGIN * (high - low)
        # A long upper tail says nothing about the lower end of a column that is never negative.
        least_below = np.where((low >= 0) & (median > low), LEAST_MARGIN * (median - low), least)
        lowest = low - np.fmax(least_below, _margin(lower - low, median - lower))
        # However large its values are, a column of amounts has no use for a code such as -999.
        is_amount = (low >= 0) & (lower < NEAR_ZERO * median) & (counts >= FEWEST_AMOUNTS)
        lowest = np.where(is_amount, np.fmax(lowest, -median / 100), lowest)
        highest = high + np.fmax(least, _margin(high - upper, upper - median))
    unbounded = np.array([each.kind in PARTS for each in numbers.quantities], bool) | (counts < 2 * FEWEST_ROWS)
    return np.where(unbounded, -np.inf, lowest), np.where(unbounded, np.inf, highest)


def _margin(tail: Floats, body: Floats) -> Floats:
    """New rows often pass the most extreme value seen, and by more where the tail is long beside the body.

    `tail` is the distance from the 95% quantile to the end, and `body` that from the median to the same quantile.
    """
    margin: Floats = tail * np.clip(tail / body, FEWEST_TAIL_LENGTHS, MOST_TAIL_LENGTHS)
    return margin
