"""A request and its tables, read as a learning problem. Whatever can be known to fail, fails here."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.encoding.dates import AsOf
from measurefit.encoding.usable import check_magnitudes, usable_columns
from measurefit.evaluation.duplicates import read_groups
from measurefit.learn.measures.base import Measure
from measurefit.limits import Limits
from measurefit.model.algorithms import ALGORITHMS
from measurefit.model.target import Target
from measurefit.problems import InputError, Notice
from measurefit.specification.as_of import seconds_of
from measurefit.tables.batch import numbers_in
from measurefit.tables.dataset.stored import StoredTable
from measurefit.tables.labelled_rows import LabelledRows, concatenate_batches
from measurefit.tables.schema import Column, TableInfo
from measurefit.training.request import TrainingRequest
from measurefit.training.target import read_target
from measurefit.training.validation.planning import TEST, TRAINING, VALIDATION, Population, make_plan
from measurefit.training.validation.time_order import sorting_dates


@dataclass(frozen=True)
class Tables:
    train: StoredTable
    validation: StoredTable | None = None
    test: StoredTable | None = None

    def by_role(self) -> dict[int, StoredTable]:
        roles = {TRAINING: self.train, VALIDATION: self.validation, TEST: self.test}
        return {role: table for role, table in roles.items() if table is not None}

    def held_out(self) -> dict[int, StoredTable]:
        tables = self.by_role()
        if len({table.key for table in tables.values()}) < len(tables):
            raise InputError("The training, validation and test sets must be different datasets.")
        return {role: table for role, table in tables.items() if role != TRAINING}


class ColumnRoles(NamedTuple):
    target: Column
    group: Column | None
    time: Column | None
    id: Column | None

    @classmethod
    def of(cls, request: TrainingRequest, info: TableInfo) -> Self:
        names = request.validation.group_column, request.validation.time_column, request.id_column
        others = [None if name is None else info.column(name) for name in names]
        if (target := info.column(request.target)) in others:
            raise InputError(f"{target.name!r} is the target, so it cannot also be the id, group or time column.")
        return cls(target, *others)


@dataclass(frozen=True)
class TrainingProblem:
    request: TrainingRequest
    measure: Measure
    target: Target
    columns: list[Column]
    """Those that may become features."""
    id_column: Column | None
    sources: list[LabelledRows]
    """The training table first."""
    population: Population
    """The sources' labelled rows, one source after another."""
    warnings: list[Notice]
    as_of: AsOf = field(default_factory=AsOf)
    time_column: Column | None = None
    group_column: Column | None = None

    @property
    def columns_read(self) -> list[Column]:
        """Those that may become features, and the one that ages are counted to."""
        names = {column.name for column in self.columns}
        if self.as_of.column in (None, *names) or all(column.type != "datetime" for column in self.columns):
            return self.columns
        return [each for each in self.sources[0].table.info.columns if each.name in {*names, self.as_of.column}]


def check_request(request: TrainingRequest, tables: Tables, limits: Limits) -> None:
    """Raise `InputError` if the job could not succeed."""
    problem = read_problem(request, tables, limits)
    check_magnitudes(problem.columns, request.params)
    make_plan(request.validation, problem.population, request.seed)
    ALGORITHMS[request.algorithm].check(problem)


def read_problem(request: TrainingRequest, tables: Tables, limits: Limits) -> TrainingProblem:
    info = tables.train.info
    roles = ColumnRoles.of(request, info)
    columns, column_warnings = feature_columns(request, info, roles)
    target, codes, warnings = read_target(tables.train, roles.target.name, request, limits)
    if not columns:
        causes = " ".join(notice.message for notice in column_warnings[:3])
        raise InputError(f"No column is left to predict {target.column!r} from. {causes}".strip())

    labels = {TRAINING: codes}
    for role, table in tables.held_out().items():
        labels[role], label_warnings = target.codes_in(table, limits)
        warnings += label_warnings
    sources = [LabelledRows(table, labels[role] >= 0) for role, table in tables.by_role().items()]
    population = read_population(request, sources, labels, target, roles)

    time, as_of = roles.time, read_as_of(request.as_of, info, roles.time)
    if request.validation.method == "auto" and population.times is None and len(sources) == 1:
        time, population, order_warnings = in_time_order(request, sources[0], population, roles.target)
        warnings += order_warnings
        if time is not None and time in columns and request.as_of is None:
            as_of = AsOf(column=time.name)

    measure = request.measure_params.measure(request.measure, len(sources[0]))
    request.params.check(measure)
    warnings += column_warnings
    problem = TrainingProblem(
        request, measure, target, columns, roles.id, sources, population, warnings, as_of, time, roles.group
    )
    for source in sources[1:]:
        next(source.table.batches(problem.columns_read, 0, 1))  # an absent or unreadable column fails here
    return problem


