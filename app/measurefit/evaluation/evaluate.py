"""A model measured on new rows: drift over all of them, and metrics over the labelled ones that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from measurefit.arrays import Flags, Floats, Integers
from measurefit.encoding.usable import usable_columns
from measurefit.evaluation.calibration import (
    CalibrationMetrics,
    calibration_metrics,
    calibration_warnings,
    share_of,
)
from measurefit.evaluation.duplicates import find_units, read_groups
from measurefit.evaluation.trained_rows import TrainedRows
from measurefit.limits import Limits
from measurefit.metrics.estimate import Estimate
from measurefit.metrics.held_out import HeldOut
from measurefit.metrics.metric import reported
from measurefit.model.monitoring.drift import Drift, DriftTest
from measurefit.model.monitoring.tally import Tally
from measurefit.model.summary import ModelSummary
from measurefit.model.target import Target
from measurefit.model.trained import Model
from measurefit.problems import InputError, Notice, Record
from measurefit.specification.labels import label_text
from measurefit.specification.predict_options import DEFAULT_OPTIONS
from measurefit.tables.dataset.stored import StoredTable
from measurefit.tables.labelled_rows import LabelledRows, Table
from measurefit.tables.names import find_names
from measurefit.tables.schema import Column

BYTES_PER_SCORE = 13


class ClassMetrics(Record):
    metrics: dict[str, Estimate]
    calibration: CalibrationMetrics


class RivalMetrics(Record):
    metrics: dict[str, Estimate]
    """The other model's, on the same rows."""
    difference: dict[str, Estimate]
    """This model's metrics less the other's, paired row by row. An interval that spans 0 shows no difference."""


class EvaluationResult(Record):
    rows: int
    """How many rows have a label and were not trained on. The metrics are of those."""
    total_rows: int
    """How many rows the dataset has. Drift is of all."""
    trained_rows: int
    """How many labelled rows were left out because one of the models had trained on them."""
    as_of: str | None
    """The moment that ages were counted to, if a model takes one."""
    metrics: dict[str, Estimate] = {}
    """Empty unless the `rows` hold two classes or more."""
    alert_rate: Estimate | None = None
    """The share of the `rows` that were flagged, or of all rows if there are no metrics. None for one-vs-rest."""
    calibration: CalibrationMetrics | None = None
    """Of the positive label. For one-vs-rest it is in `per_class`."""
    per_class: dict[str, ClassMetrics] | None = None
    comparison: RivalMetrics | None = None
    drift: list[Drift]
    """Of each column that the model reads, largest first."""
    warnings: list[Notice]


@dataclass(frozen=True)
class _Scores:
    """Of the rows that are measured. The arrays are heads × rows."""

    logits: Floats
    probabilities: Floats
    flagged: Flags
    tally: Tally
    """Of all rows."""

    def held_out(self, labels: Integers, target: Target, units: Integers | None) -> HeldOut:
        return HeldOut(labels, np.array([0, len(labels)]), self.logits, self.flagged, np.array(target.heads), units)


def evaluate(
    model: Model,
    table: StoredTable,
    limits: Limits,
    rival: Model | None = None,
    *,
    as_of: str | None = None,
    trained_on: Sequence[TrainedRows] = (),
) -> EvaluationResult:
    """`trained_on` recognises the training rows of the models. `as_of` is for those that take one."""
    summary, models = model.summary, [model] if rival is None else [model, rival]
    own, *other = (each.rule.question(each.summary.target) for each in models)
    if other and other != [own]:
        raise InputError(
            f"The models answer different questions: this one {own}, and the one to compare with {other[0]}."
        )
    as_of = next((each for each in models if each.takes_as_of), model).pinned_as_of(as_of, datetime.now(UTC))
    target = Target.of_model(summary)
    codes, warnings = _read_labels(target, table, limits)
    is_trained = _find_trained(table, codes, trained_on)
    source = LabelledRows(table, (codes >= 0) & ~is_trained)
    labels, trained_rows = codes[source.labelled], int(np.count_nonzero(is_trained))
    warnings += _left_out_warnings(target, labels, trained_rows)

    scores = _score(model, source, as_of, limits)
    measured: dict[str, Any] = {}
    if len(labels) and labels.min() < labels.max():
        others = None if rival is None else _score(rival, source, as_of, limits)
        measured, surprises = _measure(summary, scores, others, labels, _find_units(models, source, labels))
        warnings += surprises
    elif (flagged := scores.tally.flagged) is not None:
        measured = {"alert_rate": share_of(np.arange(table.info.rows) < flagged, None)}
    return EvaluationResult(
        rows=len(labels),
        total_rows=table.info.rows,
        trained_rows=trained_rows,
        as_of=as_of,
        **measured,
        drift=DriftTest(model.counter, scores.tally).by_column(),
        warnings=warnings + model.warnings(scores.tally),
    )


def _read_labels(target: Target, table: StoredTable, limits: Limits) -> tuple[Integers, list[Notice]]:
    """Each row's class, or -1 where it has none."""
    column = _column_in(table, target.column)
    if column is None or column.missing == table.info.rows:
        return np.full(table.info.rows, -1), []
    return target.codes_in(table, limits)


def _column_in(table: Table, name: str | None) -> Column | None:
    columns = table.info.columns
    place = None if name is None else find_names([name], [column.name for column in columns])[0]
    return None if place is None else columns[place]


