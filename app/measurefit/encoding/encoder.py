"""The one path from typed cells to features."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from measurefit.arrays import Integers, SparseRows
from measurefit.encoding.blocks import Category, MissingFlag, Numbers, Text, Vector
from measurefit.encoding.feature import Feature
from measurefit.encoding.quantities import Quantity
from measurefit.learn.shards import Features
from measurefit.problems import InputError, suggestion
from measurefit.tables.batch import Batch

SparseBlock: TypeAlias = MissingFlag | Category | Text | Vector


@dataclass(frozen=True)
class Encoder:
    """Features are numbered through the fields in their order. It is fitted without labels, and is plain data."""

    numbers: Numbers
    flags: list[MissingFlag]
    categories: list[Category]
    texts: list[Text]
    vectors: list[Vector]
    left_out: list[str] = field(default_factory=list)
    """The table's other columns."""

    @cached_property
    def blocks(self) -> list[SparseBlock]:
        return [*self.flags, *self.categories, *self.texts, *self.vectors]

    @cached_property
    def block_starts(self) -> Integers:
        """Within the sparse features, with their count at the end."""
        return np.cumsum([0, *map(len, self.blocks)], dtype=np.int32)

    @property
    def dense_width(self) -> int:
        return len(self.numbers.quantities)

    @property
    def sparse_width(self) -> int:
        return int(self.block_starts[-1])

    @cached_property
    def column_names(self) -> list[str]:
        dense = (name for quantity in self.numbers.quantities for name in quantity.columns)
        return list(dict.fromkeys([*dense, *(block.column for block in self.blocks)]))

    def encode(self, batch: Batch, dtype: Any = np.float64) -> Features:
        coded: list[MissingFlag | Category] = [*self.flags, *self.categories]
        codes = np.array([block.codes(batch) for block in coded], np.int32).reshape(len(coded), batch.rows).T
        indices = codes + self.block_starts[: len(coded)]
        if self.flags:
            present = codes >= 0
            starts, indices = np.concatenate([[0], present.sum(axis=1).cumsum()]), indices[present]
        else:
            starts, indices = np.arange(batch.rows + 1) * len(coded), indices.ravel()
        sparse = SparseRows(starts, indices, np.ones(len(indices), dtype), int(self.block_starts[len(coded)]))
        listed: list[Text | Vector] = [*self.texts, *self.vectors]
        for block in listed:
            sparse = side_by_side(sparse, block.encode(batch))
        return Features(self.numbers.encode(batch).astype(dtype, copy=False), sparse)

    def feature(self, index: int) -> Feature:
        if index < self.dense_width:
            return self.numbers.feature(index)
        block = int(np.searchsorted(self.block_starts, index - self.dense_width, "right")) - 1
        return self.blocks[block].feature(index - self.dense_width - int(self.block_starts[block]))

    @cached_property
    def feature_columns(self) -> Integers:
        """For each feature, the place of its column in `column_names`."""
        places = {name: place for place, name in enumerate(self.column_names)}
        sources: list[Quantity | SparseBlock] = [*self.numbers.quantities, *self.blocks]
        owners = [places[source.column] for source in sources]
        return np.repeat(np.array(owners, np.int32), [1] * self.dense_width + [len(block) for block in self.blocks])

    @cached_property
    def feature_inputs(self) -> Integers:
        """Features × 2: a number for each input that the feature reads, or -1. An input is what `max_columns` counts:
        a column, or one entry of a vector. The days between two dates have two."""
        quantities, places = self.numbers.quantities, {name: place for place, name in enumerate(self.column_names)}
        is_entry = np.zeros(self.dense_width + self.sparse_width, bool)
        is_entry[: self.dense_width] = [quantity.kind == "entry" for quantity in quantities]
        is_entry[len(is_entry) - sum(map(len, self.vectors)) :] = True
        inputs = np.full((len(is_entry), 2), -1, np.int32)
        inputs[:, 0] = np.where(is_entry, len(places) + is_entry.cumsum() - 1, self.feature_columns)
        inputs[: self.dense_width, 1] = [-1 if each.until is None else places[each.until] for each in quantities]
        return inputs

    def columns_read(self, features: Integers) -> list[str]:
        places = np.union1d(self.feature_columns[features], self.feature_inputs[features, 1])
        return [self.column_names[place] for place in places if place >= 0]

    def features_of(self, column: str) -> Integers:
        """Empty for a column that was left out."""
        if column in self.column_names:
            return np.flatnonzero(self.feature_columns == self.column_names.index(column))
        if column in self.left_out:
            return np.empty(0, np.int64)
        raise InputError(f"There is no column {column!r}.{suggestion(column, self.column_names)}")

    def pruned(self, used: Integers) -> tuple[Self, Integers]:
        """An encoder of little more than the `used` features, and the numbers that its features had in this one."""
        dense, *by_block = np.split(used, np.searchsorted(used, self.dense_width + self.block_starts[:-1]))
        kept, blocks = [dense], []
        for block, start, features in zip(self.blocks, self.dense_width + self.block_starts, by_block, strict=False):
            if len(features):
                needed = block.needed(features - start)
                kept.append(start + needed)
                blocks.append(block.take(needed))
        kinds: list[Any] = [
            [b for b in blocks if isinstance(b, kind)] for kind in (MissingFlag, Category, Text, Vector)
        ]
        return type(self)(self.numbers.take(dense), *kinds), np.concatenate(kept)


def side_by_side(left: SparseRows, right: SparseRows) -> SparseRows:
    """Each row's entries from the left, then those from the right."""
    total, width = len(left.indices) + len(right.indices), left.width + right.width
    from_right = np.zeros(total, bool)
    from_right[np.arange(len(right.indices)) + np.repeat(left.starts[1:], np.diff(right.starts))] = True
    indices, values = np.empty(total, np.int32), np.empty(total, left.values.dtype)
    indices[from_right], indices[~from_right] = right.indices + left.width, left.indices
    values[from_right], values[~from_right] = right.values, left.values
    return SparseRows(left.starts + right.starts, indices, values, width)
