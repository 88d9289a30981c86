"""A request and its tables, read as a learning problem. Whatever can be known to fail, fails here."""

from dataclasses import dataclass, field, replace

import numpy as np

from measurefit.arrays import Floats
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
    problem = pose(request, tables, limits)
    check_magnitudes(problem.columns, request.params)
    make_plan(request.validation, problem.population, request.seed)
    ALGORITHMS[request.algorithm].check(problem)


def pose(request: TrainingRequest, tables: Tables, limits: Limits) -> TrainingProblem:
    info, validation = tables.train.info, request.validation
    group, time, id_column = (
        None if name is None else info.column(name)
        for name in (validation.group_column, validation.time_column, request.id_column)
    )
    target_column = info.column(request.target)
    if target_column in (group, time, id_column):
        raise InputError(f"{target_column.name!r} is the target, so it cannot also be the id, group or time column.")
    barred = {column.name for column in (target_column, group, time, id_column) if column is not None}
    keep = {info.column(name).name for name in request.keep}
    if time is not None and time.name in keep:
        barred.remove(time.name)
    barred |= {info.column(name).name for name in request.ignore}
    for name in request.params.named_columns():
        info.column(name)
    columns, warnings = usable_columns(info, barred, keep)

    target, codes, notices = read_target(tables.train, target_column.name, request, limits)
    if not columns:
        causes = " ".join(notice.message for notice in warnings[:3])
        raise InputError(f"No column is left to predict {target.column!r} from. {causes}".strip())
    labels = {TRAINING: codes}
    for role, table in tables.by_role().items():
        if role != TRAINING:
            if table.key == tables.train.key or (role == TEST and table.key == getattr(tables.validation, "key", None)):
                raise InputError("The training, validation and test sets must be different datasets.")
            labels[role], more = target.codes_in(table, limits)
            notices += more
    sources = [LabelledRows(table, labels[role] >= 0) for role, table in tables.by_role().items()]
    roles = np.repeat(np.array(list(labels), np.int8), [len(source) for source in sources])
    population = Population(np.concatenate([codes[codes >= 0] for codes in labels.values()]), target.names, roles)
    if group is not None:
        population = replace(population, groups=read_groups(sources, group))
    if time is not None or validation.ordered:
        times = np.arange(len(sources[0]), dtype=float) if time is None else read_times(sources[0], time)
        population = replace(population, times=np.pad(times, (0, len(roles) - len(times))))
    as_of = read_as_of(request.as_of, info, time)
    if validation.method == "auto" and population.times is None and len(sources) == 1:
        time, population, more = in_time_order(request, sources[0], population, target_column)
        notices += more
        if time is not None and time in columns and request.as_of is None:
            as_of = AsOf(column=time.name)
    measure = request.measure_params.measure(request.measure, len(sources[0]))
    request.params.check(measure)
    warnings = notices + warnings
    problem = TrainingProblem(
        request, measure, target, columns, id_column, sources, population, warnings, as_of, time, group
    )
    for source in sources[1:]:
        next(source.table.batches(problem.columns_read, 0, 1))  # an absent or unreadable column fails here
    return problem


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
    if len(gaps := np.flatnonzero(np.isnan(times))):
        row = np.flatnonzero(source.labelled)[gaps[0]] + 1
        raise InputError(f"The time_column {column.name!r} is empty in {len(gaps):,} rows, first in row {row:,}.")
    return times
