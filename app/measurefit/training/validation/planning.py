"""From a request's `validation` and the labels to a plan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.evaluation.duplicates import merged
from measurefit.learn.shards import inside
from measurefit.metrics.metric import PERIODS
from measurefit.problems import InputError, Notice
from measurefit.training.request import Validation
from measurefit.training.validation.parts import by_time, stratified
from measurefit.training.validation.plan import (
    Design,
    OuterFold,
    Parts,
    Plan,
    Split,
    Tuning,
    forward_folds,
    last_held,
    nested_folds,
    rotation,
)

TRAINING, VALIDATION, TEST = range(3)
UNUSED_PART = 127
FEWEST_CLASS_ROWS = 3
"""One to train on, one to tune on and one to test on."""
SMALL_TABLE = 2_000
LARGE_CLASS = 5_000
"""A fifth of so many rows measures a class to about ±0.03, so one split does as well as folds."""


@dataclass(frozen=True)
class Population:
    """What planning knows of each labelled row."""

    labels: Integers
    """For a two-class model, 1 for the positive class and 0 for the rest."""
    names: list[str]
    """Of the labels."""
    sources: Integers
    """TRAINING, VALIDATION or TEST."""
    groups: Integers | None = None
    times: Floats | None = None

    def cut(self, source: int, shares: Sequence[float], seed: int) -> Integers:
        rows = slice(None) if (self.sources == source).all() else self.sources == source
        groups = None if self.groups is None else self.groups[rows]
        if self.times is not None and source == TRAINING:
            return by_time(self.times[rows], shares, groups)
        return stratified(self.labels[rows], shares, groups, seed)

    def counts(self) -> Integers:
        return np.bincount(self.labels[self.sources == TRAINING], minlength=len(self.names))

    def tiny_classes(self) -> tuple[int, ...]:
        return tuple(np.flatnonzero(self.counts() < FEWEST_CLASS_ROWS).tolist())

    def described(self) -> str:
        counts = self.counts()
        return ", ".join(f"{counts[label]:,} of {self.names[label]}" for label in np.argsort(counts)[:6])


def make_plan(validation: Validation, population: Population, seed: int, duplicates: Integers | None = None) -> Plan:
    """`duplicates` has a number for each row, which equal rows share. They count once in an interval, and stay on one
    side of every split unless the rows are in time order: a model in use will also have seen the earlier ones."""
    if duplicates is None:
        return plan_of(validation, population, seed)
    units = merged(population.groups, duplicates)
    if population.times is not None:
        return replace(plan_of(validation, population, seed), units=units)
    try:
        plan = plan_of(validation, replace(population, groups=units), seed)
        return without_trained_rows(plan, population, duplicates, validation)
    except InputError:
        plan = plan_of(validation, population, seed)
        message = "A class has too few different rows to keep duplicates in one fold. Metrics may be too high."
        return replace(plan, warnings=[*plan.warnings, Notice(code="repeated_rows", message=message)])


def without_trained_rows(plan: Plan, population: Population, duplicates: Integers, validation: Validation) -> Plan:
    """A row of a validation or test set that repeats a row of an earlier set takes no part."""
    first_source = np.full(duplicates.max() + 1, TEST, np.int8)
    np.minimum.at(first_source, duplicates, population.sources)
    if not (seen := first_source[duplicates] < population.sources).any():
        return plan
    message = f"{np.count_nonzero(seen):,} held-out rows are duplicates of training or tuning rows, and are left out."
    warnings = [*plan.warnings, Notice(code="repeated_rows", message=message)]
    plan = replace(plan, parts=np.where(seen, UNUSED_PART, plan.parts).astype(np.int8), warnings=warnings)
    check_plan(plan, population, validation)
    return plan


def plan_of(validation: Validation, population: Population, seed: int) -> Plan:
    counts, sources = population.counts(), set(np.flatnonzero(np.bincount(population.sources)).tolist())
    # Among many classes a tiny one must not veto the others, so there the second largest sets the folds.
    limiting = int(np.sort(counts)[-2])
    method = validation.method
    if method == "auto":
        held = validation.fraction is not None or len(sources) > 1
        wide_enough = counts.min() >= LARGE_CLASS or population.times is not None
        method = "holdout" if held or (validation.folds is None and wide_enough) else "cv"
    if limiting < FEWEST_CLASS_ROWS and method != "none":
        raise InputError(
            f"Validation needs {FEWEST_CLASS_ROWS} rows of each class, and there are {population.described()}. "
            'Add rows, or set validation to {"method": "none"} for a model with no score.'
        )
    if method == "cv":
        plan = folded(validation, population, limiting, seed)
    else:
        plan = held_out(validation, population, sources, limiting, seed, tested=method == "holdout")
    check_plan(plan, population, validation)
    if tiny := population.tiny_classes():
        names = ", ".join(population.names[label] for label in tiny[:10])
        message = f"There are fewer than {FEWEST_CLASS_ROWS} rows of {names}: too few to tune on, or to measure."
        plan = replace(plan, warnings=[*plan.warnings, Notice(code="rare_class", message=message)])
    if plan.design.outer_folds and len(sources) == 1:
        if population.times is not None:
            plan = replace(plan, periods=periods_of(plan, population.times))
        elif validation.group_column is None:
            plan = replace(plan, shuffled=True)
    return replace(plan, units=population.groups)


def periods_of(plan: Plan, times: Floats) -> Integers:
    tested = inside(plan.parts, tuple(part for fold in plan.design.outer_folds for part in fold.test))
    periods = np.zeros(len(times), np.int8)
    periods[tested] = by_time(times[tested], [1] * PERIODS, None)
    return periods


def folded(validation: Validation, population: Population, limiting: int, seed: int) -> Plan:
    folds, warnings = validation.folds or (5 if len(population.labels) < SMALL_TABLE else 3), []
    groups = limiting if population.groups is None else len(np.unique(population.groups))
    if folds > (most := max(min(limiting, groups), FEWEST_CLASS_ROWS)):
        cause = f"there are {population.described()}" if limiting <= groups else f"there are {groups} groups"
        warnings = [Notice(code="fewer_folds", message=f"Used {most} folds in place of {folds}, as {cause}.")]
        folds = most
    design = nested_folds(folds) if population.times is None else forward_folds(folds)
    return Plan("cv", population.cut(TRAINING, [1] * len(design.train), seed), design, warnings=warnings)


def held_out(
    validation: Validation, population: Population, sources: set[int], limiting: int, seed: int, *, tested: bool
) -> Plan:
    shares, tuning = tuning_split(population, limiting)
    if VALIDATION in sources:
        shares = [1.0]
    fitted: Parts = tuple(range(len(shares)))
    first, second, last = range(len(shares), len(shares) + 3)
    if own_test := tested and len(sources) == 1:
        fraction = validation.fraction or 0.2
        shares = [*(share * (1 - fraction) for share in shares), fraction]
    parts = np.full(len(population.labels), last, np.int8)
    parts[population.sources == TRAINING] = population.cut(TRAINING, shares, seed)
    outer_folds: tuple[OuterFold, ...] = ()
    if VALIDATION in sources:
        parts[population.sources == VALIDATION] = first + population.cut(VALIDATION, [1, 1], seed)
        tuning = (Split(fitted, (first, second)),)
        # With no test set, each half of the validation set tests the choices of the other.
        outer_folds = tuple(
            OuterFold((Split(fitted, (a,)),), fitted, (b,)) for a, b in ((first, second), (second, first))
        )
    if own_test or TEST in sources:
        outer_folds = (OuterFold(tuning, fitted, (first if own_test else last,)),)
    trained = (*fitted, first) if own_test else fitted
    if in_time := population.times is not None and VALIDATION not in sources and len(fitted) > 1:
        tuning = last_held(trained)  # the final model's choices follow the latest rows, as the tested one's did
    return Plan("holdout" if tested else "none", parts, Design(tuning, trained, outer_folds, in_time))


def tuning_split(population: Population, limiting: int) -> tuple[list[float], Tuning]:
    """The shares of the parts that train, and how they tune."""
    if limiting < 2:
        return [1.0], (Split((0,), (0,)),)
    if population.times is not None or population.counts().min() >= LARGE_CLASS:
        return [0.75, 0.25], last_held((0, 1))
    folds = min(limiting, 5 if len(population.labels) < SMALL_TABLE else 3)
    return [1 / folds] * folds, rotation(tuple(range(folds)))


def check_plan(plan: Plan, population: Population, validation: Validation) -> None:
    """Refuse a plan in which nothing could be tuned or measured."""
    classes, design = len(population.names), plan.design
    table = np.bincount(plan.parts.astype(np.int64) * classes + population.labels, minlength=128 * classes)

    def mixed(parts: Parts) -> bool:
        return int(np.count_nonzero(table.reshape(-1, classes)[list(parts)].sum(axis=0))) > 1

    def tunes(tuning: Tuning) -> bool:
        return any(mixed(split.train) and mixed(split.held) for split in tuning)

    tests = not design.outer_folds or any(tunes(fold.tuning) and mixed(fold.test) for fold in design.outer_folds)
    if tunes(design.tuning) and tests:
        return
    if (column := validation.time_column or validation.group_column) is not None:
        advice = f"Split by {column!r}, the rows that train, tune or test have one class only. Use another split"
    else:
        advice = "The rows that train, tune or test would have one class only. Hold out other rows"
    raise InputError(f"{advice}, or add rows of the rarer class: there are {population.described()}.")
