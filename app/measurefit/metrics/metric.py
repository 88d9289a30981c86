"""Metrics of held-out rows, with 95% intervals.

Each metric comes with every row's influence on it (its first-order share of the error). Influences add, so one
formula gives the interval of a metric, of a mean over classes, of a paired difference, and of grouped rows.
In time order, what the metric does from one period to the next is added to that.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.measures.base import HeldOutPredictions, Measure
from measurefit.learn.measures.counts import F1, Accuracy, Precision, Recall
from measurefit.learn.measures.ranks import Auroc, Prbep
from measurefit.metrics.estimate import Estimate

Z = 1.959964
PERIODS, LEAST_PERIOD_SUPPORT = 5, 10
CHANCE_SCATTER = 11.143 / (PERIODS - 1)
"""Where nothing changes, the periods scatter by less than this many times their due in 39 of 40 tables (χ²)."""
UNPROVEN_DRIFT = 0.45
"""The share of a smaller scatter that is taken for drift. So few periods cannot rule out that much."""
FEW_PERIODS = (2.776 / Z) ** 2 * (PERIODS + 1) / (PERIODS - 1)
"""From the mean squared departure of so few periods to Student's prediction interval for one more."""
ALWAYS = (F1(), Auroc(), Prbep(), Accuracy(), Precision(), Recall())


@dataclass(frozen=True)
class Metric:
    value: float
    by_fold: Floats
    """NaN for a fold that lacks a class."""
    influences: Floats
    support: float
    """How many rows bear on it. That sets the interval where no row differs from another, as at a perfect score."""
    top: float = 1.0
    by_period: Floats = field(default_factory=lambda: np.empty(0))
    """In time order, the metric of each period by itself. NaN where too few rows bear on it."""
    headroom: float = 0.0
    """By how many standard errors the served model may do better, having trained on more rows."""
    higher_is_better: bool = True
    shift: float = 0.0
    """How far the metric moves at the served model's own threshold."""
    unseen: float = 0.0
    """In a mean over classes, the variance of those in which no row differs from another, so no influence shows it."""

    def blended(self, other: Self, share: float) -> Self:
        """A weighted mean, in which `other` has this share. A running mean needs no array for each class."""

        def mean(own: Floats, others: Floats) -> Floats:
            both = (1 - share) * own + share * others
            return np.where(np.isnan(both), np.fmax(own, others), both)

        return type(self)(
            (1 - share) * self.value + share * other.value,
            mean(self.by_fold, other.by_fold),
            (1 - share) * self.influences + share * other.influences,
            1 / ((1 - share) ** 2 / self.support + share**2 / other.support),
            self.top,
            mean(self.by_period, other.by_period),
            (1 - share) * self.headroom + share * other.headroom,
            self.higher_is_better,
            (1 - share) * self.shift + share * other.shift,
            (1 - share) ** 2 * self._unseen_variance() + share**2 * other._unseen_variance(),
        )

    def _unseen_variance(self) -> float:
        if self.unseen or np.abs(self.influences).max(initial=0) > 1e-9:
            return self.unseen
        share = min(max(self.value / self.top, 0.0), 1.0)
        low, high = wilson(share, 0.0, self.support)
        return (self.top * (high - low) / (2 * Z)) ** 2

    def estimate(self, units: Integers | None) -> Estimate:
        share, spread = min(max(self.value / self.top, 0.0), 1.0), variance(self.influences, units)
        spread += self.unseen
        low, high = wilson(share, spread / self.top**2, self.support)
        if drift := drift_variance(spread, self.by_period - self.value) / self.top**2:
            # Wilson's form alone would stretch a metric near 1 over most of the scale, and a sum alone would leave it.
            lowest, highest = wilson(share, spread / self.top**2 + drift, self.support)
            low = max(lowest, share - math.hypot(share - low, Z * drift**0.5))
            high = min(highest, share + math.hypot(high - share, Z * drift**0.5))
        room = self.headroom * spread**0.5 * (1 if self.higher_is_better else -1)
        low = max(low + (min(room, 0) + min(self.shift, 0)) / self.top, 0.0)
        high = min(high + (max(room, 0) + max(self.shift, 0)) / self.top, 1.0)
        return Estimate(value=share * self.top, low=low * self.top, high=high * self.top)

    def widened(self, share: float) -> Self:
        """With this share added to its variance."""
        return replace(self, influences=self.influences * (1 + share) ** 0.5) if share else self

    def as_measured(self) -> Self:
        """As a metric of the held-out rows, which says nothing of later ones."""
        return replace(self, by_period=np.empty(0))

    def less(self, other: Self, units: Integers | None) -> Estimate:
        """The paired difference from another model's metric on the same rows."""
        change, sampling = self.value - other.value, variance(self.influences - other.influences, units)
        reach = Z * np.sqrt(sampling + drift_variance(sampling, self.by_period - other.by_period - change))
        return Estimate(value=change, low=change - reach, high=change + reach)


