"""A matrix as a table, so that the estimators train and predict by the same code as the service."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from measurefit.arrays import Floats, SparseRows, mean_and_std
from measurefit.modeling.sources import taken
from measurefit.tables.batch import Batch, numbers_in
from measurefit.tables.schema import Column, TableInfo

SPARSE_COLUMN = "x"


def batch_of(matrix: Any, names: Sequence[str]) -> Batch:
    """A dense matrix gives number columns with these names, and a CSR matrix one vector column."""
    if isinstance(matrix, np.ndarray):
        return Batch(len(matrix), dict(zip(names, np.ascontiguousarray(matrix.T), strict=True)))
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    rows = SparseRows(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data, matrix.shape[1])
    return Batch(len(rows), {SPARSE_COLUMN: rows})


def number_column(name: str, values: Floats) -> Column:
    known = values[~np.isnan(values)]
    if not len(known):
        return Column(name=name, type="number", missing=len(values))
    mean, std = mean_and_std(known)
    missing = len(values) - len(known)
    return Column(name=name, type="number", missing=missing, min=known.min(), max=known.max(), mean=mean, std=std)


@dataclass(frozen=True)
class ArrayTable:
    info: TableInfo
    batch: Batch
    key: str = "arrays"

    @classmethod
    def of(cls, matrix: Any, names: Sequence[str]) -> Self:
        batch = batch_of(matrix, names)
        if not isinstance(matrix, np.ndarray):
            columns = [Column(name=SPARSE_COLUMN, type="vector", width=matrix.shape[1])]
        else:
            columns = [number_column(name, numbers_in(batch, name)) for name in names]
        return cls(TableInfo(rows=batch.rows, columns=columns), batch)

    def batches(self, columns: Sequence[Column], start: int = 0, stop: int | None = None) -> Iterator[Batch]:
        rows = np.arange(self.batch.rows)[start:stop]
        yield self.batch if len(rows) == self.batch.rows else taken(self.batch, rows)
