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

from measurefit.arrays import Flags, Floats, Integers
from measurefit.learn.measures import F1, Accuracy, Auroc, Counts, Measure, Prbep, Precision, Recall
from measurefit.learn.ranking import Ranking, share_below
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
    """In time order, the figure of each period by itself. NaN where too few rows bear on it."""
    headroom: float = 0.0
    """By how many standard errors the served model may do better, having trained on more rows."""
    higher_is_better: bool = True
    shift: float = 0.0
    """How far the figure moves at the served model's own threshold."""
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
            # Wilson's form alone would stretch a figure near 1 over most of the scale, and a sum alone would leave it.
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
        """As a figure of the held-out rows, which says nothing of later ones."""
        return replace(self, by_period=np.empty(0))

    def less(self, other: Self, units: Integers | None) -> Estimate:
        """The paired difference from another model's figure on the same rows."""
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


@dataclass(frozen=True)
class HeldOutPredictions:
    """One class against the rest, on held-out rows that are ordered by fold."""

    positive: Flags
    scores: Floats
    flagged: Flags
    fold_edges: Integers
    units: Integers | None = None

    def figures(self, measures: Sequence[Measure], periods: Integers | None = None) -> dict[str, Metric]:
        if periods is None:
            return self._figures(measures)
        by_period = {measure.name: np.full(PERIODS, np.nan) for measure in measures}
        for period in range(PERIODS):
            rows = np.flatnonzero(periods == period)
            alone = HeldOutPredictions(
                self.positive[rows], self.scores[rows], self.flagged[rows], rows.searchsorted(self.fold_edges)
            )
            for name, figure in alone._figures(measures).items() if len(rows) else ():
                by_period[name][period] = figure.value if figure.support >= LEAST_PERIOD_SUPPORT else np.nan
        return {name: replace(figure, by_period=by_period[name]) for name, figure in self._figures(measures).items()}

    def _figures(self, measures: Sequence[Measure]) -> dict[str, Metric]:
        """Each fold has its own model, so rows are ranked within their fold only; counts are pooled."""
        folds = [slice(start, end) for start, end in zip(self.fold_edges[:-1], self.fold_edges[1:], strict=True)]
        rankings = [
            Ranking.of(self.scores[fold], self.positive[fold])
            if 0 < np.count_nonzero(self.positive[fold]) < fold.stop - fold.start
            else None
            for fold in folds
        ]
        return {
            measure.name: self._ranked(folds, rankings)
            if isinstance(measure, Auroc)
            else self._counted(measure, folds, self._at_quota(measure, folds, rankings))
            for measure in measures
        }

    def _support(self, *kinds: Flags) -> float:
        """The fewest independent rows among these kinds of row."""
        units = self.units
        counts = (int(np.count_nonzero(rows if units is None else np.bincount(units[rows]))) for rows in kinds)
        return float(max(min(counts), 1))

    def _at_quota(self, measure: Measure, folds: list[slice], rankings: list[Ranking | None]) -> Floats:
        """How far each row is flagged. Rows that tie at the end of a fixed-length list share the last places."""
        flagged = self.flagged.astype(float)
        for fold, ranking in zip(folds, rankings, strict=True):
            size, positives = fold.stop - fold.start, int(np.count_nonzero(self.positive[fold]))
            if size == 0 or (quota := measure.quota(positives, size - positives)) is None:
                continue
            if ranking is None:
                flagged[fold] = quota / size
            else:
                cut, tied = ranking.top(quota)
                flagged[fold] = (self.scores[fold] > cut) + tied * (self.scores[fold] == cut)
        return flagged

    def _counted(self, measure: Measure, folds: list[slice], flagged: Floats) -> Metric:
        hit = flagged * self.positive
        sums = np.array([[hit[f].sum(), flagged[f].sum(), self.positive[f].sum(), f.stop - f.start] for f in folds])
        table = np.column_stack([sums[:, 0], sums[:, 1] - sums[:, 0], sums[:, 2], sums[:, 3] - sums[:, 2]])
        total, nudge = table.sum(axis=0), 1e-4 * np.eye(4)
        slopes = (measure.of(Counts(*(total + nudge).T)) - measure.of(Counts(*(total - nudge).T))) / 2e-4
        influences = np.where(self.positive, slopes[2] + slopes[0] * flagged, slopes[3] + slopes[1] * flagged)
        by_fold = np.where(table[:, 2] > 0, measure.of(Counts(*table.T)), np.nan)
        kinds = {"accuracy": [np.ones(len(flagged), bool)], "precision": [flagged > 0]}
        support = self._support(*kinds.get(measure.name, [self.positive, ~self.positive]))
        value = float(measure.of(Counts(*total)))
        return Metric(value, by_fold, influences, support, measure.worst(), higher_is_better=measure.higher_is_better)

    def _ranked(self, folds: list[slice], rankings: list[Ranking | None]) -> Metric:
        """AUROC, with DeLong's influences."""
        by_fold, influences = np.full(len(folds), np.nan), np.zeros(len(self.scores))
        sizes = np.array([0 if r is None else min(len(r.positives), len(r.negatives)) for r in rankings])
        for index, (fold, ranking) in enumerate(zip(folds, rankings, strict=True)):
            if ranking is not None:
                order = np.argsort(self.scores[fold])
                positive, weight = self.positive[fold][order], sizes[index] / sizes.sum()
                up = share_below(ranking.negatives, ranking.positives)
                down = 1 - share_below(ranking.positives, ranking.negatives)
                by_fold[index] = up.mean()
                influences[fold][order[positive]] = weight * (up - by_fold[index]) / len(up)
                influences[fold][order[~positive]] = weight * (down - by_fold[index]) / len(down)
        value = float(np.nansum(by_fold * sizes) / sizes.sum()) if sizes.any() else 0.5
        support = min(max(float(sizes.sum()), 1.0), self._support(self.positive, ~self.positive))
        return Metric(value, by_fold, influences, support)


def reported(measure: Measure) -> list[Measure]:
    return list(ALWAYS) if measure in ALWAYS else [*ALWAYS, measure]
