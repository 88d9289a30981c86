"""A model's scores on rows that had no part in making it. The model keeps them, for its report and operating points."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from measurefit.arrays import Flags, Floats, Integers
from measurefit.learn.measures import Accuracy, Measure
from measurefit.modeling.summary import Estimate
from measurefit.modeling.validation.metrics import Figure, Verdicts, variance


class Assessment(NamedTuple):
    overall: dict[str, Figure]
    by_head: list[dict[str, Estimate]]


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
    """In time order, the served model's own log-odds for the rows of the last fold, sorted. It has trained on them,
    and so may score on another scale than the model that they tested."""
    periods: Integers | None = None
    """In time order, which of a few equal stretches of time each row is from."""

    def __post_init__(self) -> None:
        shape = (len(self.positives), len(self.labels))
        if self.logits.shape != shape or self.flagged.shape != shape or self.fold_edges[-1] != len(self.labels):
            raise ValueError("the held-out arrays differ in shape")

    def heads(self) -> Iterator[Verdicts]:
        for positive, logits, flagged in zip(self.positives, self.logits, self.flagged, strict=True):
            yield Verdicts(self.labels == positive, logits, flagged, self.fold_edges)

    def assess(self, measures: Sequence[Measure]) -> Assessment:
        """With several heads the overall figures are means over the classes that occur, except accuracy."""
        present = [bool((self.labels == positive).any()) or len(self.positives) == 1 for positive in self.positives]
        overall: dict[str, Figure] = {}
        by_head, seen = [], 0
        for verdicts, counts in zip(self.heads(), present, strict=True):
            figures = widened(verdicts.figures(measures, self.periods), self.freedom, self.units) if counts else {}
            by_head.append({name: figure.estimate(self.units) for name, figure in figures.items()})
            seen += counts
            for name, figure in figures.items():
                overall[name] = figure if seen == 1 else overall[name].blended(figure, 1 / seen)
        if len(self.positives) > 1 and Accuracy() in measures:
            right = np.logical_or.reduce([head.positive & head.flagged for head in self.heads()])
            everyone = Verdicts(np.ones(len(right), bool), self.logits[0], right, self.fold_edges)
            overall |= everyone.figures([Accuracy()], self.periods)
        return Assessment(overall, by_head)


def widened(figures: dict[str, Figure], freedom: int, units: Integers | None) -> dict[str, Figure]:
    """Folds train on each other, so a chance pattern that two of them share is counted in both. That adds to the
    variance in step with the share of the model that is noise, and doubles it where the labels are random. The share
    is put at freedom / (freedom + z²), where z is AUROC's distance from chance in standard errors."""
    if not freedom:
        return figures
    auroc = figures["auroc"]
    noise = freedom / (freedom + max(auroc.value - 0.5, 0) ** 2 / max(variance(auroc.influences, units), 1e-18))
    return {
        name: replace(figure, influences=figure.influences * (1 + noise) ** 0.5) for name, figure in figures.items()
    }


def figures_by_part(figures: dict[str, Figure]) -> dict[str, Any]:
    """The fields of a `ValidationSummary` that come from the metrics."""

    def listed(by_figure: list[Floats]) -> list[dict[str, float]]:
        """A fold that lacks a class, or a period with too few rows of one, has no figure for it."""
        return [
            {name: float(value) for name, value in zip(figures, values, strict=True) if np.isfinite(value)}
            for values in zip(*by_figure, strict=True)
        ]

    return {
        "rows": max((len(figure.influences) for figure in figures.values()), default=0),
        "folds": listed([figure.by_fold for figure in figures.values()]),
        "periods": listed([figure.by_period for figure in figures.values()]),
    }
