"""Files to be scored. The columns keep their training types; only the file's way of writing cells may differ."""

from collections.abc import Iterator, Sequence
from typing import Any

from measurefit.limits import Limits
from measurefit.problems import InputError, Notice
from measurefit.tables.batch import Batch, Cells
from measurefit.tables.cells.words import missing_spellings, read_id
from measurefit.tables.columns.conversion import UnreadableCells, convert, words
from measurefit.tables.columns.raw import RawColumn
from measurefit.tables.columns.training_formats import (
    as_fractions,
    check_units,
    refuse_other_dates,
    wants_fractions,
    with_date_order,
    with_missing,
)
from measurefit.tables.formats.protocol import Chunk, ReadContext
from measurefit.tables.formats.reader import FileTable, errors_in_file, read_tables
from measurefit.tables.inference.column import CellStatistics
from measurefit.tables.names import find_names, place_name, require_names
from measurefit.tables.schema import CellFormat, Column, DecimalMark, ReadOptions, SourceFile
from measurefit.tables.scoring.rows import RowReader


def read_files(
    reader: RowReader, sources: Sequence[SourceFile], options: ReadOptions, limits: Limits
) -> Iterator[tuple[Batch, list[Notice]]]:
    """Any file that an upload takes. A cell that cannot be read is missing, and the last batch has the warnings."""
    columns = [_with_options(column, options) for column in reader.columns]
    names = [column.name for column in columns]
    context = ReadContext(options, limits, names, headerless=bool(_unnamed_columns(reader)), scoring=True)
    unreadable = {name: UnreadableCells() for name in names}
    batch, rows_before, warnings = None, 0, []
    for file_table in read_tables(sources, context):
        file_columns = _FileColumns(file_table, reader, columns, options)
        for chunk in file_table.chunks():
            if batch:
                yield batch, []
            with errors_in_file(file_table.filename):
                batch = file_columns.read(chunk, unreadable, rows_before)
            rows_before += batch.rows
        warnings += file_table.table.warnings
    if batch is None:
        raise InputError("The file has no rows of data.")
    for column in columns:
        warnings += unreadable[column.name].notices(column)
    yield batch, warnings


def _unnamed_columns(reader: RowReader) -> int | None:
    """The number of columns in training's file, if it had no header."""
    return next((column.form.unnamed_columns for column in reader.columns), None)


def _column_names(file_table: FileTable, reader: RowReader) -> list[str]:
    """The file's column names. With no header, they are those of training, with or without the target."""
    width, trained_width = len(file_table.names), _unnamed_columns(reader)
    if not file_table.table.headerless or not trained_width:
        return file_table.names
    if file_table.table.open_ended and width == trained_width + 1:
        return file_table.names
    names = list(map(place_name, range(trained_width)))
    for choice in (names, [name for name in names if name != reader.target], [c.name for c in reader.columns]):
        if len(choice) == width:
            return sorted(choice, key=names.index)
    raise InputError(
        f"{file_table.filename} has no header and {width} columns, where training had {trained_width}. Give it "
        f"the same columns, or a header with names such as {reader.columns[0].name!r}."
    )


class _FileColumns:
    """Reads the model's columns from one file, in the cell formats that its rows have shown so far."""

    def __init__(self, file_table: FileTable, reader: RowReader, columns: list[Column], options: ReadOptions) -> None:
        self.table, self.options = file_table.table, options
        present, id_names = _column_names(file_table, reader), [column.name for column in reader.optional]
        self.positions = require_names([column.name for column in columns], present, file_table.filename or "The file")
        self.id_positions = dict(zip(id_names, find_names(id_names, present), strict=True))
        self.stated = [self.table.stated_formats.get(position, {}) for position in self.positions]
        self.columns = [
            column.with_form(time_format=stated["time_format"]) if "time_format" in stated else column
            for column, stated in zip(columns, self.stated, strict=True)
        ]
        self.statistics = {at: CellStatistics() for at, column in enumerate(columns) if column.type == "number"}
        self.relied_on: dict[int, DecimalMark] = {}

    def read(self, chunk: Chunk, unreadable: dict[str, UnreadableCells], rows_before: int) -> Batch:
        raws = self._raw_columns(chunk)
        columns = self.columns if self.options.decimal else self._with_decimals(chunk)
        cells: dict[str, Cells] = {}
        for raw, column in zip(raws, columns, strict=True):
            cells[column.name], failed = convert(raw, column)
            if len(failed) and column.type == "datetime":
                refuse_other_dates(raw, failed, column, order_was_given=bool(self.options.date_order))
            unreadable[column.name].add(raw, failed, rows_before)
        for name, position in self.id_positions.items():
            if position is not None:
                cells[name] = words(chunk[position], read_id)
        return Batch(len(chunk[0]), cells)

    def _raw_columns(self, chunk: Chunk) -> list[RawColumn]:
        """The model's columns of the chunk. Those of numbers are added to the statistics, and their units checked."""
        raws = [chunk[position] for position in self.positions]
        for at, statistics in self.statistics.items():
            column = self.columns[at]
            if wants_fractions(column, self.table.parse):
                raws[at] = as_fractions(raws[at])
            statistics.add(raws[at], column.form)
            check_units(column, statistics.other_unit(column.form), self.stated[at].get("stated_unit", ""))
        return raws

    def _with_decimals(self, chunk: Chunk) -> list[Column]:
        """The decimal mark belongs to the file: one saved again with semicolons may well have another."""
        delimiter: Any = self.table.parse.get("delimiter")
        marks = {mark for seen in self.statistics.values() for mark in seen.marks}
        resaved = any(seen.marks - {self.columns[at].form.decimal} for at, seen in self.statistics.items())
        columns, searched_all_columns = list(self.columns), False
        for at, seen in self.statistics.items():
            column = columns[at]
            # Where training had points, a lone 1,234 between semicolons shows nothing and has to be asked about.
            doubted = column.form.decimal == "." and "," in (seen.ambiguous_number or "")
            if resaved or doubted or delimiter != column.form.delimiter:
                if seen.ambiguous_number and not marks and not searched_all_columns:
                    marks, searched_all_columns = _marks_in(chunk), True
                columns[at] = column = column.with_form(decimal=seen.decimal(column.name, marks, delimiter))
            if seen.ambiguous_number and self.relied_on.setdefault(at, column.form.decimal) != column.form.decimal:
                raise InputError(
                    f"Column {column.name!r} holds {seen.ambiguous_number!r}, and only rows far below it show the "
                    f"decimal mark. Set the option `decimal` to `{column.form.decimal}`."
                )
        return columns


def _marks_in(chunk: Chunk) -> set[DecimalMark]:
    """The decimal marks of all the columns of numbers, those that the model does not read among them."""
    marks: set[DecimalMark] = set()
    for raw in chunk:
        (statistics := CellStatistics()).add(raw, CellFormat())
        marks |= statistics.marks if statistics.type() == "number" else set()
    return marks


def _with_options(column: Column, options: ReadOptions) -> Column:
    column = with_date_order(column.with_form(decimal=options.decimal or column.form.decimal), options.date_order)
    return with_missing(column, missing_spellings(options.missing))
