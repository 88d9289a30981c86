"""A table that may be in time order, in a job that shuffled it. Shuffled folds train on the future."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from measurefit.learn.measures.ranks import Auroc
from measurefit.metrics.estimate import spelled
from measurefit.metrics.held_out import HeldOut
from measurefit.metrics.metric import metrics_of
from measurefit.problems import Notice

STRETCHES, FEWEST_ROWS = 5, 50
LEAST_SURPRISE = 20.0
"""Pearson's statistic for the positive class's share in each stretch. Below it, nothing is ranked again."""
LEAST_FALL = 0.02


def order_warnings(held: HeldOut) -> list[Notice]:
    """Whether the model owes some of its score to telling one stretch of the table from another.

    A fold is a random draw that keeps the table's order, so a fifth of each fold comes from a fifth of the table.
    """
    if len(held.positives) > 1:
        return []
    [whole] = held.heads()
    starts = [np.linspace(*fold, STRETCHES, endpoint=False, dtype=int) for fold in pairwise(held.fold_edges)]
    edges = np.append(starts, len(held.labels))
    hits = np.diff(np.append(0, whole.positive.cumsum())[edges]).reshape(-1, STRETCHES).sum(axis=0)
    if hits.sum() < FEWEST_ROWS or hits.var() / hits.mean() * STRETCHES < LEAST_SURPRISE * (1 - whole.positive.mean()):
        return []
    overall, within = (
        metrics_of(each, [Auroc()], held.units, None)["auroc"] for each in (whole, replace(whole, fold_edges=edges))
    )
    # In a table that was sorted by class, hardly any stretch has rows of both.
    if within.support < FEWEST_ROWS or overall.less(within, held.units).low < LEAST_FALL:
        return []
    message = (
        f"The order of the rows matters: AUROC is {spelled(overall.value)} over the whole table, but "
        f"{spelled(within.value)} within each fifth of it. If the rows are in time order, these scores are too high "
        "for the future, because validation shuffled them. Then set validation's `ordered` or `time_column`."
    )
    return [Notice(code="row_order", message=message)]
