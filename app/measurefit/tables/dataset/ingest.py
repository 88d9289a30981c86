"""Uploaded files to one typed Parquet file, with a profile of each column."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TypeVar

from measurefit.limits import Limits
from measurefit.problems import InputError, Notice
from measurefit.tables.columns import buffers
from measurefit.tables.dataset.profiles import PROFILES, ColumnProfiler, distinct_cap
from measurefit.tables.dataset.stored import TableWriter, row_group
from measurefit.tables.dataset.verbatim import shapes_of
from measurefit.tables.formats.contract import Chunk, Reading
from measurefit.tables.formats.reader import FileTable, read_parts
from measurefit.tables.formats.scanning import scan
from measurefit.tables.inference.dates import first_year_around, year_of
from measurefit.tables.inference.table import ColumnReading, TypeInference
from measurefit.tables.names import require_names
from measurefit.tables.schema import CellText, Column, ReadOptions, SourceFile, TableInfo

_MOST_WARNINGS = 50
T = TypeVar("T")
_cell_text = cache(CellText)
"""Columns share these records, which are slow to make."""


def ingest(sources: Sequence[SourceFile], options: ReadOptions, limits: Limits, out: Path) -> TableInfo:
    """Write the files' rows to `out`. If they cannot be read, nothing is left there.

    The first rows suggest the types, so that one pass can check, convert and profile the cells. The whole
    file decides them, and is read again where it overrules its first rows.
    """
    shapes_of(buffers.from_texts([]), ".")  # Only some files need this loop, and the warm-up has to load it too.
    reading = Reading(options, limits, scan=scan)
    try:
        upload = _Upload(sources, reading)
        survey = TypeInference(upload.first, options)
        plans, profiles = _write(upload, survey, None, out)
        if (decided := survey.plans(final=True)) != plans:
            upload = _Upload(sources, reading)
            _, profiles = _write(upload, survey, decided, out)
        return _describe(upload, survey, profiles, reading)
    except BaseException:
        out.unlink(missing_ok=True)
        raise


class _Upload:
    """The rows of all the files, with the columns in the order of the first."""

    def __init__(self, sources: Sequence[SourceFile], reading: Reading) -> None:
        self.parts = read_parts(sources, reading)
        self.first = next(self.parts)
        self.warnings: list[Notice] = []

    def chunks(self) -> Iterator[Chunk]:
        for part in chain([self.first], self.parts):
            order = self._order(part)
            for chunk in part.chunks():
                yield [chunk[position] for position in order]
            self.warnings += [warning for warning in part.warnings if warning not in self.warnings]

    def _order(self, part: FileTable) -> list[int]:
        rule = "Files of one dataset need the same columns, and"
        order = require_names(self.first.names, part.names, f"{rule} {part.filename}")
        named = [name for name, written in zip(part.names, part.table.names, strict=True) if written]
        require_names(named or part.names, self.first.names, f"{rule} {self.first.filename}")
        for position, other in enumerate(order):
            ours, theirs = self.first.table.forms.get(position), part.table.forms.get(other)
            if ours and theirs and ours != theirs:
                raise InputError(
                    f"Column {part.names[other]!r} is in {', '.join(ours.values())!r} in {self.first.filename}, and in "
                    f"{', '.join(theirs.values())!r} in {part.filename}. Files of one dataset have to agree."
                )
        return order


def _ahead(items: Iterator[T], pool: ThreadPoolExecutor) -> Iterator[T]:
    """The same items, each made in the pool while the one before is in use."""
    coming = pool.submit(next, items, None)
    while (item := coming.result()) is not None:
        coming = pool.submit(next, items, None)
        yield item


def _write(
    upload: _Upload, survey: TypeInference, plans: list[ColumnReading] | None, out: Path
) -> tuple[list[ColumnReading], list[ColumnProfiler]]:
    """One pass. With no plans, it adds to the survey and follows what the first chunk suggests."""
    with ThreadPoolExecutor(2, "ingest") as pool:
        raws = _ahead(upload.chunks(), pool)
        chunks = raws if plans else survey.watch(raws)
        if (chunk := next(chunks, None)) is None:
            raise InputError(f"{upload.first.filename}: The file has no rows of data.")
        plans = plans or survey.plans(final=False)
        cap = distinct_cap(len(plans))
        profiles = [
            PROFILES[kind](name, kind, form, cap) for name, (kind, form) in zip(survey.names, plans, strict=True)
        ]
        groups = (
            row_group([profile.add(raw) for profile, raw in zip(profiles, raws, strict=True)])
            for raws in chain([chunk], chunks)
        )
        first = next(groups)
        types = {profile.name: profile.stored_type for profile in profiles}
        with closing(TableWriter(out, types, [p.name for p in profiles if p.is_repetitive()])) as writer:
            for group in chain([first], _ahead(groups, pool)):
                writer.write(group)
    return plans, profiles


def _describe(upload: _Upload, survey: TypeInference, profiles: list[ColumnProfiler], reading: Reading) -> TableInfo:
    columns, warnings, table = [], upload.warnings, upload.first.table
    for position, (profile, written) in enumerate(zip(profiles, table.names, strict=True)):
        if position in survey.hidden:
            continue
        # A separator at the end of each line makes a column with no name and no cells.
        if written.strip() or profile.filled or (table.parse.get("header") is False and position < len(profiles) - 1):
            columns.append(column := _column(profile, survey, position))
            warnings += profile.unreadable.notices(column)
            if column.width:
                reading.limits.enforce("max_sparse_features", column.width - 1, "sparse features")
    if not columns:
        raise InputError(f"{upload.first.filename}: The file holds nothing but gaps.")
    if table.parse.get("header") is False:
        columns = [column.with_form(unnamed_columns=len(columns)) for column in columns]
    if table.parse.get("header") is False and reading.options.header is None:
        message = (
            "The first row looks like data, so the columns are named by place. The option `header` overrides this."
        )
        warnings.insert(0, Notice(code="no_header", message=message))
    if (more := len(warnings) - _MOST_WARNINGS) > 0:
        warnings[_MOST_WARNINGS:] = [Notice(code="more_warnings", message=f"{more:,} more warnings are not shown.")]
    objects = [survey.names[position] for position in sorted(survey.objects)]
    parse = table.parse | survey.choices(columns)
    return TableInfo(rows=profiles[0].rows, columns=columns, objects=objects, parse=parse, warnings=warnings)


def _column(profile: ColumnProfiler, survey: TypeInference, position: int) -> Column:
    """A column's profile, and what a model needs to know to read its text."""
    assumed = survey.assumptions(position, ColumnReading(profile.kind, profile.form))
    column = profile.column(position in survey.declared, _cell_text(assumed=assumed, bare=profile.bare))
    if column.type in ("category", "text"):
        column = column.with_form(decimal=survey.decimal_of_words(position))
    elif column.type == "datetime" and "first_year" not in assumed and column.min and column.max:
        # No year here is short, and one in a row to score may be.
        column = column.with_form(first_year=first_year_around(column.name, year_of(column.min), year_of(column.max)))
    return column
