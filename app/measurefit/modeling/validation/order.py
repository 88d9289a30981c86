"""A table that looks to be in time order, in a job that shuffles it. Shuffled folds train on the future."""

import numpy as np

from measurefit.arrays import Integers
from measurefit.problems import Notice

STRETCHES = 5
LEAST_RATIO = 2.0
LEAST_SURPRISE = 40.0
"""Pearson's statistic. Shuffled rows pass it in fewer than one table in ten million."""


def order_warnings(labels: Integers, names: list[str]) -> list[Notice]:
    """Whether the positive class is far commoner in one stretch of the rows than in another."""
    if len(names) != 2 or np.bincount(labels, minlength=2).min() < 10 * STRETCHES:
        return []
    rates, overall = np.array([stretch.mean() for stretch in np.array_split(labels, STRETCHES)]), labels.mean()
    surprise = len(labels) * rates.var() / (overall * (1 - overall))
    # In a table that was sorted by class, neighbours differ far less often than those rates would have it.
    sorted_by_class = np.mean(labels[1:] != labels[:-1]) < np.mean(rates * (1 - rates)) / 2
    rarer = rates if overall <= 0.5 else 1 - rates
    if sorted_by_class or surprise < LEAST_SURPRISE or rarer.max() < LEAST_RATIO * rarer.min():
        return []
    shares = ", ".join(f"{rate:.1%}" for rate in rates)
    message = (
        f"The share of {names[1]} changes down the table: by fifths it is {shares}. "
        "If the rows are in time order, these scores are too high for the future, because validation shuffled them. "
        "Then set validation's `ordered` or `time_column`."
    )
    return [Notice(code="row_order", message=message)]
