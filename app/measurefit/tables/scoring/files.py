"""Files to be scored. The columns keep their training types; only the file's way of writing cells may differ."""

from collections.abc import Iterator, Sequence
from typing import Any

from measurefit.limits import Limits
from measurefit.problems import InputError, Notice
from measurefit.tables.batch import Batch, Cells
from measurefit.tables.cells.words import missing_spellings, read_id
from measurefit.tables.columns.conversion import Unreadable, convert, words
from measurefit.tables.columns.raw import RawColumn
from measurefit.tables.columns.training_formats import (
    as_fractions,
    check_units,
    refuse_other_dates,
    wants_fractions,
    with_date_order,
    with_missing,
)
from measurefit.tables.formats.contract import Chunk, Reading
from measurefit.tables.formats.reader import FileTable, naming, read_parts
from measurefit.tables.inference.column import TypeEvidence
from measurefit.tables.names import find_names, place_name, require_names
from measurefit.tables.schema import CellFormat, Column, DecimalMark, ReadOptions, SourceFile
from measurefit.tables.scoring.rows import RowReader


def read_files(
    reader: RowReader, sources: Sequence[SourceFile], options: ReadOptions, limits: Limits
) -> Iterator[tuple[Batch, list[Notice]]]:
    """Any file that an upload takes. A cell that cannot be read is missing, and the last batch has the warnings."""
    return FileReader(reader.columns, reader.optional, reader.target, options).read(sources, limits)


class FileReader:
    def __init__(self, columns: list[Column], optional: list[Column], target: str | None, options: ReadOptions) -> None:
        self.columns = [_with_options(column, options) for column in columns]
        self.optional, self.target, self.options = optional, target, options
        self.unnamed_columns = next((column.form.unnamed_columns for column in columns), None)
        self.unreadable = [Unreadable() for _ in columns]
        self.rows = 0

    def read(self, sources: Sequence[SourceFile], limits: Limits) -> Iterator[tuple[Batch, list[Notice]]]:
        names = [column.name for column in self.columns]
        reading = Reading(self.options, limits, names, headerless=bool(self.unnamed_columns), scoring=True)
        held, warnings = None, []
        for part in read_parts(sources, reading):
            present = self._names(part)
            needed = require_names(names, present, part.filename or "The file")
            ids = find_names([column.name for column in self.optional], present)
            forms = _FileForms(part, self.columns, needed, self.options)
            for chunk in part.chunks():
                if held:
                    yield held, []
                with naming(part.filename):
                    held = self._batch(forms.cells(chunk), [None if at is None else chunk[at] for at in ids], chunk)
            warnings += part.warnings
        if held is None:
            raise InputError("The file has no rows of data.")
        for column, unreadable in zip(self.columns, self.unreadable, strict=True):
            warnings += unreadable.notices(column)
        yield held, warnings

    def _names(self, part: FileTable) -> list[str]:
        """With no header, the columns are those of training, with or without the target."""
        if part.table.parse.get("header") is not False or not self.unnamed_columns:
            return part.names
        names = list(map(place_name, range(self.unnamed_columns)))
        if part.table.open_ended and len(part.names) == len(names) + 1:
            return part.names
        for choice in (names, [name for name in names if name != self.target], [c.name for c in self.columns]):
            if len(choice) == len(part.names):
                return sorted(choice, key=names.index)
        raise InputError(
            f"{part.filename} has no header and {len(part.names)} columns, where training had {len(names)}. Give it "
            f"the same columns, or a header with names such as {self.columns[0].name!r}."
        )

    def _batch(self, needed: list[tuple[RawColumn, Column]], ids: list[RawColumn | None], chunk: Chunk) -> Batch:
        cells: dict[str, Cells] = {}
        for (raw, column), unreadable in zip(needed, self.unreadable, strict=True):
            cells[column.name], rows = convert(raw, column)
            if len(rows) and column.type == "datetime":
                refuse_other_dates(raw, rows, column, order_was_given=bool(self.options.date_order))
            unreadable.add(raw, rows, self.rows)
        for column, written in zip(self.optional, ids, strict=True):
            if written is not None:
                cells[column.name] = words(written, read_id)
        self.rows += len(chunk[0])
        return Batch(len(chunk[0]), cells)


class _FileForms:
    """Training's columns as one file writes them, by the rows that it has shown so far."""

    def __init__(self, part: FileTable, columns: list[Column], places: list[int], options: ReadOptions) -> None:
        self.table, self.places, self.options = part.table, places, options
        self.stated = [part.table.forms.get(place, {}) for place in places]
        self.columns = [
            column.with_form(time_format=stated["time_format"]) if "time_format" in stated else column
            for column, stated in zip(columns, self.stated, strict=True)
        ]
        self.evidence = {at: TypeEvidence() for at, column in enumerate(columns) if column.type == "number"}
        self.relied_on: dict[int, DecimalMark] = {}
        """The mark of each column in which a value has depended on it."""

    def cells(self, chunk: Chunk) -> list[tuple[RawColumn, Column]]:
        """Each column's cells, and how to read them."""
        raws = [chunk[place] for place in self.places]
        for at, evidence in self.evidence.items():
            column = self.columns[at]
            if wants_fractions(column, self.table.parse):
                raws[at] = as_fractions(raws[at])
            evidence.add(raws[at], column.form)
            check_units(column, evidence.other_unit(column.form), self.stated[at].get("stated_unit", ""))
        return list(zip(raws, self.columns if self.options.decimal else self._with_decimals(chunk), strict=True))

    def _with_decimals(self, chunk: Chunk) -> list[Column]:
        """The decimal mark belongs to the file: one saved again with semicolons may well have another."""
        delimiter: Any = self.table.parse.get("delimiter")
        marks = {mark for seen in self.evidence.values() for mark in seen.marks}
        resaved = any(seen.marks - {self.columns[at].form.decimal} for at, seen in self.evidence.items())
        columns, has_looked_around = list(self.columns), False
        for at, seen in self.evidence.items():
            column = columns[at]
            # Where training had points, a lone 1,234 between semicolons shows nothing and has to be asked about.
            doubted = column.form.decimal == "." and "," in (seen.either_mark or "")
            if resaved or doubted or delimiter != column.form.delimiter:
                if seen.either_mark and not marks and not has_looked_around:
                    marks, has_looked_around = _marks_in(chunk), True
                columns[at] = column = column.with_form(decimal=seen.decimal(column.name, marks, delimiter))
            if seen.either_mark and self.relied_on.setdefault(at, column.form.decimal) != column.form.decimal:
                raise InputError(
                    f"Column {column.name!r} holds {seen.either_mark!r}, and only rows far below it show the decimal "
                    f"mark. Set the option `decimal` to `{column.form.decimal}`."
                )
        return columns


def _marks_in(chunk: Chunk) -> set[DecimalMark]:
    """The decimal marks of all the columns of numbers, those that the model does not read among them."""
    marks: set[DecimalMark] = set()
    for raw in chunk:
        (evidence := TypeEvidence()).add(raw, CellFormat())
        marks |= evidence.marks if evidence.type() == "number" else set()
    return marks


def _with_options(column: Column, options: ReadOptions) -> Column:
    column = with_date_order(column.with_form(decimal=options.decimal or column.form.decimal), options.date_order)
    return with_missing(column, missing_spellings(options.missing))
