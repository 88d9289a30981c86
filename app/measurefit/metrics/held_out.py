"""A model's scores on rows that had no part in making it. The model keeps them, for its report and operating points."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from measurefit.arrays import Flags, Floats, Integers
from measurefit.learn.measures.base import HeldOutPredictions, Measure
from measurefit.learn.measures.counts import Accuracy
from measurefit.learn.threshold import threshold_for_share
from measurefit.metrics.estimate import Estimate
from measurefit.metrics.metric import Metric, metrics_of, variance

UNLIKE_RATES = 0.1
REFIT_WIDENING = 0.3
"""The least share that is added to a variance where the served model is not the tested one, but one more like it."""
HEADROOM_SHARE = 0.6
"""How much of the way to the extrapolated AUROC an interval is stretched. The folds that give it also chose the
model, so it is too high."""


class Assessment(NamedTuple):
    overall: dict[str, Metric]
    by_head: list[dict[str, Estimate]]


@dataclass(frozen=True)
class LabelledScores:
    """Some rows' log-odds of one class, and whether each row is of that class."""

    logits: Floats
    positive: Flags


@dataclass(frozen=True)
class HeldOut:
    """Rows are ordered by fold. It holds no feature of any row."""

    labels: Integers
    """Each row's class."""
    fold_edges: Integers
    """Fold k holds the rows from `fold_edges[k]` up to `fold_edges[k + 1]`."""
    logits: Floats
    """heads × rows: the log-odds of the calibrated probability. A head is one class against the rest."""
    flagged: Flags
    """heads × rows: whether the row was given the head's class."""
    positives: Integers
    """Each head's class."""
    units: Integers | None = None
    """The rows' groups, where rows are not independent."""
    freedom: int = 0
    """About how many weights a model could fit, where each fold's rows also trained the other folds' models."""
    served: Floats | None = None
    """The log-odds that the served model is expected to give new rows, sorted. It has trained on these rows, and so
    scores on another scale than the models that they tested. None where they tested the served model itself."""
    periods: Integers | None = None
    """In time order, which of a few equal stretches of time each row is from."""
    earlier: LabelledScores | None = None
    """In time order, the rows just before these, on which the first fold's threshold was chosen."""
    extrapolated: Floats | None = None
    """For each head, the AUROC that the served model may reach, having more rows than these folds' models had.
    None where the rows tested the served model itself."""
    flagged_as_served: Flags | None = None
    """The predictions at the served model's own alert rate or class offsets, where `flagged` has those that other rows
    chose. The intervals reach to the metrics at both."""
    unmeasurable: tuple[int, ...] = ()
    """The classes that have too few rows to train, tune and test on, and so score at chance whatever they are."""

    def __post_init__(self) -> None:
        shape = (len(self.positives), len(self.labels))
        if self.logits.shape != shape or self.flagged.shape != shape or self.fold_edges[-1] != len(self.labels):
            raise ValueError("the held-out arrays differ in shape")

    def heads(self) -> Iterator[HeldOutPredictions]:
        return map(self._predictions, range(len(self.positives)))

    def _predictions(self, head: int) -> HeldOutPredictions:
        positive = self.labels == self.positives[head]
        return HeldOutPredictions(positive, self.logits[head], self.flagged[head], self.fold_edges)

    def flagging(self, share: float) -> Self:
        """Of two classes: with this share of the rows flagged. Each fold's model has its own scale, so each fold
        flags that share, unless groups or time gave the folds unlike base rates. Then one cut serves all."""
        spans = [slice(*edges) for edges in pairwise(self.fold_edges) if edges[1] > edges[0]]
        positive, logits = self.labels == self.positives[0], self.logits[0].astype(float)
        found, due = np.array([(positive[span].sum(), positive.mean() * len(positive[span])) for span in spans]).T
        if (np.abs(found - due) > 1 + UNLIKE_RATES * due).any():
            spans = [slice(None)]
        flagged = [logits[span] >= threshold_for_share(np.sort(logits[span]), share) for span in spans]
        return replace(self, flagged=np.concatenate(flagged)[None])

    def assess(self, measures: Sequence[Measure]) -> Assessment:
        """With several heads the overall metrics are means over the classes that can be measured, except accuracy."""
        overall: dict[str, Metric] = {}
        by_head, seen = [], 0
        for head, measurable in enumerate(self._measurable()):
            metrics = self._metrics(head, measures) if measurable else {}
            by_head.append({name: metric.estimate(self.units) for name, metric in metrics.items()})
            seen += measurable
            for name, metric in metrics.items():
                overall[name] = metric if seen == 1 else overall[name].blended(metric, 1 / seen)
        if len(self.positives) > 1 and Accuracy() in measures:
            overall["accuracy"] = replace(self._accuracy(), headroom=overall["accuracy"].headroom)
        return Assessment(overall, by_head)

    def _accuracy(self) -> Metric:
        """Among several classes."""
        members = self.labels == self.positives[:, None]
        right = (members & self.flagged).any(axis=0)
        everyone = HeldOutPredictions(np.ones(len(right), bool), self.logits[0], right, self.fold_edges)
        metric = metrics_of(everyone, [Accuracy()], self.units, self.periods)["accuracy"].widened(self._least_widening)
        if self.flagged_as_served is None:
            return metric
        return replace(metric, shift=float((members & self.flagged_as_served).any(axis=0).mean()) - metric.value)

    @property
    def _least_widening(self) -> float:
        return 0.0 if self.extrapolated is None else REFIT_WIDENING

    def _measurable(self) -> list[bool]:
        return [
            len(self.positives) == 1 or (label not in self.unmeasurable and label in self.labels)
            for label in self.positives
        ]

    def _metrics(self, head: int, measures: Sequence[Measure]) -> dict[str, Metric]:
        """One class's metrics, with all that their intervals need to hold for the served model."""
        predictions = self._predictions(head)
        metrics = metrics_of(predictions, measures, self.units, self.periods)
        widening = max(self._noise_share(metrics["auroc"]) if self.freedom else 0.0, self._least_widening)
        metrics = {name: metric.widened(widening) for name, metric in metrics.items()}
        if self.flagged_as_served is not None:
            served = metrics_of(replace(predictions, flagged=self.flagged_as_served[head]), measures, None, None)
            metrics = {name: replace(each, shift=served[name].value - each.value) for name, each in metrics.items()}
        if self.extrapolated is not None:
            # Each metric may rise by as many of its standard errors as AUROC may.
            rise = HEADROOM_SHARE * max(self.extrapolated[head] - metrics["auroc"].value, 0)
            errors = rise / max(variance(metrics["auroc"].influences, self.units), 1e-18) ** 0.5
            metrics = {name: replace(metric, headroom=errors) for name, metric in metrics.items()}
        return metrics

    def _noise_share(self, auroc: Metric) -> float:
        """Folds train on each other, so a chance pattern that two of them share is counted in both. That adds to the
        variance in step with the share of the model that is noise, and doubles it where the labels are random. The
        share is put at freedom / (freedom + z²), where z is AUROC's distance from chance in standard errors."""
        z_squared = max(auroc.value - 0.5, 0) ** 2 / max(variance(auroc.influences, self.units), 1e-18)
        return self.freedom / (self.freedom + z_squared)


def metrics_by_part(metrics: dict[str, Metric]) -> dict[str, Any]:
    """The fields of a `ValidationSummary` that come from the metrics."""

    def listed(by_metric: list[Floats]) -> list[dict[str, float]]:
        """A fold that lacks a class, or a period with too few rows of one, has no metric for it."""
        return [
            {name: float(value) for name, value in zip(metrics, values, strict=True) if np.isfinite(value)}
            for values in zip(*by_metric, strict=True)
        ]

    return {
        "rows": max((len(metric.influences) for metric in metrics.values()), default=0),
        "folds": listed([metric.by_fold for metric in metrics.values()]),
        "periods": listed([metric.by_period for metric in metrics.values()]),
    }
