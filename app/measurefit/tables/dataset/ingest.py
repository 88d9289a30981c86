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
from measurefit.tables.dataset.profiles import ColumnProfiler, make_profilers
from measurefit.tables.dataset.stored import RowGroup, TableWriter, row_group
from measurefit.tables.dataset.verbatim import shapes_of
from measurefit.tables.formats.protocol import Chunk, RawTable, ReadContext
from measurefit.tables.formats.reader import FileTable, read_tables
from measurefit.tables.formats.scanning import scan
from measurefit.tables.inference.dates import first_year_around, year_of
from measurefit.tables.inference.table import InferredType, TypeInference
from measurefit.tables.names import require_names
from measurefit.tables.schema import CellText, Column, ReadOptions, SourceFile, TableInfo

_MOST_WARNINGS = 50
_NO_HEADER = "The first row looks like data, so the columns are named by place. The option `header` overrides this."
T = TypeVar("T")
_cell_text = cache(CellText)
"""Columns share these records, which are slow to make."""


def ingest(sources: Sequence[SourceFile], options: ReadOptions, limits: Limits, out: Path) -> TableInfo:
    """Write the files' rows to `out`. If they cannot be read, nothing is left there.

    The first chunk suggests the types, so that one pass can check, convert and profile the cells. The whole
    upload decides them, and is read again where it overrules its first chunk.
    """
    shapes_of(buffers.from_texts([]), ".")  # Only some files need this loop, and the warm-up has to load it too.
    context = ReadContext(options, limits, scan=scan)
    try:
        upload = _Upload(sources, context)
        inference = TypeInference(upload.first, options)
        guessed, profilers = _write(upload, inference, None, out)
        decided = inference.infer(final=True)
        if decided != guessed:
            upload = _Upload(sources, context)
            _, profilers = _write(upload, inference, decided, out)
        return _describe(upload, inference, profilers, context)
    except BaseException:
        out.unlink(missing_ok=True)
        raise


class _Upload:
    """The rows of all the files, with the columns in the order of the first."""

    def __init__(self, sources: Sequence[SourceFile], context: ReadContext) -> None:
        self.file_tables = read_tables(sources, context)
        self.first = next(self.file_tables)
        self.warnings: list[Notice] = []

    def chunks(self) -> Iterator[Chunk]:
        for file_table in chain([self.first], self.file_tables):
            order = self._column_order(file_table)
            for chunk in file_table.chunks():
                yield [chunk[position] for position in order]
            self.warnings += [warning for warning in file_table.table.warnings if warning not in self.warnings]

    def _column_order(self, other: FileTable) -> list[int]:
        """The position in another file of each column of the first. Raises InputError if the two disagree."""
        first, rule = self.first, "Files of one dataset need the same columns, and"
        order = require_names(first.names, other.names, f"{rule} {other.filename}")
        named = [name for name, written in zip(other.names, other.table.names, strict=True) if written]
        require_names(named or other.names, first.names, f"{rule} {first.filename}")
        for position, other_position in enumerate(order):
            ours, theirs = first.table.stated_formats.get(position), other.table.stated_formats.get(other_position)
            if ours and theirs and ours != theirs:
                raise InputError(
                    f"Column {other.names[other_position]!r} is in {', '.join(ours.values())!r} in {first.filename}, "
                    f"and in {', '.join(theirs.values())!r} in {other.filename}. Files of one dataset have to agree."
                )
        return order


def _prefetched(items: Iterator[T], pool: ThreadPoolExecutor) -> Iterator[T]:
    """The same items, each made in the pool while the one before is in use."""
    coming = pool.submit(next, items, None)
    while (item := coming.result()) is not None:
        coming = pool.submit(next, items, None)
        yield item


def _write(
    upload: _Upload, inference: TypeInference, types: list[InferredType] | None, out: Path
) -> tuple[list[InferredType], list[ColumnProfiler]]:
    """One pass over the upload. With no `types`, it feeds the inference and uses what the first chunk suggests."""
    with ThreadPoolExecutor(2, "ingest") as pool:
        chunks = _prefetched(upload.chunks(), pool)
        if types is None:
            chunks = inference.observe(chunks)
        if (first_chunk := next(chunks, None)) is None:
            raise InputError(f"{upload.first.filename}: The file has no rows of data.")
        types = types or inference.infer(final=False)
        profilers = make_profilers(inference.names, types)
        groups = (_convert(chunk, profilers) for chunk in chain([first_chunk], chunks))
        first_group = next(groups)  # It shows which columns are worth compressing.
        stored_types = {profiler.name: profiler.stored_type for profiler in profilers}
        repetitive = [profiler.name for profiler in profilers if profiler.is_repetitive()]
        with closing(TableWriter(out, stored_types, repetitive)) as writer:
            for group in chain([first_group], _prefetched(groups, pool)):
                writer.write(group)
    return types, profilers


def _convert(chunk: Chunk, profilers: list[ColumnProfiler]) -> RowGroup:
    return row_group([profiler.add(raw) for profiler, raw in zip(profilers, chunk, strict=True)])


def _describe(
    upload: _Upload, inference: TypeInference, profilers: list[ColumnProfiler], context: ReadContext
) -> TableInfo:
    columns, warnings, table = [], upload.warnings, upload.first.table
    for position, profiler in enumerate(profilers):
        if position in inference.hidden or (not profiler.filled and _may_be_stray_separator(table, position)):
            continue
        column = _column(profiler, inference, position)
        columns.append(column)
        warnings += profiler.unreadable.notices(column)
        if column.width:
            context.limits.enforce("max_sparse_features", column.width - 1, "sparse features")
    if not columns:
        raise InputError(f"{upload.first.filename}: The file holds nothing but missing values.")
    if table.headerless:
        columns = [column.with_form(unnamed_columns=len(columns)) for column in columns]
        if context.options.header is None:
            warnings.insert(0, Notice(code="no_header", message=_NO_HEADER))
    if (more := len(warnings) - _MOST_WARNINGS) > 0:
        warnings[_MOST_WARNINGS:] = [Notice(code="more_warnings", message=f"{more:,} more warnings are not shown.")]
    objects = [inference.names[position] for position in sorted(inference.objects)]
    parse = table.parse | inference.choices(columns)
    return TableInfo(rows=profilers[0].rows, columns=columns, objects=objects, parse=parse, warnings=warnings)


def _may_be_stray_separator(table: RawTable, position: int) -> bool:
    """Whether an empty column here would come from a separator at the end of each line."""
    return not table.names[position].strip() and (not table.headerless or position == len(table.names) - 1)


def _column(profiler: ColumnProfiler, inference: TypeInference, position: int) -> Column:
    """A column's profile, and what a model needs to know to read its text."""
    assumed = inference.assumptions(position, InferredType(profiler.kind, profiler.cell_format))
    column = profiler.column(position in inference.declared, _cell_text(assumed=assumed, bare=profiler.bare))
    if column.type in ("category", "text"):
        column = column.with_form(decimal=inference.decimal_of_words(position))
    elif column.type == "datetime" and "first_year" not in assumed and column.min and column.max:
        # No year here is short, and one in a row to score may be.
        column = column.with_form(first_year=first_year_around(column.name, year_of(column.min), year_of(column.max)))
    return column
