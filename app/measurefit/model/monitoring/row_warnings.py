"""The warnings that new rows are unlike the training rows. Every way of scoring derives them here, from a tally."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from measurefit.model.monitoring.budget import budget_warnings
from measurefit.model.monitoring.drift import DriftTest, chance_of_difference
from measurefit.model.monitoring.tally import LEVELS_KEPT, RowCounter, Tally
from measurefit.model.summary import ModelSummary
from measurefit.problems import Notice

FEWEST_DRIFT_ROWS = 50
FALSE_ALARM_CHANCE = 1e-4
"""Of a warning about ordinary rows. A service answers many requests a day, so it is far below the usual 1%."""
ODD_ROWS_CHANCE, LEAST_ODD_ROWS_RATIO = 1e-3, 2.0
STRAY_MARGINS = 4.0
"""Among many rows a few stray further than one row would: up to this many margins beyond the training range."""
MOST_COLUMNS_NAMED, MOST_DRIFTS_NAMED = 100, 10


def row_warnings(summary: ModelSummary, counter: RowCounter, tally: Tally) -> list[Notice]:
    warnings: list[Notice] = []
    if tally.far or tally.missing or tally.unseen:
        for of_kind in (_out_of_range, _unexpected_missing, _unseen_levels):
            warnings += islice(of_kind(counter, tally), MOST_COLUMNS_NAMED)
    if tally.rows >= FEWEST_DRIFT_ROWS:
        warnings += islice(_drift(counter, tally), MOST_DRIFTS_NAMED)
    return warnings + budget_warnings(summary, tally)


def _share(rows: int, tally: Tally) -> str:
    return "this row" if tally.rows == 1 else f"{rows:,} of {tally.rows:,} rows"


def _is_as_in_training(rows: int, in_training: int, counter: RowCounter, tally: Tally) -> bool:
    """Whether so many odd rows are no surprise, as training had some too."""
    if not in_training:
        return False
    sample = counter.expectations.rows
    if rows / tally.rows < LEAST_ODD_ROWS_RATIO * in_training / sample:
        return True
    counts = np.array([[in_training, sample - in_training], [rows, tally.rows - rows]], float)
    return chance_of_difference(counts) >= ODD_ROWS_CHANCE


def _are_usual_outliers(place: int, counter: RowCounter, tally: Tally) -> bool:
    far, expected, ends = tally.far[place], counter.expectations, np.array(counter.ranges[place])
    limits, extremes = np.array([expected.lowest[place], expected.highest[place]]), np.array([far.lowest, far.highest])
    sides = [far.lowest < limits[0], far.highest > limits[1]]
    with np.errstate(over="ignore"):
        are_strays = np.abs(extremes - ends) / STRAY_MARGINS <= np.abs(limits - ends)
    outliers = np.maximum(expected.outliers[place], are_strays & (tally.rows >= FEWEST_DRIFT_ROWS))[sides]
    return bool(outliers.all()) and _is_as_in_training(far.rows, int(outliers.sum()), counter, tally)


def _out_of_range(counter: RowCounter, tally: Tally) -> Iterator[Notice]:
    """One for a column, though several things may be read of a date or a vector."""
    encoder, named = counter.encoder, set()
    for place, far in sorted(tally.far.items()):
        if place < encoder.dense_width:
            if _are_usual_outliers(place, counter, tally):
                continue
            column, name = encoder.feature(place).column, encoder.feature(place).name
        else:
            column = name = encoder.vectors[place - encoder.dense_width].column
        if column in named:
            continue
        named.add(column)
        low, high = counter.ranges[place]
        found = f"{far.lowest:.7g}" if far.lowest == far.highest else f"{far.lowest:.7g} to {far.highest:.7g}"
        message = (
            f"{name!r} is far outside its training range of {low:.6g} to {high:.6g} in {_share(far.rows, tally)} "
            f"({found}). Such a value is scored as the nearer end of the range."
        )
        yield Notice(code="out_of_range", message=message, column=column)


def _unexpected_missing(counter: RowCounter, tally: Tally) -> Iterator[Notice]:
    for column in counter.columns if tally.missing else ():
        if rows := tally.missing.get(column.name):
            message = (
                f"{column.name!r} is missing in {_share(rows, tally)}, and never was in training. "
                "The model has not learned what that means."
            )
            yield Notice(code="unexpected_missing", message=message, column=column.name)


def _unseen_levels(counter: RowCounter, tally: Tally) -> Iterator[Notice]:
    """A model cannot tell a new level from one that was too rare to name, so it expects as many as training had."""
    for place, unseen in sorted(tally.unseen.items()):
        if _is_as_in_training(unseen.rows, int(counter.expectations.rare_rows[place]), counter, tally):
            continue
        column, shown = counter.encoder.categories[place].column, unseen.levels[: LEVELS_KEPT - 1]
        named = ", ".join(repr(level[:80]) for level in shown) + ", …" * (len(unseen.levels) > len(shown))
        message = f'{column!r} has values that were rare or absent in training: {named}. They are scored as "other".'
        yield Notice(code="unseen_category", message=message, column=column)


def _drift(counter: RowCounter, tally: Tally) -> Iterator[Notice]:
    categories = counter.encoder.categories
    wholly_unseen = {categories[place].column for place, each in tally.unseen.items() if each.rows == tally.rows}
    for drift in DriftTest(counter, tally).beyond_chance(FALSE_ALARM_CHANCE):
        if drift.column in wholly_unseen:
            continue  # `unseen_category` says all that there is to say.
        change = drift.largest_change
        message = (
            f"The {drift.compared} of {drift.feature!r} have changed since training. The share that is "
            f"{change.cells!r} went from {change.before:.0%} to {change.after:.0%}."
        )
        yield Notice(code="drift", message=message, column=drift.column)
