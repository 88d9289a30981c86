"""Sparse vectors, written as JSON objects from index to value."""

import json
import math
from collections.abc import Sequence
from itertools import chain

import numpy as np

from measurefit.arrays import SparseRows
from measurefit.tables.cells.numbers import read_number
from measurefit.tables.schema import CellFormat

LARGEST_INDEX = 2**31 - 2


def read_vector(value: object, cell_format: CellFormat) -> dict[int, float]:
    """The entries by rising index. A missing value, like an absent index, is zero."""
    if isinstance(value, str):
        value = json.loads(value.strip() or "null")
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise ValueError(value)
    entries = {int(str(index)): read_number(entry, cell_format) for index, entry in value.items()}
    if len(entries) < len(value) or not all(0 <= index <= LARGEST_INDEX for index in entries):
        raise ValueError(value)
    return {index: entry for index, entry in sorted(entries.items()) if not math.isnan(entry)}


def stack_vectors(vectors: Sequence[dict[int, float]]) -> SparseRows:
    starts = np.cumsum([0, *map(len, vectors)], dtype=np.int64)
    indices = np.fromiter(chain.from_iterable(vectors), np.int32)
    values = np.fromiter(chain.from_iterable(vector.values() for vector in vectors), np.float64)
    return SparseRows(starts, indices, values, int(indices.max(initial=-1)) + 1)
