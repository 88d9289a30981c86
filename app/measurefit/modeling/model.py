"""A trained model: raw rows in, labels and probabilities out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from datetime import datetime
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.calibration import Calibration
from measurefit.limits import Limits
from measurefit.modeling.comparison import Baseline
from measurefit.modeling.encoding.encoder import Encoder
from measurefit.modeling.learner import Scorer
from measurefit.modeling.moments import seconds_of
from measurefit.modeling.predictions import DEFAULT_RULE, Predictions, Reasons, Rule, chosen_classes, decide
from measurefit.modeling.profiles import Profiles
from measurefit.modeling.reasons.listing import Explainer
from measurefit.modeling.row_warnings import FEWEST_DRIFT_ROWS, row_warnings
from measurefit.modeling.summary import ModelSummary
from measurefit.modeling.tally import RowCounter, Tally
from measurefit.modeling.validation.held_out import HeldOut
from measurefit.problems import InputError, Notice
from measurefit.tables.batch import Batch
from measurefit.tables.json_values import json_values
from measurefit.tables.schema import Column, ReadOptions, Source
from measurefit.tables.scoring import RowReader

ROWS_AT_ONCE = 4096
DEFAULT_LIMITS = Limits()


@dataclass(frozen=True)
class Head:
    """One class against the rest."""

    scorer: Scorer
    calibration: Calibration
    cut: float
    """The score at the threshold."""

    @property
    def threshold(self) -> float:
        return float(self.calibration(np.array([self.cut]))[0])


@dataclass(frozen=True)
class Model:
    summary: ModelSummary
    columns: list[Column]
    """How the columns in use were read in training."""
    id_column: Column | None
    encoder: Encoder
    heads: list[Head]
    """One, or one for each class."""
    held_out: HeldOut | None
    typical: dict[str, Any]
    """The raw row that reasons are measured against. A column that it lacks has a gap."""
    profiles: Profiles
    baselines: list[Baseline]

    @cached_property
    def explainer(self) -> Explainer:
        typical = self.reader.read([{column.name: self.typical.get(column.name) for column in self.columns}])
        return Explainer(self.encoder, self.columns, [head.scorer for head in self.heads], typical)

    @cached_property
    def reader(self) -> RowReader:
        return RowReader(self.columns, [self.id_column] if self.id_column else [], self.summary.target)

    @cached_property
    def counter(self) -> RowCounter:
        return RowCounter(self.columns, self.encoder, self.profiles)

    @property
    def takes_as_of(self) -> bool:
        """Whether ages are counted to a moment that each call may give."""
        return self.encoder.numbers.as_of.moment is not None

    @cached_property
    def row_cost(self) -> float:
        """About how many microseconds a row takes, from the sizes of the scorers' arrays."""
        numbers = sum(size_of(head.scorer) for head in self.heads)
        return 1 + 0.1 * len(self.columns) + 50 * len(self.encoder.texts) + 0.002 * numbers

    def scores(self, batch: Batch) -> Floats:
        """heads × rows."""
        features = self.encoder.encode(batch)
        if batch.rows <= ROWS_AT_ONCE:
            return np.array([head.scorer.scores(features) for head in self.heads])
        pieces = np.split(np.arange(batch.rows), range(ROWS_AT_ONCE, batch.rows, ROWS_AT_ONCE))
        return np.hstack([[head.scorer.scores(piece) for head in self.heads] for piece in map(features.take, pieces)])

    def probabilities(self, scores: Floats) -> Floats:
        """heads × rows. With a head for each class they add up to 1."""
        chances = np.array([head.calibration(row) for head, row in zip(self.heads, scores, strict=True)])
        return chances if len(chances) == 1 else chances / chances.sum(axis=0)

    def moment_of(self, as_of: str | None) -> float | None:
        """What a call's ages are counted to, if the model takes that from the call: `as_of`, or else now."""
        if self.takes_as_of:
            return seconds_of(as_of)
        if as_of is None:
            return None
        own = f"counts ages to its column {self.summary.as_of!r}" if self.summary.as_of else "was trained without one"
        raise InputError(f"as_of is for a model that was trained with a date as its as_of, and this one {own}.")

    def pinned_as_of(self, as_of: str | None, now: datetime) -> str | None:
        """The `as_of` for work that takes several calls, which must all count ages to the same moment."""
        return None if self.moment_of(as_of) is None else as_of or now.isoformat(timespec="seconds")

    def warnings(self, tally: Tally) -> list[Notice]:
        """How the rows of a tally are unlike the training rows."""
        return row_warnings(self.summary, self.counter, tally)

    def _explained_heads(self, scores: Floats) -> Integers:
        if len(self.heads) == 1:
            return np.zeros(scores.shape[1], np.int64)
        return chosen_classes(self.summary, self.probabilities(scores))

    def predict_batches(self, batches: Iterable[tuple[Batch, list[Notice]]], rule: Rule = DEFAULT_RULE) -> Predictions:
        if len(self.heads) > 1 and (rule.threshold is not None or rule.top_k is not None):
            raise InputError(
                "threshold and top_k need a positive class, and this model has one for each class. "
                "Train with positive_label to flag one of them."
            )
        pieces: list[Floats] = [np.empty((len(self.heads), 0))]
        warnings: list[Notice] = []
        tally = Tally()
        is_few = isinstance(batches, list) and len(batches) == 1 and batches[0][0].rows < FEWEST_DRIFT_ROWS
        ids, reasons = [], []
        moment = self.moment_of(rule.as_of)
        for batch, notices in batches:
            batch = batch if moment is None else replace(batch, as_of=moment)
            pieces.append(self.scores(batch))
            if rule.explain:
                reasons += self.explainer.reasons(batch, self._explained_heads(pieces[-1]), rule.explain)
            if self.id_column is not None and self.id_column.name in batch.cells:
                ids += json_values(batch.cells[self.id_column.name], self.id_column)
            counted = self.counter.count(batch, binned=not is_few)
            tally = tally + counted if tally.rows else counted
            warnings += notices
        scores = pieces[1] if len(pieces) == 2 else np.hstack(pieces)
        why = None
        if rule.explain:
            why = Reasons(reasons, self.explainer.typical_scores, min(rule.explain, self.explainer.causes))
        probabilities = self.probabilities(scores)
        codes, tally.flagged = decide(self.summary, scores, probabilities, rule)
        ids = ids if len(ids) == len(codes) else []
        return Predictions(self.summary, codes, scores, probabilities, ids, warnings + self.warnings(tally), tally, why)

    def predict_rows(self, rows: list[dict[str, Any]], rule: Rule = DEFAULT_RULE) -> Predictions:
        return self.predict_batches([(self.reader.read(rows), [])], rule)

    def predict_files(
        self, sources: Sequence[Source], options: ReadOptions, limits: Limits, rule: Rule = DEFAULT_RULE
    ) -> Predictions:
        return self.predict_batches(self.reader.read_files(sources, options, limits), rule)

    def predict(self, table: Any, **rule: Any) -> Predictions:
        """Score raw rows: a list of dicts, a dict of lists, a pandas, polars or Arrow table, or a file's path.

        `threshold` or `top_k` replaces the model's rule for this call. `explain=3` adds three reasons to each row.
        `as_of` is the date that ages are counted to, where that is not now.
        """
        if isinstance(table, str | PathLike):
            source = Source(Path(table), Path(table).name)
            return self.predict_files([source], ReadOptions(), DEFAULT_LIMITS, Rule(**rule))
        batch = self.reader.read(table) if isinstance(table, list) else self.reader.read_frame(table)
        return self.predict_batches([(batch, [])], Rule(**rule))

    def to_bytes(self) -> bytes:
        from measurefit.modeling.model_file import write_model

        return write_model(self)

    @classmethod
    def from_bytes(cls, data: bytes, limits: Limits = DEFAULT_LIMITS) -> Self:
        from measurefit.modeling.model_file import read_model

        return read_model(cls, data, limits)


def size_of(part: Any) -> int:
    """How many numbers the arrays of a scorer hold."""
    if is_dataclass(part):
        part = [getattr(part, each.name) for each in fields(part)]
    return sum(map(size_of, part)) if isinstance(part, list) else getattr(part, "size", 0)


def load_model(path: str | PathLike[str]) -> Model:
    """Open a model file that the service exported or `measurefit train` wrote."""
    return Model.from_bytes(Path(path).read_bytes())
