"""How rows differ from the reference row, feature by feature."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.shards import Features


@dataclass(frozen=True)
class Changes:
    """Steps that lead from the reference row to each of `count` rows. A step moves one feature of one row.

    First come all dense features, as features × rows. Then the reference row's sparse entries fall to zero, and the
    row's own rise from it.
    """

    count: int
    rows: Integers
    features: Integers
    before: Floats
    after: Floats

    @classmethod
    def between(cls, reference: Features, features: Features) -> Self:
        count, width, own = len(features), len(features.dense), features.sparse
        shared = np.concatenate([np.arange(width), reference.sparse.indices + width])
        before = np.concatenate([reference.dense[:, 0], reference.sparse.values]).repeat(count)
        return cls(
            count,
            np.concatenate([np.tile(np.arange(count), len(shared)), own.row_numbers()]),
            np.concatenate([shared.repeat(count), own.indices + width]),
            np.concatenate([before, np.zeros(len(own.values))]),
            np.concatenate([features.dense.ravel(), np.zeros(count * len(reference.sparse.values)), own.values]),
        )

    @property
    def moves(self) -> Floats:
        return self.after - self.before

    def among(self, known: Integers) -> tuple[Integers, Integers]:
        """The steps whose feature is one of the sorted `known`, and each one's place there."""
        places = np.searchsorted(known, self.features)
        steps = np.flatnonzero(np.append(known, -1)[places] == self.features)
        return steps, places[steps]

    def weighted(self, features: Integers, weights: Floats) -> Floats:
        """What each step adds to Σ weight · feature, over these sorted features."""
        shares, (steps, places) = np.zeros(len(self.rows)), self.among(features)
        shares[steps] = weights[places] * self.moves[steps]
        return shares


Contributions: TypeAlias = Callable[[Any, Changes, Features], Floats]
"""From a scorer, the changes from the reference row, and that row: what each change adds to the score."""
