"""Files to be scored. The columns keep their training types; only the file's way of writing cells may differ."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from measurefit.arrays import Integers
from measurefit.limits import Limits
from measurefit.problems import InputError, Notice
from measurefit.tables.batch import Batch, Cells
from measurefit.tables.cells.dates import parse_date
from measurefit.tables.cells.words import gap_spellings, tidy
from measurefit.tables.conversion import Unreadable, convert, words
from measurefit.tables.evidence import Evidence
from measurefit.tables.formats.contract import Chunk, Reading
from measurefit.tables.names import find_names, place_name, require_names
from measurefit.tables.raw import RawColumn
from measurefit.tables.schema import Column, ReadOptions, Source
from measurefit.tables.scoring import read_id
from measurefit.tables.uploads import Part, naming, read_parts

_DAY_NUMBER = re.compile(r"[1-6][0-9]{4}([.,][0-9]+)?")
"""A spreadsheet's count of days, from 1927 to 2091."""


class FileReader:
    def __init__(self, columns: list[Column], optional: list[Column], target: str | None, options: ReadOptions) -> None:
        self.columns = [column.with_form(**_overrides(column, options)) for column in columns]
        self.optional, self.target, self.options = optional, target, options
        self.unnamed_columns = next((column.form.unnamed_columns for column in columns), None)
        self.unreadable = [Unreadable() for _ in columns]
        self.rows = 0

    def read(self, sources: Sequence[Source], limits: Limits) -> Iterator[tuple[Batch, list[Notice]]]:
        names = [column.name for column in self.columns]
        reading = Reading(self.options, limits, names, headerless=bool(self.unnamed_columns), scoring=True)
        held, warnings = None, []
        for part in read_parts(sources, reading):
            present = self._names(part)
            needed = require_names(names, present, part.filename or "The file")
            ids = find_names([column.name for column in self.optional], present)
            evidence = [Evidence() for _ in names]
            for chunk in part.chunks():
                if held:
                    yield held, []
                with naming(part.filename):
                    held = self._batch(part, chunk, needed, ids, evidence)
            warnings += part.warnings
        if held is None:
            raise InputError("The file has no rows of data.")
        for column, unreadable in zip(self.columns, self.unreadable, strict=True):
            warnings += unreadable.notices(column)
        yield held, warnings

    def _names(self, part: Part) -> list[str]:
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

    def _batch(
        self, part: Part, chunk: Chunk, needed: list[int], ids: list[int | None], evidence: list[Evidence]
    ) -> Batch:
        raws = [chunk[position] for position in needed]
        columns = self.columns if self.options.decimal else self._with_decimals(part, raws, evidence)
        cells: dict[str, Cells] = {}
        for raw, column, unreadable in zip(raws, columns, self.unreadable, strict=True):
            cells[column.name], rows = convert(raw, column)
            if len(rows) and column.type == "datetime":
                self._refuse_other_dates(raw, rows, column)
            unreadable.add(raw, rows, self.rows)
        for column, position in zip(self.optional, ids, strict=True):
            if position is not None:
                cells[column.name] = words(chunk[position], read_id)
        self.rows += len(chunk[0])
        return Batch(len(chunk[0]), cells)

    def _with_decimals(self, part: Part, raws: list[RawColumn], evidence: list[Evidence]) -> list[Column]:
        """The decimal mark belongs to the file: one saved again with semicolons may well have another."""
        delimiter: Any = part.table.parse.get("delimiter")
        numbers = [position for position, column in enumerate(self.columns) if column.type == "number"]
        for position in numbers:
            evidence[position].add(raws[position], self.columns[position].form)
        marks = {mark for position in numbers for mark in evidence[position].marks}
        resaved = any(evidence[at].marks - {self.columns[at].form.decimal} for at in numbers)
        columns = list(self.columns)
        for position in numbers:
            column, seen = columns[position], evidence[position]
            # Where training had points, a lone 1,234 between semicolons shows nothing and has to be asked about.
            doubted = column.form.decimal == "." and "," in (seen.either_mark or "")
            if resaved or doubted or delimiter != column.form.delimiter:
                columns[position] = column.with_form(decimal=seen.decimal(column.name, marks, delimiter))
        return columns

    def _refuse_other_dates(self, raw: RawColumn, rows: Integers, column: Column) -> None:
        """Such a date is no junk: it shows that its neighbours may be misread too."""
        for text in raw.take(rows).spellings().values.to_pylist():
            if _DAY_NUMBER.fullmatch(tidy(text)):
                raise InputError(
                    f"Column {column.name!r} holds {text!r}, and training had dates there. A spreadsheet writes a date "
                    "so once it has lost its format. Format the column as dates, and save the file again."
                )
            if not self.options.date_order and parse_date(tidy(text), column.form.date_order):
                raise InputError(
                    f"Column {column.name!r} holds {text!r}, and training's dates were written another way. Set the "
                    "option `date_order` to `dmy` or `mdy`."
                )


def _overrides(column: Column, options: ReadOptions) -> dict[str, Any]:
    changes: dict[str, Any] = {"decimal": options.decimal, "date_order": options.date_order}
    if options.missing:
        changes["gaps"] = tuple(sorted({*(gap_spellings(options.missing) or ()), *(column.form.gaps or ())}))
    return {name: value for name, value in changes.items() if value}