def variance(influences: Floats, units: Integers | None) -> float:
    totals = influences if units is None else np.bincount(units, influences)
    count = max(int(np.count_nonzero(totals)), 2)
    return float(totals @ totals) * count / (count - 1)


def wilson(share: float, spread: float, support: float) -> tuple[float, float]:
    """Wilson's interval, for the number of coin tosses that would have this variance."""
    tosses = share * (1 - share) / spread if spread > 1e-18 and 1e-12 < share < 1 - 1e-12 else support
    centre = (share + Z**2 / (2 * tosses)) / (1 + Z**2 / tosses)
    reach = Z * np.sqrt(share * (1 - share) / tosses + Z**2 / (4 * tosses**2)) / (1 + Z**2 / tosses)
    return min(max(centre - reach, 0.0), share), max(min(centre + reach, 1.0), share)


def drift_variance(sampling: float, departures: Floats) -> float:
    """The next period may depart from the whole as the held-out ones did, however many rows each of them had.
    A period has a fifth of the rows, so chance alone gives it a mean squared departure of 4 times `sampling`."""
    known = departures[np.isfinite(departures)]
    by_chance = (PERIODS - 1) * sampling
    scatter = float(np.mean(known**2)) if len(known) > 1 else by_chance * bool(len(departures))
    return max(FEW_PERIODS * (scatter - CHANCE_SCATTER * by_chance), UNPROVEN_DRIFT * scatter)


def metrics_of(
    predictions: HeldOutPredictions, measures: Sequence[Measure], units: Integers | None, periods: Integers | None
) -> dict[str, Metric]:
    """`units` are the rows' groups, and `periods` the stretches of time that they are from."""
    metrics = {measure.name: _metric(measure, predictions, units) for measure in measures}
    if periods is None:
        return metrics
    by_period = {measure.name: np.full(PERIODS, np.nan) for measure in measures}
    for period in np.unique(periods):
        alone = predictions.take(np.flatnonzero(periods == period))
        for measure in measures:
            if (metric := _metric(measure, alone, None)).support >= LEAST_PERIOD_SUPPORT:
                by_period[measure.name][period] = metric.value
    return {name: replace(metric, by_period=by_period[name]) for name, metric in metrics.items()}


def _metric(measure: Measure, predictions: HeldOutPredictions, units: Integers | None) -> Metric:
    value, by_fold, influences, supporting = measure.measure(predictions)
    independent = (int(np.count_nonzero(rows if units is None else np.bincount(units[rows]))) for rows in supporting)
    support = max(min(independent), 1)
    return Metric(value, by_fold, influences, support, measure.worst(), higher_is_better=measure.higher_is_better)


def reported(measure: Measure) -> list[Measure]:
    return list(ALWAYS) if measure in ALWAYS else [*ALWAYS, measure]
