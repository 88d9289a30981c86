"""A model measured on new labelled rows."""

from dataclasses import dataclass

import numpy as np

from measurefit.arrays import Integers
from measurefit.limits import Limits
from measurefit.modeling.budget import budget_warnings
from measurefit.modeling.drift import Drift, drift_by_column
from measurefit.modeling.model import Model
from measurefit.modeling.operating_points import AlertRate
from measurefit.modeling.predictions import Predictions, Rule
from measurefit.modeling.profiles import BINS
from measurefit.modeling.sources import Source
from measurefit.modeling.summary import Estimate, ModelSummary
from measurefit.modeling.target import Target, label_text
from measurefit.modeling.validation.held_out import HeldOut
from measurefit.modeling.validation.metrics import reported
from measurefit.problems import InputError, Notice, Record
from measurefit.tables.stored import StoredTable

BYTES_PER_SCORE = 9
MOST_COLUMNS_NAMED = 10


class ClassFigures(Record):
    metrics: dict[str, Estimate]


class Rival(Record):
    metrics: dict[str, Estimate]
    """The other model's, on the same rows."""
    difference: dict[str, Estimate]
    """This model's figures less the other's, paired row by row. An interval that spans 0 shows no difference."""


class Findings(Record):
    rows: int
    """How many rows had a label. Everything here is of those."""
    metrics: dict[str, Estimate]
    alert_rate: Estimate | None
    """The share of rows that were flagged. None for one-vs-rest."""
    per_class: dict[str, ClassFigures] | None
    comparison: Rival | None
    drift: list[Drift]
    """Of each column that the model reads, largest first."""
    warnings: list[Notice]


@dataclass(frozen=True)
class _Reading:
    held_out: HeldOut
    counts: Integers
    """columns × bins."""
    warnings: list[Notice]


def evaluate(model: Model, table: StoredTable, limits: Limits, rival: Model | None = None) -> Findings:
    summary, single = model.summary, len(model.heads) == 1
    if rival is not None and _question(rival.summary) != _question(summary):
        raise InputError(
            f"The models answer different questions: this one {_question(summary)}, and the one to compare with "
            f"{_question(rival.summary)}."
        )
    target = Target.of_model(summary)
    codes, warnings = target.codes_in(table, limits)
    labels = codes[codes >= 0]
    if labels.min() == labels.max():
        raise InputError(
            f"Every labelled row of the dataset is {target.names[labels[0]]}. An evaluation needs two classes or more."
        )
    source, measures = Source(table, codes >= 0), reported(summary.judged_by())
    reading = _read(model, source, labels, target, limits)
    assessment = reading.held_out.assess([*measures, AlertRate()] if single else measures)
    figures, comparison = assessment.overall, None
    alert_rate = figures.pop(AlertRate.name).estimate(None) if single else None
    if rival is not None:
        others = _read(rival, source, labels, target, limits).held_out.assess(measures).overall
        comparison = Rival(
            metrics={name: other.estimate(None) for name, other in others.items()},
            difference={name: figures[name].less(other, None) for name, other in others.items()},
        )
    profiles = model.profiles
    drift = drift_by_column(profiles.of(model.columns), profiles.counts, reading.counts)
    by_class = zip(summary.classes, assessment.by_head, strict=False)
    metrics = {name: figure.estimate(None) for name, figure in figures.items()}
    warnings += _surprises(summary, metrics) + budget_warnings(summary, reading.held_out.flagged[0])
    return Findings(
        rows=len(labels),
        metrics=metrics,
        alert_rate=alert_rate,
        per_class=None if single else {label_text(label): ClassFigures(metrics=each) for label, each in by_class},
        comparison=comparison,
        drift=drift,
        warnings=[*warnings, *reading.warnings, *_drift_warnings(drift)],
    )


def _read(model: Model, source: Source, labels: Integers, target: Target, limits: Limits) -> _Reading:
    """One pass over the table, which keeps only each row's scores and verdicts."""
    shape = (len(model.heads), len(labels))
    limits.enforce("max_model_bytes", BYTES_PER_SCORE * shape[0] * shape[1], "bytes of scores to rank")
    logits, flagged, heads = np.empty(shape), np.empty(shape, bool), np.array(target.heads)
    profiles = model.profiles.of(model.columns)
    counts = np.zeros((len(profiles), BINS), np.int64)
    warnings: dict[str | None, Notice] = {}
    end = 0
    for batch in source.batches(model.columns):
        rows, end = slice(end, end + batch.rows), end + batch.rows
        scores = model.scores(batch)
        verdicts = Predictions.of(model.summary, scores, model.probabilities(scores), [], Rule(), []).codes
        flagged[:, rows] = verdicts == heads[:, None]
        logits[:, rows] = [
            head.calibration.slope * row + head.calibration.offset
            for head, row in zip(model.heads, scores, strict=True)
        ]
        for profile, tally in zip(profiles, counts, strict=True):
            tally += profile.count(batch.cells[profile.column.name])
        warnings = {notice.column: notice for notice in model.encoder.unknown_levels(batch)} | warnings
    return _Reading(HeldOut(labels, np.array([0, len(labels)]), logits, flagged, heads), counts, [*warnings.values()])


def _surprises(summary: ModelSummary, metrics: dict[str, Estimate]) -> list[Notice]:
    """Whether the model does clearly worse here than its validation said."""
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


def _question(summary: ModelSummary) -> str:
    if summary.positive_label is None:
        return f"sorts {summary.target!r} into {', '.join(map(label_text, summary.classes))}"
    return f"finds {label_text(summary.positive_label)} in {summary.target!r}"


def _drift_warnings(drift: list[Drift]) -> list[Notice]:
    return [
        Notice(
            code="drift",
            column=each.column,
            message=f"The {each.compared} of {each.column!r} have changed since training. The share that is "
            f"{each.largest_change.cells!r} went from {each.largest_change.before:.0%} to "
            f"{each.largest_change.after:.0%}.",
        )
        for each in drift[:MOST_COLUMNS_NAMED]
        if each.drifted
    ]
