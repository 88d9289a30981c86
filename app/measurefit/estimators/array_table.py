"""A matrix as a table, so that the estimators train and predict by the same code as the service."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from measurefit.arrays import Floats, SparseRows, mean_and_std
from measurefit.tables.batch import Batch, numbers_in
from measurefit.tables.labelled_rows import take_rows
from measurefit.tables.schema import Column, TableInfo
from measurefit.training.encoder_fitting import WIDEST_DENSE_VECTOR

SPARSE_COLUMN = "x"
SPARSE_DENSITY = 0.25


def is_sparse(matrix: Any) -> bool:
    """Whether the numbers are best read as one sparse vector. How they are stored has no part in that."""
    rows, width = matrix.shape
    nonzero = np.count_nonzero(matrix) if isinstance(matrix, np.ndarray) else matrix.count_nonzero()
    return bool(width > WIDEST_DENSE_VECTOR + 1 and nonzero < SPARSE_DENSITY * rows * width)


def batch_of(matrix: Any, names: Sequence[str], *, as_vector: bool) -> Batch:
    """A dense or CSR matrix, as one vector column or as a column for each of the names."""
    if not as_vector:
        dense = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
        # The sum turns -0 into 0, as sparse storage does.
        return Batch(len(dense), dict(zip(names, np.add(dense.T, 0.0, order="C"), strict=True)))
    matrix = csr_array(matrix, copy=not getattr(matrix, "has_canonical_format", True))
    matrix.sum_duplicates()
    rows = SparseRows(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data, matrix.shape[1])
    return Batch(len(rows), {SPARSE_COLUMN: rows})


def described(name: str, values: Floats, *, is_date: bool) -> Column:
    known, kind = values[~np.isnan(values)], "datetime" if is_date else "number"
    facts = {"name": name, "type": kind, "missing": len(values) - len(known)}
    if len(known):
        facts |= dict(zip(("min", "max", "mean", "std"), (known.min(), known.max(), *mean_and_std(known)), strict=True))
    return Column.model_validate(facts)


@dataclass(frozen=True)
class ArrayTable:
    info: TableInfo
    batch: Batch
    key: str = "arrays"

    @classmethod
    def of(cls, matrix: Any, names: Sequence[str], dates: Collection[int], *, as_vector: bool) -> Self:
        """`dates` are the places of the columns that hold seconds since 1970."""
        batch = batch_of(matrix, names, as_vector=as_vector)
        if as_vector:
            columns = [Column(name=SPARSE_COLUMN, type="vector", width=matrix.shape[1])]
        else:
            columns = [described(name, numbers_in(batch, name), is_date=at in dates) for at, name in enumerate(names)]
        return cls(TableInfo(rows=batch.rows, columns=columns), batch)

    def batches(self, columns: Sequence[Column], start: int = 0, stop: int | None = None) -> Iterator[Batch]:
        rows = np.arange(self.batch.rows)[start:stop]
        yield self.batch if len(rows) == self.batch.rows else take_rows(self.batch, rows)