def _find_trained(table: StoredTable, codes: Integers, trained_on: Sequence[TrainedRows]) -> Flags:
    found, labelled = np.zeros(len(codes), bool), codes >= 0
    for training in trained_on if labelled.any() else ():
        found[labelled] |= training.find(LabelledRows(table, labelled), codes[labelled])
    return found


def _find_units(models: Sequence[Model], source: LabelledRows, labels: Integers) -> Integers | None:
    """As in training, the rows of a group count once, and so do rows that are equal in every possible feature."""
    table, summary = source.table, models[0].summary
    named = (_column_in(table, each.summary.validation.group_column) for each in models)
    group = next(filter(None, named), None)
    roles = (summary.target, summary.id_column, summary.validation.time_column)
    barred = {column.name for column in (group, *(_column_in(table, name) for name in roles)) if column}
    columns, _ = usable_columns(table.info, barred, summary.columns_used)
    groups = None if group is None else read_groups([source], group)
    return find_units(source.batches, columns, labels, groups) if columns else groups


def _score(model: Model, source: LabelledRows, as_of: str | None, limits: Limits) -> _Scores:
    """One pass over the table, which keeps only the scores and codes of the source's rows."""
    shape = (len(model.heads), len(source))
    limits.enforce("max_model_bytes", BYTES_PER_SCORE * shape[0] * shape[1], "bytes of scores to rank")
    logits, probabilities, flagged = np.empty(shape), np.empty(shape, np.float32), np.empty(shape, bool)
    heads = np.array(model.rule.heads)
    moment = model.moment_of(as_of) if model.takes_as_of else None
    tally, end = Tally(), 0
    for batch in source.table.batches(model.columns):
        batch, is_kept = replace(batch, as_of=moment), source.labelled[tally.rows : tally.rows + batch.rows]
        rows = slice(end, end + int(np.count_nonzero(is_kept)))
        end = rows.stop
        scores = model.scores(batch)
        chances = model.probabilities(scores)
        codes, alerts = model.rule.decide(scores, chances, DEFAULT_OPTIONS)
        tally += replace(model.counter.count(batch), flagged=alerts)
        flagged[:, rows], probabilities[:, rows] = codes[is_kept] == heads[:, None], chances[:, is_kept]
        logits[:, rows] = [head.calibration.logits(row[is_kept]) for head, row in zip(model.heads, scores, strict=True)]
    return _Scores(logits, probabilities, flagged, tally)


def _measure(
    summary: ModelSummary, scores: _Scores, others: _Scores | None, labels: Integers, units: Integers | None
) -> tuple[dict[str, Any], list[Notice]]:
    """The fields of `EvaluationResult` that need labels, and the warnings about them."""
    target, measures = Target.of_model(summary), reported(summary.judged_by())
    assessment = scores.held_out(labels, target, units).assess(measures)
    metrics = {name: metric.estimate(units) for name, metric in assessment.overall.items()}
    is_positive = labels == np.array(target.heads)[:, None]
    calibrations = [
        calibration_metrics(chances.astype(float), flags, units)
        for chances, flags in zip(scores.probabilities, is_positive, strict=True)
    ]
    measured: dict[str, Any] = {"metrics": metrics}
    if target.positive is None:
        by_class = zip(summary.classes, assessment.by_head, calibrations, strict=True)
        measured["per_class"] = {
            label_text(label): ClassMetrics(metrics=own, calibration=calibration)
            for label, own, calibration in by_class
        }
    else:
        measured |= {"alert_rate": share_of(scores.flagged[0], units), "calibration": calibrations[0]}
    if others is not None:
        theirs = others.held_out(labels, target, units).assess(measures).overall
        measured["comparison"] = RivalMetrics(
            metrics={name: other.estimate(units) for name, other in theirs.items()},
            difference={name: assessment.overall[name].less(other, units) for name, other in theirs.items()},
        )
    names = [target.names[head] for head in target.heads]
    miscalibrated = calibration_warnings(names, scores.probabilities, is_positive, units, summary.rows)
    return measured, _worse_than_validated(summary, metrics) + miscalibrated


def _left_out_warnings(target: Target, labels: Integers, trained_rows: int) -> list[Notice]:
    warnings = []
    if trained_rows:
        message = f"{trained_rows:,} rows were used in training, and are left out of the metrics."
        message += "" if len(labels) else " No labelled row remains, so there are no metrics."
        warnings.append(Notice(code="trained_on", message=message))
    if len(labels) and labels.min() == labels.max():
        message = f"There are no metrics: they need two classes, and every row to measure is {target.names[labels[0]]}."
        warnings.append(Notice(code="no_metrics", message=message, column=target.column))
    if not len(labels) and not trained_rows:
        message = f"There are no metrics: the dataset has no labels in a column {target.column!r}."
        warnings.append(Notice(code="no_metrics", message=message, column=target.column))
    return warnings


def _worse_than_validated(summary: ModelSummary, metrics: dict[str, Estimate]) -> list[Notice]:
    claimed, found = summary.metrics.get(summary.measure), metrics[summary.measure]
    if claimed is None or (
        found.high >= claimed.low if summary.judged_by().higher_is_better else found.low <= claimed.high
    ):
        return []
    message = (
        f"{summary.measure} is {found} on these rows, and was {claimed} in validation. The "
        "intervals do not overlap, so these rows differ from the training rows. Train again on rows like them."
    )
    return [Notice(code="worse_than_validated", message=message)]
