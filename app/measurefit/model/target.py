"""A model's classes, and the codes that rows get for them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from measurefit.arrays import Integers
from measurefit.limits import Limits
from measurefit.model.decision import Threshold, decision_rule
from measurefit.model.summary import ModelSummary
from measurefit.problems import InputError, Notice
from measurefit.specification.labels import Label, label_text
from measurefit.tables.dataset.labels import find_class, read_labels
from measurefit.tables.dataset.stored import StoredTable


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
        match decision_rule(summary):
            case Threshold(labels=[negative, positive]):
                inverted = positive not in summary.classes
                place = summary.classes.index(negative if inverted else positive)
                return cls(summary.target, summary.classes, place, inverted)
        return cls(summary.target, summary.classes, None)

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
        if self.positive is not None:
            places = np.where(places < 0, -1, (places == self.positive) != self.inverted)
        return places.astype(np.int16 if len(self.classes) < 2**15 else np.int32)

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
