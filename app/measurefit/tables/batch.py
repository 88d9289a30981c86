"""Typed rows in memory: what every source of rows becomes, and all that the encoder reads."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from measurefit.arrays import Floats, Integers, SparseRows


@dataclass(frozen=True)
class Words:
    """A category or text column: row i holds `values[codes[i]]`, or is missing where its code is -1."""

    values: list[str]
    """Each value in its one canonical spelling. A value may repeat, or be in no row."""
    codes: Integers


Cells: TypeAlias = Floats | Words | SparseRows
"""By column type. `number`: finite float64, NaN if missing. `datetime`: the same, in seconds since 1970.
`category` and `text`: Words. `vector`: SparseRows, with the indices as the file wrote them."""


@dataclass(frozen=True)
class Batch:
    rows: int
    cells: dict[str, Cells]
    """By the column's name in the schema that the rows were read with."""
    as_of: float | None = None
    """The time at which the rows are scored, in seconds since 1970. None for the time of training."""


def numbers_in(batch: Batch, column: str) -> Floats:
    cells = batch.cells[column]
    assert isinstance(cells, np.ndarray)
    return cells


def words_in(batch: Batch, column: str) -> Words:
    cells = batch.cells[column]
    assert isinstance(cells, Words)
    return cells


def vectors_in(batch: Batch, column: str) -> SparseRows:
    cells = batch.cells[column]
    assert isinstance(cells, SparseRows)
    return cells
