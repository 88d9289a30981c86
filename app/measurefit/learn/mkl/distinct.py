"""Repeated rows as one row with a larger cost. Thousands of copies on the margin would stall any sample."""

from typing import NamedTuple

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.mkl.problem import MklProblem
from measurefit.learn.shards import Features, Shard


class DistinctRows(NamedTuple):
    """A problem's distinct pairs of features and sign in one shard. Each costs as much as all its copies."""

    rows: Integers
    """The shard's first row with those features. Sorted."""
    signs: Floats
    costs: Floats


def splitmix(values: Integers) -> Integers:
    """SplitMix64's finaliser, on uint64."""
    values = (values ^ values >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> 27) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> 31


def fingerprints(features: Features) -> Integers:
    """64 bits for each row, which only equal rows share."""
    block = features.sparse
    entries = splitmix((block.indices.astype(np.uint64) + 1) << 32 | block.values.astype(np.float32).view(np.uint32))
    hashes: Integers = np.diff(np.concatenate([np.zeros(1, np.uint64), entries.cumsum()])[block.starts])
    for column in features.dense:
        hashes = splitmix(hashes + column.astype(np.float32).view(np.uint32))
    return hashes


def shard_fingerprints(shard: Shard) -> Integers:
    return shard.cached("fingerprints", lambda: fingerprints(shard.features))


def first_copies(shard: Shard) -> Integers:
    """For each row, the first row of the shard with the same features."""

    def find() -> Integers:
        _, firsts, copies = np.unique(shard_fingerprints(shard), return_index=True, return_inverse=True)
        return firsts[copies]

    return shard.cached("originals", find)


def distinct_rows(shard: Shard, problem: MklProblem) -> DistinctRows:
    members = shard.members(problem.binary.parts)
    copies = np.bincount(2 * first_copies(shard)[members] + (shard.labels[members] == problem.binary.positive))
    found = np.flatnonzero(copies)
    signs = 2.0 * (found % 2) - 1
    return DistinctRows(found // 2, signs, copies[found] * problem.costs(signs))


def row_keys(rows: Integers, signs: Floats) -> Integers:
    """A number for each distinct pair of row and sign, which rises with its row."""
    keys: Integers = 2 * rows.astype(np.int64) + (signs > 0)
    return keys


def lookup(keys: Integers, known: Integers, values: Floats) -> Floats:
    """The value of each key among the sorted `known`, or 0."""
    places = np.searchsorted(known, keys)
    return np.where(np.append(known, -1)[places] == keys, np.append(values, 0)[places], 0)
