"""Columns that give the label away. They are usually recorded after the event, and will not be there in use."""

from itertools import pairwise

import numpy as np

from measurefit.arrays import Flags, Floats, Integers
from measurefit.encoding.encoder import Encoder
from measurefit.learn.shards import Features
from measurefit.problems import Notice

NEARLY_ALL = 0.9
STRAY_SHARES = np.array([0.0, 0.02, 0.05, 0.1])
"""Cuts are tried that leave so much of the rarer class on the wrong side."""
FEWEST_ROWS, MOST_ROWS, MOST_HEADS, MOST_NOTICES = 20, 5_000, 10, 5


def leak_warnings(encoder: Encoder, sample: Features, labels: Integers, heads: list[int]) -> list[Notice]:
    if len(labels) < FEWEST_ROWS:
        return []
    # Every row of the rarest class counts, so the cut falls on the others.
    rows = np.flatnonzero((np.arange(len(labels)) < MOST_ROWS) | (labels == np.bincount(labels).argmin()))
    sample, labels = sample.take(rows) if len(rows) < len(labels) else sample, labels[rows]
    classes = [
        labels == head for head in heads[:MOST_HEADS] if 5 <= np.count_nonzero(labels == head) <= len(labels) - 5
    ]
    shares = sum((explained(encoder, sample, positive) for positive in classes), np.zeros(len(encoder.column_names)))
    leaks = [i for i in np.argsort(-shares)[:MOST_NOTICES] if shares[i] > NEARLY_ALL * max(len(classes), 1)]
    return [
        Notice(
            code="leakage",
            message=f"{encoder.column_names[leak]!r} alone almost settles the label. If it is recorded after the "
            "event, the scores will not hold in use: name it in `ignore`.",
            column=encoder.column_names[leak],
        )
        for leak in leaks
    ]


def explained(encoder: Encoder, sample: Features, positive: Flags) -> Floats:
    """For each column, the share of the label's variance that it explains: by one cut, or by its levels."""
    rows, rate, columns = len(positive), positive.mean(), encoder.feature_columns
    shares = np.zeros(len(encoder.column_names))
    np.maximum.at(shares, columns[: encoder.dense_width], explained_by_a_cut(sample.dense, positive))
    sparse, sparse_columns = sample.sparse, columns[encoder.dense_width :]
    counts = np.bincount(sparse.indices, minlength=sparse.width)
    excess = np.bincount(sparse.indices, np.repeat(positive - rate, np.diff(sparse.starts)), sparse.width)
    between = excess**2 / np.maximum(counts, 1) / (rows * rate * (1 - rate))
    np.maximum.at(shares, sparse_columns, between * rows / np.maximum(rows - counts, 1))
    for start, stop in pairwise(encoder.block_starts[len(encoder.flags) :][: len(encoder.categories) + 1]):
        # Adjusted for the count of levels, since enough of them explain any labels.
        free = rows - np.count_nonzero(counts[start:stop])
        if free > rows / 2:
            share = 1 - (1 - between[start:stop].sum()) * (rows - 1) / free
            shares[sparse_columns[start]] = max(shares[sparse_columns[start]], share)
    return shares


def explained_by_a_cut(dense: Floats, positive: Flags) -> Floats:
    """For each feature, the squared correlation of the label with its best cut. One wrong row in a class of ten or
    more is forgiven, since a copy of a rare label would otherwise fall well short of 1."""
    rarer = positive if positive.mean() <= 0.5 else ~positive
    few, many = np.sort(dense[:, rarer], axis=1), dense[:, ~rarer]
    size, rows, best = few.shape[1], len(positive), np.zeros(len(dense))
    for strays in np.unique(np.ceil(STRAY_SHARES * size).astype(int)):
        for beyond, cut in ((np.greater_equal, few[:, strays, None]), (np.less_equal, few[:, -1 - strays, None])):
            hits, alarms = np.count_nonzero(beyond(few, cut), axis=1), np.count_nonzero(beyond(many, cut), axis=1)
            flagged = (hits + alarms).astype(float)
            fit = (hits * rows - flagged * size) ** 2 / np.maximum(flagged * (rows - flagged) * size * (rows - size), 1)
            best = np.maximum(best, np.where((size - hits + alarms <= 1) & (size >= 10), 1.0, fit))
    return best
