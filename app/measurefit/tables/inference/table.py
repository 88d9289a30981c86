"""Type inference for a table: an option decides first, then the file's own declaration, then the cells."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from functools import cache
from typing import Any, NamedTuple, get_args

from measurefit.problems import InputError
from measurefit.tables.cells import times
from measurefit.tables.cells.words import missing_spellings
from measurefit.tables.columns.raw import RawColumn
from measurefit.tables.formats.reader import FileTable
from measurefit.tables.inference.column import CellStatistics
from measurefit.tables.inference.dates import choose_first_year, choose_time_format, short_year
from measurefit.tables.names import require_names
from measurefit.tables.schema import (
    Assumption,
    CellFormat,
    Choices,
    Column,
    ColumnType,
    DateOrder,
    DecimalMark,
    ReadOptions,
)

_TEXT: ColumnType = "text"


class InferredType(NamedTuple):
    type: ColumnType
    cell_format: CellFormat


class TypeInference:
    """Observes an upload's chunks, and infers each column's type and cell format."""

    def __init__(self, file_table: FileTable, options: ReadOptions) -> None:
        self.names, self.options, table = file_table.names, options, file_table.table
        asked = _declared_types(options.types, self.names)
        self.objects = table.objects - asked.keys()
        """The nested objects that give way to their fields."""
        whole = tuple(f"{self.names[position]}." for position in table.objects & asked.keys())
        fields = {at for at, name in enumerate(self.names) if name.startswith(whole)} - asked.keys()
        self.hidden = self.objects | fields
        """The columns that are stored, and are not among the dataset's own."""
        self.declared = table.types | dict.fromkeys(self.hidden, _TEXT) | asked
        self.strings = table.strings
        self.statistics = [CellStatistics() for _ in self.names]
        delimiter: Any = table.parse.get("delimiter")
        self.base_format = CellFormat(
            date_order=options.date_order, gaps=missing_spellings(options.missing), delimiter=delimiter
        )
        # Columns share their cell formats, which are slow to make and to compare.
        self._format_with: Callable[..., CellFormat] = cache(
            lambda cell_format=self.base_format, **changes: cell_format.model_copy(update=changes)
        )
        self._marks: set[DecimalMark] = set()
        """The decimal marks that the columns of numbers have shown."""
        self._stated = [
            ({"time_format": times.TEXT} if self.declared.get(at) == "datetime" else {})
            | table.stated_formats.get(at, {})
            for at in range(len(self.names))
        ]

    def observe(self, chunks: Iterator[list[RawColumn]]) -> Iterator[list[RawColumn]]:
        """The same chunks, each added to the statistics as it passes."""
        cell_formats = [self._format_with(**stated) for stated in self._stated]
        for chunk in chunks:
            for statistics, raw, cell_format in zip(self.statistics, chunk, cell_formats, strict=True):
                statistics.add(raw, cell_format)
            yield chunk

    def infer(self, final: bool) -> list[InferredType]:
        """The types that fit the cells so far. Once `final`, an ambiguous decimal mark or date order is an error."""
        types = list(map(self._type, range(len(self.names))))
        typed = list(zip(types, self.statistics, strict=True))
        self._marks = {mark for kind, statistics in typed if kind == "number" for mark in statistics.marks}
        orders = {order for kind, statistics in typed if kind == "datetime" for order in statistics.orders}
        inferred = []
        for position, (kind, statistics) in enumerate(typed):
            if statistics.vectors and kind != "vector":
                name = self.names[position]
                raise InputError(f"Column {name!r} holds vectors, so the option `types` cannot make it {kind}.")
            cell_format = self.base_format
            with nullcontext() if final else suppress(InputError):
                if kind == "number":
                    cell_format = self._number_format(position)
                elif kind == "datetime":
                    cell_format = self._date_format(position, orders)
            inferred.append(InferredType(kind, cell_format))
        return inferred

    def _type(self, position: int) -> ColumnType:
        statistics = self.statistics[position]
        is_code = position in self.strings and statistics.holds_integers()
        return self.declared.get(position) or ("category" if is_code else statistics.type())

    def _decimal_mark(self, position: int) -> DecimalMark:
        name, statistics = self.names[position], self.statistics[position]
        return self.options.decimal or statistics.decimal(name, self._marks, self.base_format.delimiter)

    def _number_format(self, position: int) -> CellFormat:
        decimal, unit = self._decimal_mark(position), self.statistics[position].unit()
        stated_unit = self._stated[position].get("stated_unit", "")
        return self._format_with(decimal=decimal, unit=unit, stated_unit=stated_unit, percent_as_shown=True)

    def _date_format(self, position: int, orders: set[DateOrder]) -> CellFormat:
        name, statistics = self.names[position], self.statistics[position]
        order = self.base_format.date_order or statistics.date_order(name, orders)
        time_format = self._stated[position].get("time_format")
        if time_format == times.TEXT:
            time_format = choose_time_format(name, statistics.numerals, order)
        cell_format = self._format_with(date_order=order, time_format=time_format)
        if years := self._short_years(position, cell_format):
            cell_format = self._format_with(cell_format, first_year=choose_first_year(name, years))
        return cell_format

    def _short_years(self, position: int, cell_format: CellFormat) -> set[int]:
        statistics = self.statistics[position]
        numerals = statistics.numerals if "%y" in (cell_format.time_format or "") else []
        years = (short_year(text, cell_format) for text in numerals)
        return statistics.short_years | {year for year in years if year is not None}

    def assumptions(self, position: int, inferred: InferredType) -> tuple[Assumption, ...]:
        """What the reader chose for this column that neither an option nor the file states."""
        statistics, cell_format, is_date = self.statistics[position], inferred.cell_format, inferred.type == "datetime"
        assumed: dict[Assumption, object] = {
            "decimal": not is_date and not self.options.decimal and len(statistics.marks) != 1,
            "date_order": is_date and not self.options.date_order and cell_format.date_order,
            "first_year": is_date and self._short_years(position, cell_format),
            "time_format": is_date and cell_format.time_format != self._stated[position].get("time_format"),
        }
        return tuple(field for field, is_assumed in assumed.items() if is_assumed)

    def decimal_of_words(self, position: int) -> DecimalMark:
        """The mark of the numbers among a column's words, for a model that reads them as numbers."""
        with suppress(InputError):
            return self._decimal_mark(position)
        return "."

    def choices(self, columns: list[Column]) -> Choices:
        """What `parse` shows about the cells."""
        return {
            "decimal": _commonest([column.form.decimal for column in columns if column.type == "number"]) or ".",
            "date_order": _commonest([column.form.date_order for column in columns if column.type == "datetime"]),
            "missing": self.options.missing,
            "types": self.options.types,
        }


def _commonest(choices: list[str | None]) -> str | None:
    return next((choice for choice, _ in Counter(filter(None, choices)).most_common(1)), None)


def _declared_types(option: str | None, names: list[str]) -> dict[int, ColumnType]:
    """Parse the option `types`, as `name:type,name:type`, where a name may itself hold a comma or a colon."""
    declared: dict[str, Any] = {}
    known, pending = get_args(ColumnType), ""
    for piece in filter(str.strip, (option or "").split(",")):
        name, _, kind = (pending + piece).rpartition(":")
        if name and kind.strip().lower() in known:
            declared[name.strip()], pending = kind.strip().lower(), ""
        else:
            pending += piece + ","
    if pending:
        raise InputError(f"The option `types` has {pending[:-1]!r}. Write `name:type`, with one of {', '.join(known)}.")
    positions = require_names(list(declared), names, "The option `types` does not fit: the file")
    return dict(zip(positions, declared.values(), strict=True))
