"""What the report shows of the held-out rows. Its size does not grow with the rows or the classes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from measurefit.arrays import Flags, Floats
from measurefit.learn.measures.counts import Precision, Recall
from measurefit.learn.ranking import Counts, Ranking, sigmoid
from measurefit.metrics.held_out import HeldOut
from measurefit.model.decision import decision_rule
from measurefit.model.summary import Explanation, ModelSummary
from measurefit.report.charts import Axis, Box, Chart, Line, Mark
from measurefit.report.wording import measure_title
from measurefit.specification.labels import Label

MOST_CLASSES_CONFUSED = 10
CURVE_POINTS, CALIBRATION_BINS, LEAST_BIN_ROWS = 80, 10, 20
MOST_SCORES_READ = 2**22
DIAGONAL = Line([0, 1], [0, 1], "guide")


class Confusion(NamedTuple):
    labels: list[Label]
    counts: list[list[int]]
    """Actual × predicted."""


class BoxPlots(NamedTuple):
    """Box plots of several metrics on one axis."""

    axis: Axis
    boxes: dict[str, Box]


@dataclass(frozen=True)
class Quality:
    precision_recall: Chart
    roc: Chart
    calibration: Chart
    confusion: Confusion


def largest_classes(held: HeldOut, most: int) -> list[int]:
    """The heads of the commonest classes, in the classes' order."""
    rows = np.bincount(held.labels, minlength=held.positives.max() + 1)[held.positives]
    return sorted(np.argsort(-rows, kind="stable")[:most].tolist())


def quality_of(summary: ModelSummary, held: HeldOut, heads: list[int]) -> Quality:
    precision_recall = Chart(Axis.of_shares("Recall: positives caught"), Axis.of_shares("Precision"), [])
    roc = Chart(Axis.of_shares("Negatives flagged"), Axis.of_shares("Recall"), [DIAGONAL])
    for series, head in enumerate(heads):
        positive, flagged, style = held.labels == held.positives[head], held.flagged[head], f"series-{series}"
        if positive.all() or not positive.any() or held.positives[head] in held.unmeasurable:
            continue
        curve = _curve(Ranking.of(held.logits[head], positive))
        point = Counts(int((flagged & positive).sum()), int((flagged & ~positive).sum()), *curve[2:])
        recall, precision = Recall().of(curve), Precision().of(curve)
        if len(heads) == 1:
            precision_recall.lines.append(Line([0, 1], [positive.mean()] * 2, "guide"))
        precision_recall.lines.append(Line([0, *recall], [precision[0], *precision], style))
        roc.lines.append(Line([0, *curve.alarms / curve.negatives], [0, *recall], style))
        roc.marks.append(Mark(point.alarms / point.negatives, Recall().of(point), style))
        if flagged.any():
            precision_recall.marks.append(Mark(Recall().of(point), Precision().of(point), style))
    return Quality(precision_recall, roc, _calibration(held), _confusion(summary, held))


def _curve(ranking: Ranking) -> Counts:
    """From the highest score down, at cuts spaced along each class."""
    sides = (ranking.positives, ranking.negatives)
    cuts = [scores[np.linspace(0, len(scores) - 1, CURVE_POINTS).astype(int)] for scores in sides]
    cuts.append(ranking.negatives[-np.geomspace(1, len(ranking.negatives), CURVE_POINTS).astype(int)])
    return ranking.counts(np.unique(np.concatenate(cuts))[::-1])


