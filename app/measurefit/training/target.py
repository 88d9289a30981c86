"""The classes of the target column, and which of them a job looks for."""

import numpy as np

from measurefit.arrays import Integers
from measurefit.limits import Limits
from measurefit.model.target import Target
from measurefit.problems import InputError, Notice
from measurefit.specification.labels import Label
from measurefit.tables.dataset.labels import find_class, read_labels
from measurefit.tables.dataset.stored import StoredTable
from measurefit.training.request import TrainingRequest

POSITIVE_WORDS: tuple[Label, ...] = (True, 1, "yes")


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
