"""How far what a model reads of new rows has moved from the training rows."""

import math
from functools import cached_property
from typing import Literal

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.model.monitoring.profiles import MISSING, OTHER, Profile
from measurefit.model.monitoring.tally import CYCLE_DAYS, RowCounter, Tally
from measurefit.problems import Record
from measurefit.tables.cells.dates import spell_date

NOTABLE_PSI = 0.1
FALSE_ALARM_CHANCE = 0.01
"""For the whole table, however many columns it has."""
FEWEST_CYCLES = 2.5
"""Rows that span fewer days, weeks or years hold some hours, weekdays or months far more often than others."""


class Change(Record):
    cells: str
    """Which cells, such as `basic`, `over 40` or `missing`."""
    before: float
    """Their share of the training rows."""
    after: float


class Drift(Record):
    column: str
    feature: str
    """What was compared: the column, or what the model reads of a date, such as `days since last_login`."""
    compared: Literal["values", "lengths"]
    """Texts and vectors are compared by their lengths only."""
    psi: float
    """The population stability index. Under 0.1 is commonly read as no change, and over 0.25 as a large one."""
    drifted: bool
    """Whether `psi` is at least 0.1, and more than chance explains for tables of these sizes."""
    largest_change: Change


class DriftTest:
    """Compares a tally's bins with those of the training rows."""

    def __init__(self, counter: RowCounter, tally: Tally) -> None:
        assert tally.bins is not None
        self._counter, self._profiles = counter, counter.profiles
        self._counts = np.array([counter.training_bins, tally.bins], float)
        dates = [(place, each) for place, each in enumerate(self._profiles) if each.column.type == "datetime"]
        read = {profile.column.name for _, profile in dates if profile.quantity}
        superseded = {place for place, profile in dates if not profile.quantity and profile.column.name in read}
        self._places = [place for place in range(len(self._profiles)) if place not in superseded]
        for place, profile in dates:
            if not _is_comparable(profile, tally):
                self._counts[:, place] = _known_or_missing(self._counts[:, place])

    def by_column(self) -> list[Drift]:
        """Largest first."""
        return self._largest_of_each_column(self._places)

    def beyond_chance(self, chance: float) -> list[Drift]:
        """As `by_column`, of the columns that have drifted by a test with this chance of a false alarm."""
        return self._largest_of_each_column([place for place in self._places if self._has_drifted(place, chance)])

    @cached_property
    def _psi(self) -> list[float]:
        is_used = self._counts.any(axis=0)
        # Half a row in each bin keeps the index finite where one table has none.
        smoothed = self._counts + 0.5
        old, new = smoothed / np.maximum((smoothed * is_used).sum(axis=2, keepdims=True), 1)
        psi: list[float] = ((new - old) * np.log(new / old) * is_used).sum(axis=1).tolist()
        return psi

    def _has_drifted(self, place: int, chance: float) -> bool:
        if self._psi[place] < NOTABLE_PSI:
            return False
        counts = self._counts[:, place]
        if self._is_unread_date(self._profiles[place]):
            counts = _known_or_missing(counts)
        return chance_of_difference(counts) < chance / len(self._places)

    def _is_unread_date(self, profile: Profile) -> bool:
        """A model of release 0.1.0 has a profile of the date itself. A later date matters if it reads the year."""
        if profile.quantity is None or profile.quantity.kind != "value":
            return False
        quantities = self._counter.encoder.numbers.quantities
        return all((each.column, each.kind) != (profile.column.name, "year") for each in quantities)

    def _largest_of_each_column(self, places: list[int]) -> list[Drift]:
        largest: dict[str, Drift] = {}
        for drift in sorted(map(self._drift, places), key=lambda drift: (not drift.drifted, -drift.psi)):
            largest.setdefault(drift.column, drift)
        return list(largest.values())

    def _drift(self, place: int) -> Drift:
        profile, counts = self._profiles[place], self._counts[:, place]
        bins = np.flatnonzero(counts.any(axis=0))
        old, new = counts[:, bins] / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        most, as_of = int(np.argmax(new - old)), self._counter.encoder.numbers.as_of
        return Drift(
            column=profile.column.name,
            feature=profile.quantity.name(as_of.column) if profile.quantity else profile.column.name,
            compared="lengths" if profile.column.type in ("text", "vector") else "values",
            psi=self._psi[place],
            drifted=self._has_drifted(place, FALSE_ALARM_CHANCE),
            largest_change=Change(cells=_bin_name(profile, int(bins[most])), before=old[most], after=new[most]),
        )


def chance_of_difference(counts: Floats) -> float:
    """The p-value of two rows of counts coming from one distribution.

    The likelihood ratio, unlike Pearson's statistic, makes little of one row in a rare bin.
    """
    counts = counts[:, counts.any(axis=0)]
    if counts.shape[1] < 2 or not counts.any(axis=1).all():
        return 1.0
    expected = counts.sum(axis=1, keepdims=True) * counts.sum(axis=0) / counts.sum()
    return chi_square_tail(counts.shape[1] - 1, 2 * float((counts * np.log(np.maximum(counts, 1) / expected)).sum()))


def chi_square_tail(freedom: int, statistic: float) -> float:
    """P(χ² > statistic), by the finite series for whole degrees of freedom. Scoring must not wait for SciPy."""
    if (half := statistic / 2) <= 0:
        return 1.0
    powers = (step + freedom % 2 / 2 for step in range(freedom // 2))
    terms = (math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers)
    return sum(terms) + freedom % 2 * math.erfc(math.sqrt(half))


def _is_comparable(profile: Profile, tally: Tally) -> bool:
    """Of a date column. Where it is not, only its missing values can drift."""
    if profile.quantity is None or profile.quantity.kind not in CYCLE_DAYS:
        return profile.quantity is not None
    if not (rows_by_day := tally.days.get(profile.column.name)):
        return False
    # The central 80% of the rows, so that a few stray dates do not stretch the span.
    first, last = np.quantile([*rows_by_day], [0.1, 0.9], weights=[*rows_by_day.values()], method="inverted_cdf")
    return bool((last - first) / 0.8 >= FEWEST_CYCLES * CYCLE_DAYS[profile.quantity.kind])


def _known_or_missing(counts: Floats | Integers) -> Floats:
    joined = np.zeros(counts.shape)
    joined[:, OTHER], joined[:, MISSING] = counts[:, :MISSING].sum(axis=1), counts[:, MISSING]
    return joined


def _bin_name(profile: Profile, place: int) -> str:
    if place == MISSING:
        return "missing"
    if place == OTHER:
        return "any other value" if profile.column.type == "category" else "not missing"
    if profile.column.type == "category":
        return profile.levels[place]
    edges: Floats = np.append(profile.quantiles[0], profile.edges[1:])
    are_dates = profile.quantity is not None and profile.quantity.kind == "value"
    names = [spell_date(edge) if are_dates else f"{edge:.6g}" for edge in edges.tolist()]
    if place in (0, len(names)):
        return f"over {names[-1]}" if place else f"under {names[0]}"
    if names[place - 1] == names[place]:
        return names[place]
    return f"{'over ' * (place > 1)}{names[place - 1]}, up to {names[place]}"
