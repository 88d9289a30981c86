"""Recognising the rows that a model was trained on, from 64-bit hashes of their cells.

Equal cells do not always mean the same row: where a few columns take a few values, fresh rows equal training rows all
the time. So a match counts by itself only where the columns tell rows apart. Elsewhere, matches count only if a table
has many more of them than fresh rows would.

The service stores these hashes, so a change to how a row is hashed is a change to a stored format.
"""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np
import orjson

from measurefit.arrays import Flags, Floats, Integers
from measurefit.encoding.usable import usable_columns
from measurefit.evaluation.duplicates import cell_hashes, mixed, row_hashes
from measurefit.limits import Limits
from measurefit.model.target import Target
from measurefit.model.trained import Model
from measurefit.problems import InputError
from measurefit.tables.batch import Batch, numbers_in
from measurefit.tables.dataset.stored import StoredTable
from measurefit.tables.labelled_rows import LabelledRows, concatenate_batches, take_rows
from measurefit.tables.schema import Column

MOST_ROWS = 2**24
"""128 MiB of hashes for each key."""
MOST_OTHER_COLUMNS, MOST_COLUMNS_SAMPLED, SAMPLE_ROWS = 32, 200, 2000
MOST_COINCIDENCE = 1e-5
"""Columns tell rows apart if a fresh row has at most this chance of equalling any training row."""
MOST_MIXED_SHARE, MOST_RICH_REPEATS = 0.1, 0.1
COMMON_ROW = 5
"""A row that training had this often may be a kind of row, and no duplicate."""
STANDARD_ERRORS = 4.0


@dataclass(frozen=True)
class RowHashes:
    """The training rows, as seen through some of their columns."""

    columns: list[Column]
    hashes: Integers
    """One for each row, sorted. They cover the label too, unless the columns tell rows apart."""
    tells_apart: bool

    def find(self, hashes: Integers, labels: Integers) -> Flags:
        """Which of the rows with these hashes of their cells were trained on."""
        hashes = hashes if self.tells_apart else _with_labels(hashes, labels)
        order = np.argsort(hashes, kind="stable")
        ordered, found = hashes[order], np.zeros(len(hashes), bool)
        found[order] = np.arange(len(ordered)) - ordered.searchsorted(ordered) < self._most_trained(ordered)
        return found

    def _most_trained(self, ordered: Integers) -> Integers | Floats:
        """For each row, how many of the rows that equal it count as training rows. Any others are fresh."""
        counts = _count_in(self.hashes, ordered)
        if np.array_equal(ordered, self.hashes):
            return counts
        values, repeats = np.unique(self.hashes, return_counts=True)
        if not self.tells_apart:
            matches = _count_in(ordered, values)
            if not _holds_all(repeats, matches, len(ordered)) and not _holds_too_many(repeats, matches, len(ordered)):
                return np.zeros_like(counts)
        # A common row, such as an account that was never used, is in fresh tables too. Its duplicates count in
        # step with how many of the rare training rows are here.
        is_rare = repeats < (COMMON_ROW if self.tells_apart else 2)
        rare = values[is_rare] if is_rare.any() else values
        in_step = np.ceil(counts * (np.count_nonzero(_count_in(ordered, rare)) / len(rare)))
        return np.where(counts < COMMON_ROW, (counts > 0) * len(ordered), in_step) if self.tells_apart else in_step


@dataclass(frozen=True)
class TrainedRows:
    keys: list[RowHashes]
    """The model's own columns. Where those cannot tell rows apart, a key with other columns too comes first."""

    @classmethod
    def of(cls, model: Model, table: StoredTable, limits: Limits) -> Self | None:
        """From the model's training table. None if that is too large."""
        if model.summary.table_rows > MOST_ROWS:
            return None
        codes, _ = Target.of_model(model.summary).codes_in(table, limits)
        source, labels = LabelledRows(table, codes >= 0), codes[codes >= 0]
        keys = [_key(source, model.columns, labels)] if model.columns else []
        if not (keys and keys[0].tells_apart) and (others := _other_columns(model, table)):
            keys.insert(0, _key(source, [*model.columns, *others], labels))
        return cls(keys)

    def find(self, source: LabelledRows, labels: Integers) -> Flags:
        """Which of the source's rows were trained on."""
        found = np.zeros(len(labels), bool)
        for key in self.keys:
            try:
                hashes = np.concatenate([row_hashes(batch, key.columns) for batch in _batches(source, key.columns)])
            except InputError:
                continue  # The table lacks a column, or has it in another type. The model's own columns are next.
            found[~found] = key.find(hashes[~found], labels[~found])
        return found

    def to_bytes(self) -> bytes:
        """A line of JSON that describes the keys, and then each key's hashes as a `.npy` array."""
        out = io.BytesIO()
        keys = [
            {"columns": [column.model_dump(exclude_defaults=True) for column in key.columns], "apart": key.tells_apart}
            for key in self.keys
        ]
        out.write(orjson.dumps(keys) + b"\n")
        for key in self.keys:
            np.lib.format.write_array(out, key.hashes, allow_pickle=False)
        return out.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        stream = io.BytesIO(data)
        keys = [
            RowHashes([*map(Column.model_validate, key["columns"])], np.lib.format.read_array(stream), key["apart"])
            for key in orjson.loads(stream.readline())
        ]
        return cls(keys)


