"""Each row's largest reasons, in the user's own columns and units."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from measurefit.arrays import Integers
from measurefit.encoding.blocks import Text, Vector
from measurefit.encoding.calendar import DAY
from measurefit.encoding.encoder import Encoder
from measurefit.learn.shards import Features
from measurefit.model.reasons.changes import Changes, Contributions
from measurefit.model.scorers.protocol import Scorer
from measurefit.tables.batch import Batch, numbers_in
from measurefit.tables.cells.json_values import json_values
from measurefit.tables.schema import Column

CELLS_AT_ONCE = 2**17


class Explainer:
    """A cause is a column, except in text and vectors, where each word and each index is one."""

    def __init__(
        self,
        encoder: Encoder,
        columns: Sequence[Column],
        scorers: Sequence[Scorer],
        reference: Batch,
        contributions: Contributions,
    ) -> None:
        self._contributions = contributions
        self._encoder, self._scorers, self._reference_features = encoder, scorers, encoder.encode(reference)
        self._columns: Mapping[str, Column] = {column.name: column for column in columns}
        self._reference_values = {name: self._values(reference, name)[0] for name in encoder.column_names}
        self._listed: list[Text | Vector] = [*encoder.texts, *encoder.vectors]
        self._starts = encoder.dense_width + encoder.block_starts[len(encoder.blocks) - len(self._listed) :]
        owners, numbers = encoder.feature_columns, np.arange(encoder.dense_width + encoder.sparse_width)
        is_own_cause = numbers >= self._starts[0]
        is_own_cause[: encoder.dense_width] = [each.kind == "entry" for each in encoder.numbers.quantities]
        self._causes = np.where(is_own_cause, numbers, ~owners)
        """For each feature: its own number in text and vectors, and otherwise ~ its column's."""
        self.causes = len(np.unique(self._causes))
        self._aged = {each.column for each in encoder.numbers.quantities if each.kind == "age"}
        self._reference_row = reference
        self.reference_scores = np.array([scorer.scores(self._reference_features)[0] for scorer in scorers])

    def reasons(self, batch: Batch, heads: Integers, most: int) -> list[list[dict[str, Any]]]:
        """For each row, the `most` causes that move the score of its head furthest."""
        features, values = self._encoder.encode(batch), cache(partial(self._values, batch))
        reasons: list[list[dict[str, Any]]] = [[] for _ in range(batch.rows)]
        reference = self._reference_values_at(batch.as_of)
        for head in np.unique(heads).tolist():
            scorer, members = self._scorers[head], np.flatnonzero(heads == head)
            size = max(1, CELLS_AT_ONCE // (1 + len(features.dense) + len(self._encoder.blocks) + scorer.work_per_row))
            for start, stop in pairwise([*range(0, len(members), size), len(members)]):
                rows, causes, amounts = self._largest(scorer, features.take(members[start:stop]), most)
                for row, cause, amount in zip(members[start + rows].tolist(), causes, amounts, strict=True):
                    reasons[row].append({**self._describe(cause, row, values, reference), "contribution": amount})
        return reasons

    def _largest(self, scorer: Scorer, features: Features, most: int) -> tuple[Integers, list[int], list[float]]:
        changes = Changes.between(self._reference_features, features)
        causes, offset = self._causes[changes.features], len(self._encoder.column_names)
        span = offset + len(self._causes)
        keys, groups = np.unique(changes.rows * span + causes + offset, return_inverse=True)
        amounts = np.bincount(groups, self._contributions(scorer, changes, self._reference_features), len(keys))
        rows, causes = np.divmod(keys, span)
        order = np.lexsort((-np.abs(amounts), rows))[np.arange(len(rows)) - np.searchsorted(rows, rows) < most]
        return rows[order], (causes[order] - offset).tolist(), amounts[order].tolist()

    def _describe(
        self, cause: int, row: int, values: Callable[[str], list[Any]], reference: Mapping[str, Any]
    ) -> dict[str, Any]:
        if cause < 0:
            name = self._encoder.column_names[~cause]
            return {"column": name, "value": values(name)[row], "typical": reference[name]}
        if cause < self._encoder.dense_width:
            quantity = self._encoder.numbers.quantities[cause]
            name, index = quantity.column, quantity.index
        else:
            place = int(np.searchsorted(self._starts, cause, "right")) - 1
            block, feature = self._listed[place], cause - int(self._starts[place])
            if isinstance(block, Text):
                return {"column": block.column, "value": block.words[feature], "typical": None}
            name, index = block.column, int(block.indices[feature])
        return {"column": name, "index": index, "value": values(name)[row].get(str(index), 0.0), "typical": 0.0}

    def _reference_values_at(self, moment: float | None) -> Mapping[str, Any]:
        """A date that is read as an age is as old at this moment as it was in training."""
        trained = self._encoder.numbers.as_of.moment
        if moment is None or trained is None:
            return self._reference_values
        elapsed = (moment - trained) // DAY * DAY
        moved = Batch(1, {name: numbers_in(self._reference_row, name) + elapsed for name in self._aged})
        return self._reference_values | {name: self._values(moved, name)[0] for name in self._aged}

    def _values(self, batch: Batch, name: str) -> list[Any]:
        return json_values(batch.cells[name], self._columns[name])
