"""One encoded feature, in the terms of its column."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Feature:
    """Its value is (raw − origin) / span."""

    column: str
    name: str
    """Such as `tenure`, `plan = basic` or `note has "refund"`."""
    origin: float = 0.0
    span: float = 1.0
    fill: float | None = None

    def raw(self, value: float) -> float:
        """The shortest decimal that a shard, which holds float32, could not tell from this value."""
        exact, slack = float(value * self.span + self.origin), abs(value) * self.span * 2.0**-23
        if not math.isfinite(exact):
            return exact
        roundings = (float(f"{exact:.{digits}g}") if digits else 0.0 for digits in range(16))
        return next((short for short in roundings if abs(short - exact) <= slack), exact)
