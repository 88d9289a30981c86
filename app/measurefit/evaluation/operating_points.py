"""The same weights with another threshold, chosen and measured on the held-out rows that a model keeps."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from measurefit.arrays import Flags, Floats, Integers
from measurefit.learn.measures.counts import CountMeasure, Precision, Recall, ratio
from measurefit.learn.ranking import Counts, Ranking, sigmoid
from measurefit.learn.threshold import equivalent_threshold
from measurefit.metrics.estimate import Estimate
from measurefit.metrics.held_out import HeldOut, LabelledScores, metrics_by_part
from measurefit.metrics.metric import reported
from measurefit.model.baselines import Baseline, compare
from measurefit.model.summary import Goal, OperatingPoint
from measurefit.model.trained import Model
from measurefit.problems import InputError, Notice

LEAST_ALERTS = 10
"""A precision that rests on fewer alerts is luck."""
FAR_LOGIT = 30.0
"""Past this, probabilities are too near 0 or 1 for a threshold to tell them apart."""
LARGE_TIE = 0.1
MOVED_TOO = " That threshold was then moved to the same goal as this model's."
GOAL_MISSED = "goal_missed"


@dataclass(frozen=True)
class AlertRate(CountMeasure):
    name, title = "alert_rate", "Alert rate"

    def of(self, counts: Counts) -> Any:
        return ratio(counts.hits + counts.alarms, counts.positives + counts.negatives)


def at_operating_point(model: Model, goal: Goal) -> Model:
    summary, held = model.summary, model.held_out
    model.rule.with_threshold("An operating point needs")
    if held is not None and not model.columns:
        # The folds' models may have found something by chance, but this one gives every row the same score.
        logit = np.log(chance := model.predict_rows([{}]).probabilities[0, 0]) - np.log1p(-chance)
        held = replace(held, logits=np.full_like(held.logits, logit), served=None)
    threshold = _threshold(held, goal)
    [head] = model.heads
    cut = (_log_odds(threshold) - head.calibration.offset) / head.calibration.slope
    model = replace(model, heads=[replace(head, cut=cut)])
    changes = {"threshold": threshold, "operating_point": OperatingPoint(goal=goal, alert_rate=None)}
    if held is None:
        return replace(model, summary=summary.model_copy(update=changes))

    held, measure = _reflagged(held, goal), summary.judged_by()
    if held.periods is not None and held.served is not None:
        served = held.flagging(float(np.mean(held.served >= _log_odds(threshold))))
        held = replace(held, flagged_as_served=served.flagged)
    metrics = held.assess([*reported(measure), AlertRate()]).overall
    alert_rate = metrics.pop(AlertRate.name).estimate(held.units)
    estimates = {name: metric.estimate(held.units) for name, metric in metrics.items()}
    baselines = [_moved(baseline, goal) for baseline in model.baselines]
    changes |= {
        "operating_point": OperatingPoint(goal=goal, alert_rate=alert_rate),
        "metrics": estimates,
        "validation": summary.validation.model_copy(update=metrics_by_part(metrics)),
        "baselines": compare(metrics[measure.name], baselines, measure),
        "warnings": [*(notice for notice in summary.warnings if notice.code != GOAL_MISSED), *_missed(goal, estimates)],
    }
    return replace(model, summary=summary.model_copy(update=changes), held_out=held, baselines=baselines)


def _moved(baseline: Baseline, goal: Goal) -> Baseline:
    if baseline.name == "trivial":
        return baseline
    description = baseline.description.removesuffix(MOVED_TOO) + MOVED_TOO
    return replace(baseline, description=description, held_out=_reflagged(baseline.held_out, goal))


def _threshold(held: HeldOut | None, goal: Goal) -> float:
    if goal.threshold is not None:
        return goal.threshold
    if held is None:
        raise InputError(
            f"This model was trained without validation, so it has no held-out rows to choose {goal.name} on. "
            "Give a threshold, or train again with validation."
        )
    deciding = _deciding(held)
    if held.served is not None and goal.alert_rate is not None:
        # An alert rate needs no label, so it is read from the served model's own scores.
        cut, nearest = _choose([LabelledScores(held.served, np.zeros(len(held.served), bool))], goal)
    else:
        cut, nearest = _choose(deciding, goal)
    if nearest is not None:
        # Rounded so that it can be asked for as it is.
        rounded = (math.ceil if goal.alert_rate else math.floor)(nearest * 10_000) / 10_000
        cause = "many rows share the highest score" if goal.alert_rate else "no threshold does that well"
        raise InputError(
            f"{goal.name} {goal.value:g} cannot be reached: on the held-out rows, {cause}. The nearest is {rounded:g}."
        )
    if held.served is not None and goal.alert_rate is None:
        cut = equivalent_threshold(cut, _logits(deciding), held.served)
    return float(sigmoid(np.array(np.clip(cut, -FAR_LOGIT - 1, FAR_LOGIT + 1))))


def _folds(held: HeldOut, rows: Flags) -> list[LabelledScores]:
    """These rows, fold by fold."""
    logits, positive = held.logits[0], held.labels == held.positives[0]
    return [LabelledScores(logits[a:b][rows[a:b]], positive[a:b][rows[a:b]]) for a, b in pairwise(held.fold_edges)]


def _deciding(held: HeldOut) -> list[LabelledScores]:
    """The folds that choose the served threshold. In time order that is the latest alone."""
    folds = _folds(held, np.ones(len(held.labels), bool))
    return folds if held.periods is None else folds[-1:]


def _logits(folds: list[LabelledScores]) -> Floats:
    return np.concatenate([fold.logits for fold in folds]).astype(float).clip(-FAR_LOGIT, FAR_LOGIT)


def _choose(folds: list[LabelledScores], goal: Goal) -> tuple[float, float | None]:
    """The best cut for the goal on these rows. Where none reaches it: the nearest cut, and what that reaches."""
    logits = _logits(folds)
    scores = np.unique(logits)
    if not len(scores):
        return math.inf, None
    cuts = np.concatenate([[min(scores[0] - 1, -FAR_LOGIT - 1)], (scores[1:] + scores[:-1]) / 2])
    for low, high in _tied_spans([_logits([fold]) for fold in folds]):
        cuts = cuts[(cuts <= low) | (cuts > high)]
    counts = Ranking.of(logits, np.concatenate([fold.positive for fold in folds])).counts(cuts)
    if goal.alert_rate is not None:
        values = AlertRate().of(counts)
        meets, nearest = np.flatnonzero(values <= goal.value), len(cuts) - 1
    elif goal.min_recall is not None:
        values = Recall().of(counts)
        meets, nearest = np.flatnonzero(values >= goal.value)[::-1], 0
    else:
        values = Precision().of(counts) * (counts.hits + counts.alarms >= min(LEAST_ALERTS, counts.positives))
        meets, nearest = np.flatnonzero(values >= goal.value), int(values.argmax())
    if not len(meets):
        return float(cuts[nearest]), float(values[nearest])
    # Of the cuts that catch as many, the highest raises the fewest false alarms.
    best = meets[counts.hits[meets] == counts.hits[meets[0]]].max() if goal.min_precision else meets[0]
    return float(cuts[best]), None


def _tied_spans(folds: list[Floats]) -> list[tuple[float, float]]:
    """Where many rows look alike, each fold's model gives them a slightly different score. A cut among those scores
    would seem to flag some of the rows, but the final model flags all of them or none."""
    ordered = [np.sort(fold) for fold in folds if len(fold)]
    spans = []
    for fold in ordered:
        _, starts, lengths = np.unique(fold, return_index=True, return_counts=True)
        for middle in ((starts + lengths / 2) / len(fold))[lengths >= max(LARGE_TIE * len(fold), 4)]:
            scores = [float(other[int(middle * len(other))]) for other in ordered]
            spans.append((min(scores), max(scores)))
    return spans


def _reflagged(held: HeldOut, goal: Goal) -> HeldOut:
    """Each row's label comes from a cut that was chosen without it: by the other folds, or by earlier rows."""
    logits = held.logits.astype(float).clip(-FAR_LOGIT, FAR_LOGIT)
    if goal.threshold is not None:
        cut = _log_odds(goal.threshold)
        if held.served is not None:
            cut = equivalent_threshold(cut, held.served, _logits(_deciding(held)))
        return replace(held, flagged=logits >= cut)
    if held.periods is None:
        sides = _sides(held)
        choosers = [_folds(held, sides != side) for side in range(sides.max() + 1)]
    else:
        sides = held.periods
        choosers = [_before(held, sides, period) for period in range(sides.max() + 1)]
    cuts = np.array([_choose(folds, goal)[0] for folds in choosers])
    return replace(held, flagged=logits >= cuts[sides])


