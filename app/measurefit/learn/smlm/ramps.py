"""The shape of a term on number features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from measurefit.arrays import Floats, Integers

LOW, HIGH, ORIGIN = range(3)


@dataclass(frozen=True)
class Ramps:
    """Terms that are one ramp, clip(x, low, high) − origin, or the product of two.

    Infinite bounds make a ramp a hinge or a straight line.
    """

    features: Integers
    """int32, terms × 2: the dense feature of each factor. The second is -1 where there is one factor."""
    bounds: Floats
    """terms × 2 × 3: each factor's low, high and origin."""

    def __post_init__(self) -> None:
        if self.features.shape != (len(self), 2) or self.bounds.shape != (len(self), 2, 3):
            raise ValueError("the ramps' arrays differ in shape")

    @classmethod
    def single(cls, features: Integers, low: Floats, high: Floats, origin: Floats) -> Self:
        bounds = np.zeros((len(features), 2, 3))
        bounds[:, 0] = np.column_stack([low, high, origin])
        return cls(np.column_stack([features, np.full(len(features), -1)]).astype(np.int32), bounds)

    @classmethod
    def join(cls, groups: Sequence[Self]) -> Self:
        return cls(np.concatenate([g.features for g in groups]), np.concatenate([g.bounds for g in groups]))

    def __len__(self) -> int:
        return len(self.features)

    def take(self, terms: Integers) -> Self:
        return type(self)(self.features[terms], self.bounds[terms])

    def values(self, dense: Floats) -> Floats:
        """terms × rows. Training does the same in compiled loops that never hold all of it."""
        bounds = self.bounds[..., None]
        factors = np.minimum(np.maximum(dense[self.features], bounds[:, :, LOW]), bounds[:, :, HIGH])
        factors -= bounds[:, :, ORIGIN]
        values: Floats = factors[:, 0] * (factors[:, 1] + (self.features[:, 1:] < 0))
        return values
