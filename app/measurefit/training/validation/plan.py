"""Which rows train, which make the choices, and which measure.

The table is cut into parts, and everything else is sets of parts. A test part is never seen by the choices that it
tests: they are made inside its training parts. With K folds, the choices for fold k come from the models that leave
out k and one other fold. Each of those serves two folds, and the K models that are tested also tune the final one,
so full nesting costs K(K + 1)/2 paths where the usual form costs K(K + 1).
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from measurefit.arrays import Integers
from measurefit.problems import Notice

Parts: TypeAlias = tuple[int, ...]


class Split(NamedTuple):
    train: Parts
    held: Parts


Tuning: TypeAlias = tuple[Split, ...]
"""The splits whose held-out scores choose the candidate, the calibration and the threshold."""


class Procedure(NamedTuple):
    """How one model is made: tuned on these splits, and then trained on these parts."""

    tuning: Tuning
    train: Parts


class OuterFold(NamedTuple):
    """A whole procedure that never sees the test rows, and is then scored on them."""

    tuning: Tuning
    train: Parts
    test: Parts

    @property
    def procedure(self) -> Procedure:
        return Procedure(self.tuning, self.train)

    @property
    def split(self) -> Split:
        return Split(self.train, self.test)


class Design(NamedTuple):
    tuning: Tuning
    train: Parts
    """Of the served model, as is `tuning`."""
    outer_folds: tuple[OuterFold, ...]
    in_time: bool = False
    """Whether parts are in time order. The last split of each tuning then holds the latest rows that its fit has."""

    @property
    def final(self) -> Procedure:
        return Procedure(self.tuning, self.train)

    @property
    def is_shuffled_cv(self) -> bool:
        """Whether shuffled folds are each tested in turn, by the very models that tune the served one."""
        tested = tuple(fold.split for fold in self.outer_folds)
        return not self.in_time and len(tested) > 1 and tested == self.tuning

    @property
    def tests_final_model(self) -> bool:
        """Whether the test rows are scored by the very model that is served, as a given test set is."""
        return bool(self.tests_of(self.final))

    def procedures(self) -> list[Procedure]:
        """The served model's first, and each once."""
        return list(dict.fromkeys([self.final, *(fold.procedure for fold in self.outer_folds)]))

    def tests_of(self, procedure: Procedure) -> list[Parts]:
        return [fold.test for fold in self.outer_folds if fold.procedure == procedure]

    def training_sets(self) -> tuple[Parts, ...]:
        """Every set of parts that some fit trains on."""
        tuned = {split.train for procedure in self.procedures() for split in procedure.tuning}
        return tuple(sorted(tuned | {procedure.train for procedure in self.procedures()}))


@dataclass(frozen=True)
class Plan:
    method: Literal["cv", "holdout", "none"]
    parts: Integers
    """int8, for each labelled row."""
    design: Design
    units: Integers | None = None
    """Where rows are not independent, the group of each. Intervals count groups."""
    warnings: list[Notice] = field(default_factory=list)
    periods: Integers | None = None
    """int8. Where the test rows are the latest ones, the stretch of time that each of them is from."""
    shuffled: bool = False
    """Whether the test rows are a random draw from the training table."""


def without(parts: Parts, gone: Parts) -> Parts:
    return tuple(part for part in parts if part not in gone)


def rotation(parts: Parts) -> Tuning:
    """Each part in turn is held out."""
    return tuple(Split(without(parts, (part,)), (part,)) for part in parts)


def last_held(parts: Parts) -> Tuning:
    return (Split(parts[:-1], parts[-1:]),)


def nested_folds(folds: int) -> Design:
    """Two folds take four parts, because each half must be split again."""
    parts = tuple(range(4 if folds == 2 else folds))
    tests: list[Parts] = [(0, 1), (2, 3)] if folds == 2 else [(part,) for part in parts]
    outer_folds = tuple(OuterFold(rotation(without(parts, test)), without(parts, test), test) for test in tests)
    return Design(tuple(fold.split for fold in outer_folds), parts, outer_folds)


def forward_folds(folds: int) -> Design:
    """Parts in time order. Each of the last `folds` tests what was tuned on the one before it."""
    parts = tuple(range(folds + 2))
    outer_folds = tuple(OuterFold(last_held(parts[:test]), parts[:test], (test,)) for test in parts[2:])
    return Design(tuple(fold.split for fold in outer_folds), parts, outer_folds, in_time=True)
