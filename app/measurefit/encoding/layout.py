"""What an algorithm may know of the encoded features."""

import math
from dataclasses import dataclass
from typing import Protocol

from measurefit.arrays import Integers


@dataclass(frozen=True)
class Feature:
    """One encoded feature, whose value is (raw − origin) / span."""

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


class FeatureLayout(Protocol):
    """Which columns the encoded features come from. Features are numbered dense first, then sparse."""

    @property
    def dense_width(self) -> int: ...

    @property
    def sparse_width(self) -> int: ...

    @property
    def column_names(self) -> list[str]:
        """The columns that have features."""

    def feature(self, index: int) -> Feature: ...

    def feature_columns(self) -> Integers:
        """For each feature, the place of its column in `column_names`."""

    def feature_inputs(self) -> Integers:
        """Features × 2: a number for each input that the feature reads, or -1. An input is what `max_columns` counts:
        a column, or one entry of a vector. The days between two dates have two."""

    def features_of(self, column: str) -> Integers:
        """A column's features. Empty for a column that was left out; `InputError` for a name not in the table."""
