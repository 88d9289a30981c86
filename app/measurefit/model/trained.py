"""A trained model: raw rows in, labels and probabilities out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from datetime import datetime
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from measurefit.arrays import Floats
from measurefit.encoding.encoder import Encoder
from measurefit.learn.calibration import Calibration
from measurefit.limits import DEFAULT_LIMITS, Limits
from measurefit.metrics.held_out import HeldOut
from measurefit.model.algorithms import ALGORITHMS
from measurefit.model.baselines import Baseline
from measurefit.model.decision import DecisionRule, decision_rule
from measurefit.model.monitoring.profiles import Profiles
from measurefit.model.monitoring.row_warnings import FEWEST_DRIFT_ROWS, row_warnings
from measurefit.model.monitoring.tally import RowCounter, Tally
from measurefit.model.predictions import Predictions, Reasons
from measurefit.model.reasons.listing import Explainer
from measurefit.model.scorers.protocol import Scorer
from measurefit.model.summary import ModelSummary
from measurefit.problems import InputError, Notice
from measurefit.specification.as_of import seconds_of
from measurefit.specification.predict_options import DEFAULT_OPTIONS, PredictOptions
from measurefit.tables.batch import Batch
from measurefit.tables.cells.json_values import json_values
from measurefit.tables.schema import Column, ReadOptions, SourceFile
from measurefit.tables.scoring.frames import read_frame
from measurefit.tables.scoring.rows import RowReader

ROWS_AT_ONCE = 4096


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
    """The reference row, which reasons are measured against, as raw cells. A column that it lacks is missing."""
    profiles: Profiles
    baselines: list[Baseline]

    @cached_property
    def rule(self) -> DecisionRule:
        return decision_rule(self.summary)

    @cached_property
    def reference_row(self) -> Batch:
        return self.reader.read([{column.name: self.typical.get(column.name) for column in self.columns}])

    @cached_property
    def explainer(self) -> Explainer:
        scorers, algorithm = [head.scorer for head in self.heads], ALGORITHMS[self.summary.algorithm]
        return Explainer(self.encoder, self.columns, scorers, self.reference_row, algorithm.contributions)

    @property
    def holds_training_rows(self) -> bool:
        return any(head.scorer.holds_training_rows for head in self.heads)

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
        calibrated = [head.calibration(row) for head, row in zip(self.heads, scores, strict=True)]
        return self.rule.normalised(np.array(calibrated))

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

    def predict_batches(
        self, batches: Iterable[tuple[Batch, list[Notice]]], options: PredictOptions = DEFAULT_OPTIONS
    ) -> Predictions:
        """Each batch comes with the warnings that reading it gave."""
        self.rule.check(options)
        moment = self.moment_of(options.as_of)
        too_few_to_drift = isinstance(batches, list) and len(batches) == 1 and batches[0][0].rows < FEWEST_DRIFT_ROWS
        pieces: list[Floats] = []
        warnings: list[Notice] = []
        tally, ids, reasons = Tally(), [], []
        for batch, notices in batches:
            batch = batch if moment is None else replace(batch, as_of=moment)
            pieces.append(self.scores(batch))
            if options.explain:
                heads = self.rule.explained_heads(self.probabilities(pieces[-1]))
                reasons += self.explainer.reasons(batch, heads, options.explain)
            if self.id_column is not None and self.id_column.name in batch.cells:
                ids += json_values(batch.cells[self.id_column.name], self.id_column)
            counted = self.counter.count(batch, binned=not too_few_to_drift)
            tally = tally + counted if tally.rows else counted
            warnings += notices

        scores = pieces[0] if len(pieces) == 1 else np.hstack([np.empty((len(self.heads), 0)), *pieces])
        probabilities = self.probabilities(scores)
        codes, tally.flagged = self.rule.decide(scores, probabilities, options)
        ids = ids if len(ids) == len(codes) else []
        warnings += self.warnings(tally)
        return Predictions(
            self.rule, codes, scores, probabilities, ids, warnings, tally, self._listed(reasons, options)
        )

    def _listed(self, reasons: list[list[dict[str, Any]]], options: PredictOptions) -> Reasons | None:
        if not options.explain:
            return None
        return Reasons(reasons, self.explainer.reference_scores, min(options.explain, self.explainer.causes))

    def predict_rows(self, rows: list[dict[str, Any]], options: PredictOptions = DEFAULT_OPTIONS) -> Predictions:
        return self.predict_batches([(self.reader.read(rows), [])], options)

    def predict_files(
        self,
        files: Sequence[SourceFile],
        read_options: ReadOptions,
        limits: Limits,
        options: PredictOptions = DEFAULT_OPTIONS,
    ) -> Predictions:
        from measurefit.tables.scoring.files import read_files  # Scoring JSON rows loads no file format.

        return self.predict_batches(read_files(self.reader, files, read_options, limits), options)

    def predict(self, table: Any, **options: Any) -> Predictions:
        """Score raw rows: a list of dicts, a dict of lists, a pandas, polars or Arrow table, or a file's path.

        `threshold` or `top_k` replaces the model's rule for this call. `explain=3` adds three reasons to each row.
        `as_of` is the date that ages are counted to, where that is not now.
        """
        if isinstance(table, str | PathLike):
            file = SourceFile(Path(table), Path(table).name)
            return self.predict_files([file], ReadOptions(), DEFAULT_LIMITS, PredictOptions(**options))
        batch = self.reader.read(table) if isinstance(table, list) else read_frame(self.reader, table)
        return self.predict_batches([(batch, [])], PredictOptions(**options))


def size_of(part: Any) -> int:
    """How many numbers the arrays of a scorer hold."""
    if is_dataclass(part):
        part = [getattr(part, each.name) for each in fields(part)]
    return sum(map(size_of, part)) if isinstance(part, list) else getattr(part, "size", 0)
