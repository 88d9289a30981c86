"""A job's tables, and reading their labelled rows in batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from measurefit.arrays import Flags, Integers, SparseRows
from measurefit.tables.batch import Batch, Cells, Words
from measurefit.tables.schema import Column, TableInfo

SAMPLE_ROWS, SAMPLE_CELLS = 20_000, 2**23
CELLS_READ_FOR_SAMPLE, WINDOWS = 2**25, 12


class Table(Protocol):
    @property
    def key(self) -> str: ...

    @property
    def info(self) -> TableInfo: ...

    def batches(self, columns: Sequence[Column], start: int = 0, stop: int | None = None) -> Iterator[Batch]: ...


@dataclass(frozen=True)
class LabelledRows:
    """The rows of a table that have a label."""

    table: Table
    labelled: Flags
    loaded: Batch | None = None
    """All of them, where the table is small."""

    def __len__(self) -> int:
        return int(np.count_nonzero(self.labelled))

    def batches(self, columns: Sequence[Column], start: int = 0, stop: int | None = None) -> Iterator[Batch]:
        if self.loaded is not None:
            return iter([self.loaded])
        return kept_rows(self.table.batches(columns, start, stop), self.labelled[start:stop])

    def load(self, columns: Sequence[Column]) -> Self:
        return replace(self, loaded=concatenate_batches(list(self.batches(columns))))

    def sample(self, columns: Sequence[Column], seed: int) -> tuple[Batch, Integers]:
        """Random rows, and their indices among the labelled ones."""
        size = min(SAMPLE_ROWS, max(SAMPLE_CELLS // len(columns), 500))
        windows = self._sample_windows(len(columns), size)
        candidates = np.concatenate([np.arange(start, stop) for start, stop in windows])
        indices = np.random.default_rng(seed).choice(candidates, min(size, len(candidates)), replace=False)
        if self.loaded is not None:
            return take_rows(self.loaded, indices), indices
        rows = np.flatnonzero(self.labelled)
        chosen = replace(self, labelled=np.bincount(rows[indices], minlength=len(self.labelled)) > 0)
        read = (b for start, stop in windows for b in chosen.batches(columns, rows[start], rows[stop - 1] + 1))
        batches = [take_rows(batch, np.arange(batch.rows)) for batch in read]  # a copy, as a view pins its row group
        return take_rows(concatenate_batches(batches), indices.argsort().argsort()), indices

    def _sample_windows(self, width: int, size: int) -> list[tuple[int, int]]:
        """The ranges of labelled rows to sample from: all of them, or in a large table a few that are evenly spaced."""
        if self.loaded is not None or len(self.labelled) * width <= CELLS_READ_FOR_SAMPLE or len(self) <= 2 * size:
            return [(0, len(self))]
        length = max(size // WINDOWS, 1)
        return [(start, start + length) for start in np.linspace(0, len(self) - length, WINDOWS).astype(int)]


def kept_rows(batches: Iterator[Batch], kept: Flags) -> Iterator[Batch]:
    start = 0
    for batch in batches:
        flags, start = kept[start : start + batch.rows], start + batch.rows
        if flags.any():
            yield batch if flags.all() else take_rows(batch, np.flatnonzero(flags))


def take_rows(batch: Batch, rows: Integers) -> Batch:
    def take(cells: Cells) -> Cells:
        if not isinstance(cells, Words):
            return cells.take(rows)
        if len(cells.values) <= len(rows):
            return Words(cells.values, cells.codes[rows])
        # Or a few rows of free text would keep all of it in memory.
        present, codes = np.unique(np.append(cells.codes[rows], -1), return_inverse=True)
        return Words([cells.values[code] for code in present[1:]], codes[:-1] - 1)

    return Batch(len(rows), {name: take(cells) for name, cells in batch.cells.items()}, batch.as_of)


def concatenate_batches(batches: Sequence[Batch]) -> Batch:
    def join(pieces: list) -> Cells:  # type: ignore[type-arg]
        if isinstance(pieces[0], SparseRows):
            return SparseRows.stack(pieces)
        if isinstance(pieces[0], Words):
            offsets = np.cumsum([0, *(len(piece.values) for piece in pieces)])
            codes = [np.where(p.codes < 0, -1, p.codes + offset) for p, offset in zip(pieces, offsets, strict=False)]
            return Words([value for piece in pieces for value in piece.values], np.concatenate(codes))
        return np.concatenate(pieces)

    if len(batches) == 1:
        return batches[0]
    cells = {name: join([batch.cells[name] for batch in batches]) for name in batches[0].cells}
    return Batch(sum(batch.rows for batch in batches), cells, batches[0].as_of)
