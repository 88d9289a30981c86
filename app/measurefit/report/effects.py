"""What each column does to the odds of a reference row, as that column alone is varied."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from measurefit.arrays import Floats
from measurefit.encoding.calendar import calendar_part
from measurefit.learn.shards import Features
from measurefit.model.monitoring.profiles import MISSING, SHARES, Profile
from measurefit.model.trained import Model
from measurefit.report.charts import Axis, Chart, Line
from measurefit.report.wording import odds_change
from measurefit.tables.batch import Cells, Words
from measurefit.tables.labelled_rows import take_rows

MOST_SHOWN, MOST_EXAMINED, MOST_LEVELS_SHOWN = 12, 60, 8
CELLS_EXAMINED = 2**21
CURVE_POINTS = 41
LEAST_EFFECT = 1e-9
FAR_LOG_ODDS = math.log(1e6)
CURVELESS = ("text", "vector")
CYCLES = {"month": range(1, 13), "weekday": range(1, 8), "hour": range(24)}


@dataclass(frozen=True)
class Effect:
    column: str
    title: str
    values: Floats | list[str]
    """Numbers along a curve, or a category's levels."""
    log_odds: Floats
    """classes × values, less the reference row's."""
    size: float
    """The standard deviation of the log-odds over the training values, for the class where that is largest."""


class Effects(NamedTuple):
    shown: list[Effect]
    """Largest first."""
    odds: Axis
    """One scale for all, so that they can be compared by eye."""
    examined: int
    """How many columns were varied."""
    curveless: list[str]
    """The columns of text and of vectors."""

    def chart(self, effect: Effect) -> Chart:
        xs = np.asarray(effect.values, float)
        x = Axis.over("", xs[0], xs[-1], least_step=float((np.diff(xs) == 1).all()))
        # A curve stops where it leaves the scale: held at the edge, it would seem to level off.
        within = np.abs(effect.log_odds) <= FAR_LOG_ODDS
        lines = [
            Line(xs[kept], ys[kept], f"series-{series}", dotted=len(xs) < 13)
            for series, (ys, kept) in enumerate(zip(effect.log_odds, within, strict=True))
        ]
        return Chart(x, self.odds, [Line(xs[[0, -1]], [0, 0], "guide"), *lines])