def feature_columns(request: TrainingRequest, info: TableInfo, roles: ColumnRoles) -> tuple[list[Column], list[Notice]]:
    keep, ignore = ({info.column(name).name for name in names} for names in (request.keep, request.ignore))
    for name in request.params.named_columns():
        info.column(name)  # a name that the table lacks fails here
    time = None if roles.time is None or roles.time.name in keep else roles.time
    barred = {column.name for column in (roles.target, roles.group, roles.id, time) if column is not None}
    return usable_columns(info, barred | ignore, keep)


def read_population(
    request: TrainingRequest,
    sources: list[LabelledRows],
    labels: dict[int, Integers],
    target: Target,
    roles: ColumnRoles,
) -> Population:
    """`labels` has each table's codes, by its role."""
    tables = np.repeat(np.array(list(labels), np.int8), [len(source) for source in sources])
    population = Population(np.concatenate([codes[codes >= 0] for codes in labels.values()]), target.names, tables)
    if roles.group is not None:
        population = replace(population, groups=read_groups(sources, roles.group))
    if roles.time is None and not request.validation.ordered:
        return population
    times = np.arange(len(sources[0]), dtype=float) if roles.time is None else read_times(sources[0], roles.time)
    return replace(population, times=np.pad(times, (0, len(tables) - len(times))))


def in_time_order(
    request: TrainingRequest, source: LabelledRows, population: Population, target: Column
) -> tuple[Column | None, Population, list[Notice]]:
    """Rows that are sorted by a date are a log, and shuffled folds would train on its future."""
    found = sorting_dates(source, [column for column in source.table.info.columns if column.name != target.name])
    if found is None:
        return None, population, []
    column, timed = found[0], replace(population, times=found[1])
    order = f"The rows are in the order of {column.name!r}"
    try:
        make_plan(request.validation, timed, request.seed)
    except InputError:
        message = (
            f"{order}, but its earlier or later rows have one class only, so validation shuffled them. If they are a "
            "log, the scores may be too high for the future."
        )
        return None, population, [Notice(code="row_order", message=message, column=column.name)]
    message = f"{order}, so validation trained on earlier rows and tested on later ones. The method `cv` shuffles them."
    return column, timed, [Notice(code="time_order", message=message, column=column.name)]


def read_as_of(given: str | None, info: TableInfo, time: Column | None) -> AsOf:
    if given is None:
        return AsOf(column=time.name if time is not None and time.type == "datetime" else None)
    try:
        column = info.column(given)
    except InputError as absent:
        try:
            return AsOf(moment=seconds_of(given))
        except ValueError:
            raise InputError(f"as_of is neither a date such as 2024-06-30, nor a column. {absent}") from None
    if column.type != "datetime":
        raise InputError(
            f"as_of names {column.name!r}, which is a {column.type} column and must hold dates. If it does, upload "
            f"the file with the option `types={column.name}:datetime`."
        )
    return AsOf(column=column.name)


def read_times(source: LabelledRows, column: Column) -> Floats:
    if column.type not in ("number", "datetime"):
        raise InputError(
            f"The time_column {column.name!r} is a {column.type} column, and must hold dates or numbers. "
            'If the rows are already in time order, set "ordered": true in its place.'
        )
    times = numbers_in(concatenate_batches(list(source.batches([column]))), column.name)
    if len(missing := np.flatnonzero(np.isnan(times))):
        row = np.flatnonzero(source.labelled)[missing[0]] + 1
        raise InputError(f"The time_column {column.name!r} is empty in {len(missing):,} rows, first in row {row:,}.")
    return times