def _calibration(held: HeldOut) -> Chart:
    chances, came_true = _forecasts(held)
    order = np.argsort(chances)
    chances, came_true = chances[order], came_true[order]
    # Bins of equal rows would leave one for all the likely rows of a rare event, so these count for more.
    mass = np.cumsum(chances + chances.mean())
    wanted = int(np.clip(len(chances) // LEAST_BIN_ROWS, 1, CALIBRATION_BINS))
    starts = np.unique(np.searchsorted(chances, chances[np.searchsorted(mass, mass[-1] * np.arange(wanted) / wanted)]))
    rows = np.diff(starts, append=len(chances))
    stated, found = (np.add.reduceat(values, starts, dtype=float) / rows for values in (chances, came_true))
    top = min(1.0, 1.15 * max(stated.max(), found.max(), 1e-6))
    lines = [Line([0, top], [0, top], "guide"), Line(stated, found, dotted=True)]
    return Chart(Axis.of_shares("Stated probability", top), Axis.of_shares("Came true", top), lines)


def _forecasts(held: HeldOut) -> tuple[Floats, Flags]:
    """The probability of the positive class, or of the likeliest of several, and whether the row was of it."""
    if len(held.positives) == 1:
        return sigmoid(held.logits[0].astype(float)), held.labels == held.positives[0]
    count = min(len(held.labels), max(MOST_SCORES_READ // len(held.positives), 1))
    rows = np.sort(np.random.default_rng(0).permutation(len(held.labels))[:count])
    chances = sigmoid(held.logits[:, rows].astype(float))
    return chances.max(axis=0) / chances.sum(axis=0), held.positives[chances.argmax(axis=0)] == held.labels[rows]


def _confusion(summary: ModelSummary, held: HeldOut) -> Confusion:
    rule = decision_rule(summary)
    if len(rule.heads) == 1:
        labels, actual = rule.labels[::-1], (held.labels != held.positives[0]) * 1
        heads = [0]
    else:
        heads = largest_classes(held, MOST_CLASSES_CONFUSED)
        labels = [summary.classes[head] for head in heads] + ["all others"] * (len(heads) < len(summary.classes))
        places = np.full(len(summary.classes), len(heads))
        places[heads] = range(len(heads))
        actual = places[held.labels]
    predicted = np.full(len(actual), len(labels) - 1)
    for place, head in enumerate(heads):
        predicted[held.flagged[head]] = place
    counts = np.bincount(actual * len(labels) + predicted, minlength=len(labels) ** 2)
    return Confusion(labels, counts.reshape(len(labels), -1).tolist())


def box_plots(samples: list[dict[str, float]]) -> list[BoxPlots]:
    """Of metrics by fold or by class. Cost has units of its own, and so an axis of its own."""
    names = dict.fromkeys(name for sample in samples for name in sample)
    values = {name: [sample[name] for sample in samples if name in sample] for name in names}
    boxes = {name: Box.of(each) for name, each in values.items() if len(each) > 1}
    plots = []
    for is_cost in (False, True):
        if group := {name: box for name, box in boxes.items() if (name == "cost") == is_cost}:
            low, high = min(box.low for box in group.values()), max(box.high for box in group.values())
            margin = (high - low) / 10 + 0.01
            high = high + margin if is_cost else min(high + margin, 1)
            plots.append(BoxPlots(Axis.over("", max(low - margin, 0), high), group))
    return plots


def path_chart(summary: ModelSummary, explanations: list[Explanation]) -> Chart | None:
    """The best that tuning found with each number of columns, for each of these classes."""
    best = max if summary.judged_by().higher_is_better else min
    lines, marks = [], []
    for series, explanation in enumerate(explanations):
        trials, style = explanation.path, f"series-{series}"
        counts = sorted({trial.columns for trial in trials})
        values = [best(trial.value for trial in trials if trial.columns == count) for count in counts]
        lines.append(Line(counts, values, style, dotted=True))
        marks += [Mark(trial.columns, trial.value, style) for trial in trials if trial.chosen]
    if all(len(line.xs) < 2 for line in lines):
        return None
    values = [*(float(y) for line in lines for y in line.ys), *(mark.y for mark in marks)]
    margin = (max(values) - min(values)) / 10
    most = max(float(x) for line in lines for x in line.xs)
    y = Axis.over(measure_title(summary.measure), min(values) - margin, max(values) + margin)
    return Chart(Axis.over("Columns read", 0, most * 1.04, least_step=1), y, lines, marks)
