"""How many rows of each class the parts of a table hold."""

from collections.abc import Sequence

import numpy as np

from measurefit.arrays import Integers
from measurefit.learn.executor import Executor, add
from measurefit.learn.shards import Shard


def class_counts(executor: Executor, parts: tuple[int, ...], positives: Sequence[int]) -> list[tuple[int, int]]:
    """For each class, its rows in these parts and the other rows there."""
    counts = executor.map_reduce(shard_counts, (parts, max(positives) + 1), add)
    return [(int(counts[positive]), int(counts.sum() - counts[positive])) for positive in positives]


def shard_counts(shard: Shard, argument: tuple[tuple[int, ...], int]) -> Integers:
    parts, classes = argument

    def count() -> Integers:
        return np.bincount(np.minimum(shard.labels[shard.members(parts)], classes), minlength=classes + 1)

    return shard.cached(("class counts", parts, classes), count)