def _holds_all(repeats: Integers, matches: Integers, rows: int) -> bool:
    """Whether a table has every training row as often as training did, which fresh rows would hardly have.

    `repeats` counts each different training row, and `matches` counts it among the table's `rows`.
    """
    if (matches < repeats).any():
        return False
    # Were the table fresh, each of a row's occurrences would have fallen to it with this chance.
    share, (totals, times) = rows / (rows + repeats.sum()), np.unique(repeats + matches, return_counts=True)
    z_scores = (totals * share - np.ceil(totals / 2) + 0.5) / np.sqrt(totals * share * (1 - share))
    return bool(times @ np.log([*map(NormalDist().cdf, z_scores)]) < np.log(MOST_COINCIDENCE))


def _holds_too_many(repeats: Integers, matches: Integers, rows: int) -> bool:
    """As `_holds_all`, for a part of the training rows. It is judged by those that training had once. By Good and
    Turing's estimate, a fresh row equals one of them as often as a training row is one of a pair."""
    once, twice = np.count_nonzero(repeats == 1), np.count_nonzero(repeats == 2)
    if not once:
        return False
    most_twice = twice + STANDARD_ERRORS * (twice**0.5 + 1)
    chance = -np.expm1(-rows * 2 * most_twice / repeats.sum() / once)
    found, expected = np.count_nonzero(matches[repeats == 1]), once * chance
    return bool(found > expected + STANDARD_ERRORS * (expected * (1 - chance)) ** 0.5 + 1)


def _other_columns(model: Model, table: StoredTable) -> list[Column]:
    """The most varied of those that the model does not read. Ids are left out, as another file may renumber them."""
    summary = model.summary
    others, _ = usable_columns(table.info, {summary.target, summary.id_column or "", *summary.columns_used}, ())
    return [column.bare() for column in sorted(others, key=lambda column: -column.distinct)[:MOST_OTHER_COLUMNS]]


def _key(source: LabelledRows, columns: list[Column], labels: Integers) -> RowHashes:
    random, sampled = np.random.default_rng(0), {column.name for column in columns[:MOST_COLUMNS_SAMPLED]}
    pieces, samples = [], []
    for batch in _batches(source, columns):
        pieces.append(row_hashes(batch, columns))
        some = Batch(batch.rows, {name: cells for name, cells in batch.cells.items() if name in sampled})
        samples.append(take_rows(some, np.flatnonzero(random.random(batch.rows) < SAMPLE_ROWS / len(labels))))
    hashes = np.concatenate(pieces)
    ordered = np.sort(hashes)
    # A text or a vector is many values in one cell, which a count of equal cells does not show.
    is_rich = any(column.type in ("text", "vector") for column in columns)
    is_varied = is_rich and np.mean(ordered[1:] == ordered[:-1]) <= MOST_RICH_REPEATS
    is_varied = is_varied or _coincidence(concatenate_batches(samples), len(labels)) <= MOST_COINCIDENCE
    if is_varied and not _labels_are_mixed(ordered, hashes, labels):
        return RowHashes(columns, ordered, tells_apart=True)
    return RowHashes(columns, np.sort(_with_labels(hashes, labels)), tells_apart=False)


def _coincidence(sample: Batch, rows: int) -> float:
    """How many of so many rows a fresh one would equal, if the columns were independent."""
    expected = float(rows)
    for cells in sample.cells.values():
        counts = np.unique(cell_hashes(cells), return_counts=True)[1]
        # The chance that two different rows agree. One more pair keeps it above zero.
        expected *= (float(counts @ (counts - 1)) + 2) / (sample.rows * (sample.rows - 1) + 2)
    return expected


def _labels_are_mixed(ordered: Integers, hashes: Integers, labels: Integers) -> bool:
    """Duplicates share their label. Rows that coincide because their columns depend on each other often do not."""
    if not (repeats := ordered[1:][ordered[1:] == ordered[:-1]]).size:
        return False
    labelled = np.sort(_with_labels(hashes, labels))
    conflicts = len(repeats) - np.count_nonzero(labelled[1:] == labelled[:-1])
    return bool(conflicts > max(MOST_MIXED_SHARE * len(np.unique(repeats)), 2))


def _batches(source: LabelledRows, columns: Sequence[Column]) -> Iterator[Batch]:
    """Numbers keep seven digits, because the last ones change when a file passes through another program."""

    def shortened(values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return values.astype(np.float32).astype(float)

    for batch in source.batches(columns):
        numbers = {each.name: shortened(numbers_in(batch, each.name)) for each in columns if each.type == "number"}
        yield Batch(batch.rows, batch.cells | numbers)


def _with_labels(hashes: Integers, labels: Integers) -> Integers:
    return mixed(hashes + labels.astype(np.uint64))


def _count_in(ordered: Integers, values: Integers) -> Integers:
    counts: Integers = ordered.searchsorted(values, "right") - ordered.searchsorted(values)
    return counts
