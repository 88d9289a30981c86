"""Scoring a stored table in spans of rows, each of which any thread or node can score by itself."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from measurefit.arrays import Floats
from measurefit.learn.executor import Monitor
from measurefit.model.predictions import Predictions
from measurefit.model.trained import Model
from measurefit.problems import Notice
from measurefit.specification.labels import label_text
from measurefit.specification.predict_options import PredictOptions
from measurefit.tables.batch import Batch
from measurefit.tables.dataset.stored import StoredTable

Span: TypeAlias = tuple[int, int]

SPAN_MICROSECONDS, SPAN_OUTPUT_CELLS, FEWEST_SPAN_ROWS = 2e6, 2**19, 256
ARROW_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


@dataclass(frozen=True)
class BatchScorer:
    model: Model
    table: StoredTable
    rule: PredictOptions

    def check(self) -> None:
        """Raise `InputError` if a column is absent or of the wrong type, or the rule does not suit the model."""
        self.predictions((0, 1), Monitor())

    def spans(self) -> list[Span]:
        width = 3 + len(self.model.heads) + 3 * (self.rule.explain or 0)
        rows = max(int(min(SPAN_MICROSECONDS / self.model.row_cost, SPAN_OUTPUT_CELLS / width)), FEWEST_SPAN_ROWS)
        return list(pairwise([*range(0, self.table.info.rows, rows), self.table.info.rows]))

    def predictions(self, span: Span, monitor: Monitor) -> Predictions:
        def batches() -> Iterator[tuple[Batch, list[Notice]]]:
            for batch in self.table.batches(self.model.columns, *span):
                monitor.check()
                yield batch, []

        found = self.model.predict_batches(batches(), self.rule)
        return replace(found, ids=self.table.ids(self.model.id_column, *span) if self.model.id_column else [])

    def arrow(self, predictions: Predictions) -> Any:
        """A record batch whose column types do not depend on the rows in it."""

        def typed(name: str, values: list[Any]) -> Any:
            if name == "id" and self.model.id_column and self.table.has_integer_ids(self.model.id_column):
                return pa.array(values, pa.int64())
            if name == "label" and (kind := _common_type(predictions.classes)) is not None:
                return pa.array(values, kind)
            if name == "score" or name.startswith("probability") or name.endswith(("_contribution", "_score")):
                return pa.array(values, pa.float64())
            return pa.array([None if value is None else label_text(value) for value in values], pa.string())

        return pa.record_batch({name: typed(name, values) for name, values in predictions.columns().items()})


def shares_of_top(scores_by_span: Iterable[Floats], k: int) -> list[int]:
    """How many of the k highest scores each span holds. Of equal scores, the earlier rows come first."""
    scores, owners, spans = np.empty(0), np.empty(0, np.int32), 0
    for spans, more in enumerate(scores_by_span, start=1):
        scores, owners = np.append(scores, more), np.append(owners, np.full(len(more), spans - 1, np.int32))
        if len(scores) > 2 * k:
            kept = np.argsort(-scores, kind="stable")[:k]
            scores, owners = scores[kept], owners[kept]
    counts: list[int] = np.bincount(owners[np.argsort(-scores, kind="stable")[:k]], minlength=spans).tolist()
    return counts


def _common_type(labels: list[Any]) -> Any:
    kinds = {type(label) for label in labels}
    if any(type(label) is int and abs(label) >= 2**53 for label in labels):
        return None
    return pa.float64() if kinds == {int, float} else ARROW_TYPES.get(kinds.pop()) if len(kinds) == 1 else None
