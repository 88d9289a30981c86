"""A metric with its interval, as users see it."""

import math

from measurefit.problems import Record


class Estimate(Record):
    """A held-out metric with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{spelled(self.value)} ({spelled(self.low)} to {spelled(self.high)})"


def spelled(value: float, sign: str = "") -> str:
    """Three decimals, or more where those would hide how far the metric is from 0 or from 1."""
    distance = min(abs(value), abs(1 - value))
    decimals = min(1 - math.floor(math.log10(distance)), 7) if 1e-9 < distance < 0.005 else 3
    return f"{value:{sign},.{decimals if abs(value) < 100 else 0}f}"
