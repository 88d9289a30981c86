"""Repeated rows. A copy in the training rows would give away a test row's label, so copies stay in one fold."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from measurefit.arrays import Integers, SparseRows
from measurefit.modeling.sources import Source, taken
from measurefit.tables.batch import Batch, Cells, Words
from measurefit.tables.schema import Column

FIRST_COLUMNS = 4
ODD = np.uint64(0x9E3779B97F4A7C15)


def find_copies(source: Source, sample: Batch, columns: Sequence[Column]) -> Integers | None:
    """A unit for each row, shared by its copies; None where there are none.

    Rows that merely coincide are not copies: where a few columns take a few values, a model must see each
    combination in training, as it will have in use. The same goes for a row that makes up much of the table.
    """
    varied = sorted(columns, key=lambda column: -(column.distinct or 0))
    # Most tables show in a few columns that no row repeats, which spares reading the rest.
    for some in [varied[:FIRST_COLUMNS], varied][: 1 + (len(varied) > FIRST_COLUMNS)]:
        hashes = np.concatenate([row_hashes(batch, some) for batch in source.batches(some)])
        ordered = np.sort(hashes)
        if not (ordered[1:] == ordered[:-1]).any():
            return None
    few = taken(sample, np.arange(min(sample.rows, 1000)))
    chance_twins = float(len(hashes))
    for column in varied:
        chance_twins *= np.square(
            np.unique(cell_hashes(few.cells[column.name]), return_counts=True)[1] / few.rows
        ).sum()
        # A single column's repeats are always its own chance, however many values it has.
        if chance_twins < 1:
            break
    else:
        if not any(column.type in ("text", "vector") for column in columns):
            return None
    _, units, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
    common = sizes[units] > max(len(units) / 100, 5)
    units[common] = len(sizes) + np.arange(np.count_nonzero(common))
    return units.astype(np.int32)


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