def _before(held: HeldOut, periods: Integers, period: int) -> list[LabelledScores]:
    """The rows that were known when a period began. A 0.1.0 model kept none from before its first period, which then
    has to choose for itself."""
    if held.earlier is None:
        return _folds(held, periods < max(period, 1))
    return [held.earlier, *_folds(held, periods < period)]


def _sides(held: HeldOut) -> Integers:
    """Each row's fold. One fold is cut in halves, which share out each class and keep each group whole."""
    if len(sizes := np.diff(held.fold_edges)) > 1:
        return np.repeat(np.arange(len(sizes)), sizes)
    # A single group has to be cut, or no row would be left to choose on.
    groups = np.arange(sizes[0]) if held.units is None or np.ptp(held.units) == 0 else held.units
    units = np.unique(groups, return_inverse=True)[1]
    positives = np.bincount(units, held.labels == held.positives[0])
    order = np.lexsort([np.random.default_rng(0).random(len(positives)), positives])
    return np.asarray(order.argsort() % 2)[units]


def _log_odds(chance: float) -> float:
    return math.log(chance) - math.log1p(-chance)


def _missed(goal: Goal, metrics: dict[str, Estimate]) -> list[Notice]:
    found = metrics.get(name := goal.name.removeprefix("min_"))
    if found is None or found.value >= goal.value:
        return []
    message = (
        f"The threshold reaches a {name} of {goal.value:g} on the rows that chose it. On rows that did not, {name} is "
        f"{found}. Ask for more to leave a margin."
    )
    return [Notice(code=GOAL_MISSED, message=message)]
