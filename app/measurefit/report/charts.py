"""The geometry of small charts. The templates draw them as inline SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from measurefit.arrays import Floats
from measurefit.report.wording import brief

LEFT, RIGHT, TOP, BOTTOM = 50, 308, 10, 172
"""The plot's edges in a picture of 320 × 212."""


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: dict[float, str]

    @classmethod
    def over(
        cls, title: str, low: float, high: float, label: Callable[[float], str] = brief, least_step: float = 0
    ) -> Self:
        """With a few ticks at round numbers."""
        if not high - low > 1e-9 * max(abs(low), abs(high), 1e-290):
            low, high = low - (abs(low) or 1) / 10, high + (abs(high) or 1) / 10
        rough = max(high / 5 - low / 5, least_step)
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= rough * 0.999)
        ticks = [step * place for place in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]
        labels = [label(tick) for tick in ticks]
        if len(set(labels)) < len(labels):
            # The range is narrow for its size, and only long numbers tell the ticks apart.
            return cls(title, low, high, {ticks[len(ticks) // 2]: f"{ticks[len(ticks) // 2]:.12g}"})
        return cls(title, low, high, dict(zip(ticks, labels, strict=True)))

    @classmethod
    def of_shares(cls, title: str, high: float = 1.0) -> Self:
        return cls.over(title, 0, high, lambda share: f"{100 * share:.3g}%")

    def place(self, value: float) -> float:
        """From 0 at the low end to 1 at the high end."""
        return min(max((value / 2 - self.low / 2) / (self.high / 2 - self.low / 2), 0.0), 1.0)

    def percent(self, value: float) -> str:
        return f"{100 * self.place(value):.2f}%"


class Line(NamedTuple):
    xs: Sequence[float] | Floats
    ys: Sequence[float] | Floats
    style: str = "series-0"
    dotted: bool = False
    """Whether each point is marked."""


class Mark(NamedTuple):
    x: float
    y: float
    style: str = "series-0"


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    lines: list[Line]
    marks: list[Mark] = field(default_factory=list)

    def across(self, x: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * self.x.place(x), 1)

    def down(self, y: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * self.y.place(y), 1)

    def points(self, line: Line) -> list[tuple[float, float]]:
        return [(self.across(float(x)), self.down(float(y))) for x, y in zip(line.xs, line.ys, strict=True)]


class Box(NamedTuple):
    """The whiskers reach the extremes."""

    low: float
    first: float
    median: float
    third: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> Self:
        return cls(*np.quantile(values, [0, 0.25, 0.5, 0.75, 1]).tolist())