def effects_of(model: Model, heads: list[int]) -> Effects:
    profiles, counts = model.profiles.of(model.columns), model.profiles.counts
    varied = [each for each in zip(profiles, counts, strict=True) if each[0].column.type not in CURVELESS]
    curveless = [column.name for column in model.columns if column.type in CURVELESS]
    affordable = int(np.clip(CELLS_EXAMINED // (CURVE_POINTS * max(len(profiles), 1)), 6, MOST_EXAMINED))
    probe = _Probe(model, heads)
    if len(varied) > affordable:
        importance = probe.importance([profile for profile, _ in varied], affordable)
        varied = sorted(varied, key=lambda each: -importance[each[0].column.name])[:affordable]
    found = [effect for profile, rows in varied for effect in probe.effects(profile, rows.astype(float))]
    shown = sorted((each for each in found if each.size > LEAST_EFFECT), key=lambda each: -each.size)[:MOST_SHOWN]
    return Effects(shown, _odds_axis(shown), len(varied), curveless)


class _Probe:
    def __init__(self, model: Model, heads: list[int]) -> None:
        self._model, self._encoder, self._heads = model, model.encoder, heads
        row = model.reference_row
        self._reference_rows = take_rows(row, np.zeros(CURVE_POINTS, int))
        self._reference_logits = self._logits(self._encoder.encode(row))

    def importance(self, profiles: list[Profile], most: int) -> dict[str, float]:
        """Which columns of a wide model are worth a curve: the largest reasons of a low row and of a high one."""
        rows = take_rows(self._reference_rows, np.arange(2))
        for profile in profiles:
            cells: Cells = profile.quantiles[[1, -2]]
            if profile.column.type == "category":
                cells = Words(profile.levels, np.array([at if at < len(profile.levels) else -1 for at in (1, 2)]))
            rows.cells[profile.column.name] = cells
        importance: dict[str, float] = defaultdict(float)
        for head in self._heads:
            for reason in chain(*self._model.explainer.reasons(rows, np.full(2, head), most)):
                importance[reason["column"]] += abs(reason["contribution"]) * self._model.heads[head].calibration.slope
        return importance

    def effects(self, profile: Profile, counts: Floats) -> Iterator[Effect]:
        name = profile.column.name
        if profile.column.type == "category":
            levels = profile.levels[:MOST_LEVELS_SHOWN]
            codes, rows = np.append(np.arange(len(levels)), -1), np.append(counts[: len(levels)], counts[MISSING])
            if present := int(np.count_nonzero(rows)):
                log_odds = self._with(name, Words(levels, np.resize(codes, CURVE_POINTS)))[:, :present]
                yield Effect(name, name, [*levels, "(missing)"][:present], log_odds, _spread(log_odds, rows[:present]))
        elif profile.column.type == "number":
            low, high = profile.quantiles[[0, -1]].tolist()
            xs = np.linspace(low / 2, high / 2, CURVE_POINTS) * 2
            xs = np.unique(xs.round() if profile.column.whole else xs)
            if len(xs) > 1:
                log_odds = self._with(name, np.resize(xs, CURVE_POINTS))[:, : len(xs)]
                usual = np.array([np.interp(profile.quantiles, xs, ys) for ys in log_odds])
                yield Effect(name, name, xs, log_odds, _spread(usual, np.ones(len(SHARES))))
        else:
            yield from self._calendar_effects(profile)

    def _calendar_effects(self, profile: Profile) -> Iterator[Effect]:
        """The model reads a date by its age and its parts, so each is varied alone."""
        numbers, name = self._encoder.numbers, profile.column.name
        for index in (index for index, quantity in enumerate(numbers.quantities) if quantity.column == name):
            kind, title = numbers.quantities[index].kind, numbers.feature(index).name
            low, high = numbers.low[index], numbers.high[index]
            if kind in CYCLES:
                xs, title = np.array(CYCLES[kind], float), f"{name}: {kind}" + " (Monday is 1)" * (kind == "weekday")
            elif kind == "year":
                xs, title = np.unique(calendar_part(kind, profile.quantiles)), f"{name}: year"
            else:
                xs = np.linspace(low, high, CURVE_POINTS)
            features = self._encoder.encode(self._reference_rows)
            features.dense[index, : len(xs)] = (xs.clip(low, high) - numbers.origin[index]) / numbers.span[index]
            log_odds = (self._logits(features) - self._reference_logits)[:, : len(xs)]
            yield Effect(name, title, xs, log_odds, _spread(log_odds, np.ones(len(xs))))

    def _with(self, column: str, cells: Cells) -> Floats:
        batch = replace(self._reference_rows, cells={**self._reference_rows.cells, column: cells})
        return self._logits(self._encoder.encode(batch)) - self._reference_logits

    def _logits(self, features: Features) -> Floats:
        heads = [self._model.heads[head] for head in self._heads]
        return np.array([head.calibration.slope * head.scorer.scores(features) for head in heads])


def _spread(log_odds: Floats, weights: Floats) -> float:
    centred = log_odds - np.average(log_odds, axis=1, weights=weights)[:, None]
    return float(np.sqrt(np.average(centred**2, axis=1, weights=weights)).max())


def _odds_axis(effects: list[Effect]) -> Axis:
    low = max(min([-0.25, *(effect.log_odds.min() for effect in effects)]) * 1.08, -FAR_LOG_ODDS)
    high = min(max([0.25, *(effect.log_odds.max() for effect in effects)]) * 1.08, FAR_LOG_ODDS)
    factor = next(each for each in (1.25, 2, 4, 10, 100, 1000) if high - low < 5 * math.log(each))
    step = math.log(factor)
    powers = range(math.ceil(low / step), math.floor(high / step) + 1)
    return Axis("Odds", low, high, {power * step: odds_change(power * step) for power in powers})
