"""Duplicate rows. One in the training rows would give away a test row's label, so duplicates stay in one fold."""

from collections.abc import Callable, Iterable, Sequence
from hashlib import blake2b
from typing import TypeAlias

import numpy as np

from measurefit.arrays import Flags, Integers, SparseRows
from measurefit.problems import InputError
from measurefit.tables.batch import Batch, Cells, Words, numbers_in
from measurefit.tables.labelled_rows import LabelledRows, kept_rows
from measurefit.tables.schema import Column

ReadColumns: TypeAlias = Callable[[Sequence[Column]], Iterable[Batch]]

FIRST_COLUMNS, MOST_COLUMNS_COUNTED, MOST_ROWS_COUNTED = 4, 64, 1000
COMMON_SHARE, MANY_SINGLE_ROWS = 0.01, 100
ODD = np.uint64(0x9E3779B97F4A7C15)


def find_units(
    batches_of: ReadColumns, columns: Sequence[Column], labels: Integers, groups: Integers | None
) -> Integers | None:
    """A number for each row, shared by the rows of a group and by duplicates. None if all rows are independent.

    `batches_of(some_columns)` reads the rows, which have these `labels` and `groups`. Rows are compared by `columns`.
    """
    return merged(groups, find_duplicates(batches_of, columns, labels))


def find_duplicates(batches_of: ReadColumns, columns: Sequence[Column], labels: Integers) -> Integers | None:
    """A number for each row, shared by its duplicates; None where there are none.

    Rows that merely coincide are not duplicates: where a few columns take a few values, a model must see each
    combination in training, as it will have in use.
    """
    varied = sorted(columns, key=lambda column: -(column.distinct or 0))
    # Most tables show in a few columns that no row repeats, which spares reading the rest.
    for some in [varied[:FIRST_COLUMNS], varied][: 1 + (len(varied) > FIRST_COLUMNS)]:
        hashes = np.concatenate([row_hashes(batch, some) for batch in batches_of(some)])
        ordered = np.sort(hashes)
        if not (ordered[1:] == ordered[:-1]).any():
            return None
    _, firsts, units, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    is_mixed = np.bincount(units, labels != labels[firsts][units]) > 0
    if _has_oversampled_class(units, labels):
        return units.astype(np.int32)
    if _labels_differ_by_chance(sizes, is_mixed, labels) or _rows_would_coincide(
        batches_of, varied, firsts, len(units)
    ):
        return None
    alone = _recurring(sizes, labels[firsts], is_mixed)[units]
    units[alone] = len(sizes) + np.arange(np.count_nonzero(alone))
    return units.astype(np.int32)


def _recurring(sizes: Integers, labels: Integers, is_mixed: Flags) -> Flags:
    """For each different row, whether it is a kind of event that will recur in use, such as one flooding packet or an
    account that was never used. It is very common, and has several labels or stands among many single rows of a
    common class. Nobody oversamples so, and a fold that had never met the row would say nothing of the served model."""
    singles = np.bincount(labels, sizes == 1)
    is_common_class = (singles >= MANY_SINGLE_ROWS) & (np.bincount(labels) > np.bincount(labels).min())
    return np.asarray((sizes > COMMON_SHARE * sizes.sum()) & (is_mixed | is_common_class[labels]))


def _rows_would_coincide(batches_of: ReadColumns, varied: Sequence[Column], firsts: Integers, rows: int) -> bool:
    """Whether a row would expect a twin if the columns were independent. `firsts` are the different rows."""
    if any(column.type in ("text", "vector") for column in varied):
        return False
    counted = np.zeros(rows, bool)
    counted[firsts[:MOST_ROWS_COUNTED]] = True  # in the order of their hashes, which is a random one
    some = varied[:MOST_COLUMNS_COUNTED]
    batches, twins = list(kept_rows(iter(batches_of(some)), counted)), float(rows)
    for column in some:
        hashes = np.concatenate([cell_hashes(batch.cells[column.name]) for batch in batches])
        twins *= np.square(np.unique(hashes, return_counts=True)[1] / len(hashes)).sum()
    return twins >= 1


def _labels_differ_by_chance(sizes: Integers, is_mixed: Flags, labels: Integers) -> bool:
    """Whether most rows repeat, and equal rows often differ in label. Columns that tell the same thing, such as a
    town and its region, make rows coincide far more often than independent ones would."""
    shares, (repeats, times) = np.bincount(labels) / len(labels), np.unique(sizes[sizes > 1], return_counts=True)
    mixed_by_chance = times @ (1 - (shares ** repeats[:, None]).sum(axis=1))
    return bool(times @ repeats > len(labels) / 2 and np.count_nonzero(is_mixed) > 0.1 * mixed_by_chance)


def _has_oversampled_class(units: Integers, labels: Integers) -> bool:
    """Whether all rows of one class repeat about equally often, and far more often than those of another class."""
    keys, sizes = np.unique(labels.astype(np.int64) * len(units) + units, return_counts=True)
    by_class = np.split(sizes, np.flatnonzero(np.diff(keys // len(units))) + 1)
    natural = [each.mean() for each in by_class if np.mean(each == 1) >= 0.1]
    return bool(natural) and any(
        len(each) >= 10 and np.mean(each == 1) < 0.1 and each.mean() > max(2 * min(natural), each.var() / 3)
        for each in by_class
    )


def merged(groups: Integers | None, others: Integers | None) -> Integers | None:
    """One grouping, in which rows are together if either grouping has them so."""
    if groups is None or others is None:
        return others if groups is None else groups
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first_other = int(groups.max()) + 1
    links = coo_array((np.ones(len(groups)), (groups, first_other + others)), (first_other + others.max() + 1,) * 2)
    return np.asarray(connected_components(links, directed=False)[1][groups], np.int32)


def row_hashes(batch: Batch, columns: Sequence[Column]) -> Integers:
    hashes: Integers = np.zeros(batch.rows, np.uint64)
    for column in columns:
        hashes = mixed(hashes + cell_hashes(batch.cells[column.name]))
    return hashes


def mixed(bits: Integers) -> Integers:
    bits = (bits ^ (bits >> np.uint64(32))) * ODD
    return bits ^ (bits >> np.uint64(29))


def cell_hashes(cells: Cells) -> Integers:
    if isinstance(cells, Words):
        digests = b"".join(blake2b(value.encode(errors="replace"), digest_size=8).digest() for value in cells.values)
        return np.frombuffer(digests + bytes(8), np.uint64)[cells.codes]
    if isinstance(cells, SparseRows):
        entries = mixed(mixed(cells.indices.astype(np.uint64) + ODD) + cell_hashes(cells.values))
        return np.diff(np.append(np.uint64(0), entries.cumsum())[cells.starts])
    return np.where(np.isnan(cells), np.inf, cells + 0.0).astype(float, copy=False).view(np.uint64)


def read_groups(sources: list[LabelledRows], column: Column) -> Integers:
    """A number for each row's group. A row with none is a group of its own."""
    if column.type == "vector":
        raise InputError(f"{column.name!r} holds vectors, so it cannot be the group_column.")
    hashes, missing = [], []
    for batch in (batch for source in sources for batch in source.batches([column])):
        cells = batch.cells[column.name]
        hashes.append(cell_hashes(cells))
        missing.append(cells.codes < 0 if isinstance(cells, Words) else np.isnan(numbers_in(batch, column.name)))
    distinct, groups = np.unique(np.concatenate(hashes), return_inverse=True)
    alone = np.flatnonzero(np.concatenate(missing))
    groups[alone] = len(distinct) + np.arange(len(alone))
    return groups.astype(np.int32)
