"""The classes of the target column, and which of them a model looks for."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from measurefit.arrays import Integers
from measurefit.limits import Limits
from measurefit.modeling.request import Label, TrainingRequest
from measurefit.modeling.summary import ModelSummary
from measurefit.problems import InputError, Notice
from measurefit.tables.labels import find_class, read_labels
from measurefit.tables.stored import StoredTable

POSITIVE_WORDS: tuple[Label, ...] = (True, 1, "yes")


def label_text(label: Label) -> str:
    """As JSON spells it, without quotes."""
    return str(label).lower() if isinstance(label, bool) else str(label)


@dataclass(frozen=True)
class Target:
    """Rows are coded 1 for the positive class and 0 for the rest; for one-vs-rest, by their place in `classes`."""

    column: str
    classes: list[Label]
    positive: int | None
    """Its place in `classes`; None for one-vs-rest."""
    inverted: bool = False
    """Whether that class is the negative one, and all the others are positive."""

    @classmethod
    def of_model(cls, summary: ModelSummary) -> Self:
        if summary.positive_label is None or summary.negative_label is None:
            return cls(summary.target, summary.classes, None)
        inverted = summary.positive_label not in summary.classes
        named = summary.negative_label if inverted else summary.positive_label
        return cls(summary.target, summary.classes, summary.classes.index(named), inverted)

    @property
    def heads(self) -> list[int]:
        """The codes that each get a two-class model."""
        return list(range(len(self.classes))) if self.positive is None else [1]

    @property
    def labels(self) -> list[Label]:
        """By code."""
        if self.positive is None:
            return self.classes
        label = self.classes[self.positive]
        rest = self.classes[1 - self.positive] if len(self.classes) == 2 else f"not {label_text(label)}"
        return [label, rest] if self.inverted else [rest, label]

    @property
    def names(self) -> list[str]:
        return [repr(label) for label in self.labels]

    def coded(self, places: Integers) -> Integers:
        """Codes from places in `classes`. -1, for no label, stays."""
        codes = (
            places if self.positive is None else np.where(places < 0, -1, (places == self.positive) != self.inverted)
        )
        return codes.astype(np.int16 if len(self.classes) < 2**15 else np.int32)

    def codes_in(self, table: StoredTable, limits: Limits) -> tuple[Integers, list[Notice]]:
        """The codes of another table's rows."""
        labels = read_labels(table, table.info.column(self.column).name, limits)
        places = []
        for label in labels.classes:
            place = find_class(self.classes, label)
            if place is None and (self.positive is None or len(self.classes) == 2):
                known = ", ".join(map(repr, self.classes[:20]))
                raise InputError(f"{self.column!r} has the class {label!r}, which training did not. It had {known}.")
            places.append(len(self.classes) if place is None else place)
        if not places:
            raise InputError(f"No row has a value in {self.column!r}.")
        return self.coded(np.array([*places, -1])[labels.codes]), list(labels.warnings)


def read_target(
    table: StoredTable, column: str, request: TrainingRequest, limits: Limits
) -> tuple[Target, Integers, list[Notice]]:
    labels = read_labels(table, column, limits)
    target = target_of(column, list(labels.classes), labels.codes, request)
    return target, target.coded(labels.codes), list(labels.warnings)


def target_of(column: str, classes: list[Label], places: Integers, request: TrainingRequest) -> Target:
    if len(classes) < 2:
        found = f"one class only, {classes[0]!r}" if classes else "no value in any row"
        raise InputError(f"The target {column!r} has {found}. A classifier needs rows of at least two classes.")
    for side, label in (("positive", request.positive_label), ("negative", request.negative_label)):
        if label is None:
            continue
        if (place := find_class(classes, label)) is None:
            known = ", ".join(map(repr, classes[:20]))
            raise InputError(f"{side}_label {label!r} is not a class of {column!r}, which has {known}.")
        target = Target(column, classes, place, inverted=side == "negative")
        if target.inverted and len(classes) > 2 and target.labels[1] in classes:
            raise InputError(f"Flagged rows would be called {target.names[1]}, as a class of {column!r} is. Rename it.")
        return target
    if len(classes) > 2:
        return Target(column, classes, None)
    for word in POSITIVE_WORDS:
        if (positive := find_class(classes, word)) is not None:
            return Target(column, classes, positive)
    return Target(column, classes, int(np.count_nonzero(places == 1) <= np.count_nonzero(places == 0)))
