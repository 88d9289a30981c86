"""A matrix as a table, so that the estimators train and predict by the same code as the service."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from measurefit.arrays import SparseRows
from measurefit.modeling.sources import taken
from measurefit.tables.batch import Batch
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
            gaps = np.isnan(matrix)
            missing, known = gaps.sum(axis=0), np.ma.masked_array(matrix, gaps) if gaps.any() else matrix
            # In units of a power of two, which changes no digit, so that no square overflows or vanishes.
            units = np.ldexp(0.5, np.frexp(np.ma.filled(abs(known).max(axis=0), 1.0))[1])
            known = known / units
            spreads = np.ma.filled(np.where(known.max(axis=0) > known.min(axis=0), known.std(axis=0), 0.0), 0.0)
            means = np.ma.filled(known.mean(axis=0), 0.0)
            profiles = zip(names, missing.tolist(), means * units, spreads * units, strict=True)
            columns = [Column(name=n, type="number", missing=m, mean=mean, std=std) for n, m, mean, std in profiles]
        return cls(TableInfo(rows=batch.rows, columns=columns), batch)

    def batches(self, columns: Sequence[Column], start: int = 0, stop: int | None = None) -> Iterator[Batch]:
        rows = np.arange(self.batch.rows)[start:stop]
        yield self.batch if len(rows) == self.batch.rows else taken(self.batch, rows)
