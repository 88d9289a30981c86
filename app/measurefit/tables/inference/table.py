"""The choice of each column's type and form, from the options, the file's declarations and its cells."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, get_args

from measurefit.problems import InputError
from measurefit.tables.cells import times
from measurefit.tables.cells.words import missing_spellings
from measurefit.tables.columns.raw import RawColumn
from measurefit.tables.formats.reader import FileTable
from measurefit.tables.inference.column import TypeEvidence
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


class ColumnReading(NamedTuple):
    type: ColumnType
    form: CellFormat


class TypeInference:
    def __init__(self, part: FileTable, options: ReadOptions) -> None:
        self.names, self.options, table = part.names, options, part.table
        asked = _declared_types(options.types, part.names)
        self.objects = table.objects - asked.keys()
        """The nested objects that give way to their fields."""
        whole = tuple(f"{part.names[position]}." for position in table.objects & asked.keys())
        fields = {at for at, name in enumerate(part.names) if name.startswith(whole)} - asked.keys()
        self.hidden = self.objects | fields
        """The columns that are stored, and are not among the dataset's own."""
        self.declared = table.types | dict.fromkeys(self.hidden, _TEXT) | asked
        self.strings = table.strings
        self.evidence = [TypeEvidence() for _ in part.names]
        delimiter: Any = table.parse.get("delimiter")
        self.form = CellFormat(
            date_order=options.date_order, gaps=missing_spellings(options.missing), delimiter=delimiter
        )
        # Columns share their forms, which are slow to make and to compare.
        self._form_with: Callable[..., CellFormat] = cache(
            lambda form=self.form, **changes: form.model_copy(update=changes)
        )
        self._marks: set[DecimalMark] = set()
        """The decimal marks that the columns of numbers have shown."""
        self._stated = [
            ({"time_format": times.TEXT} if self.declared.get(at) == "datetime" else {}) | table.forms.get(at, {})
            for at in range(len(part.names))
        ]

    def watch(self, chunks: Iterator[list[RawColumn]]) -> Iterator[list[RawColumn]]:
        """The same chunks, each added to the evidence as it passes."""
        forms = [self._form_with(**stated) for stated in self._stated]
        for chunk in chunks:
            for evidence, raw, form in zip(self.evidence, chunk, forms, strict=True):
                evidence.add(raw, form)
            yield chunk

    def plans(self, final: bool) -> list[ColumnReading]:
        """The best reading of the cells so far. Once `final`, what they leave ambiguous is an error."""
        types = list(map(self._type, range(len(self.names))))
        typed = list(zip(self.names, types, self.evidence, strict=True))
        self._marks = {mark for _, kind, evidence in typed if kind == "number" for mark in evidence.marks}
        orders = {order for _, kind, evidence in typed if kind == "datetime" for order in evidence.orders}
        plans = []
        for position, (name, kind, evidence) in enumerate(typed):
            if evidence.vectors and kind != "vector":
                raise InputError(f"Column {name!r} holds vectors, so the option `types` cannot make it {kind}.")
            try:
                if kind == "number":
                    plans.append(ColumnReading(kind, self._number_form(position)))
                elif kind == "datetime":
                    plans.append(ColumnReading(kind, self._date_form(position, orders)))
                else:
                    plans.append(ColumnReading(kind, self.form))
            except InputError:
                if final:
                    raise
                plans.append(ColumnReading(kind, self.form))
        return plans

    def _type(self, position: int) -> ColumnType:
        evidence = self.evidence[position]
        is_code = position in self.strings and evidence.holds_integers()
        return self.declared.get(position) or ("category" if is_code else evidence.type())

    def _number_form(self, position: int) -> CellFormat:
        evidence = self.evidence[position]
        decimal = self.options.decimal or evidence.decimal(self.names[position], self._marks, self.form.delimiter)
        stated_unit = self._stated[position].get("stated_unit", "")
        return self._form_with(decimal=decimal, unit=evidence.unit(), stated_unit=stated_unit, percent_as_shown=True)

    def _date_form(self, position: int, orders: set[DateOrder]) -> CellFormat:
        name, evidence = self.names[position], self.evidence[position]
        order = self.form.date_order or evidence.date_order(name, orders)
        time_format = self._stated[position].get("time_format")
        if time_format == times.TEXT:
            time_format = choose_time_format(name, evidence.numerals, order)
        form = self._form_with(date_order=order, time_format=time_format)
        if years := self._short_years(position, form):
            form = self._form_with(form, first_year=choose_first_year(name, years))
        return form

    def _short_years(self, position: int, form: CellFormat) -> set[int]:
        evidence = self.evidence[position]
        numerals = evidence.numerals if "%y" in (form.time_format or "") else []
        return evidence.short_years | {year for text in numerals if (year := short_year(text, form)) is not None}

    def assumptions(self, position: int, plan: ColumnReading) -> tuple[Assumption, ...]:
        """What the reader chose for this column that neither an option nor the file states."""
        evidence, form, is_date = self.evidence[position], plan.form, plan.type == "datetime"
        assumed: dict[Assumption, object] = {
            "decimal": not is_date and not self.options.decimal and len(evidence.marks) != 1,
            "date_order": is_date and not self.options.date_order and form.date_order,
            "first_year": is_date and self._short_years(position, form),
            "time_format": is_date and form.time_format != self._stated[position].get("time_format"),
        }
        return tuple(field for field, is_assumed in assumed.items() if is_assumed)

    def decimal_of_words(self, position: int) -> DecimalMark:
        """The mark of the numbers among a column's words, for a model that reads them as numbers."""
        with suppress(InputError):
            return self.options.decimal or self.evidence[position].decimal("", self._marks, self.form.delimiter)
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
    """From `name:type,name:type`, where a name may itself hold a comma or a colon."""
    declared: dict[str, Any] = {}
    held = ""
    for piece in filter(str.strip, (option or "").split(",")):
        name, _, kind = (held + piece).rpartition(":")
        if name and kind.strip().lower() in get_args(ColumnType):
            declared[name.strip()], held = kind.strip().lower(), ""
        else:
            held += piece + ","
    if held:
        raise InputError(
            f"The option `types` has {held[:-1]!r}. Write `name:type`, with one of {', '.join(get_args(ColumnType))}."
        )
    positions = require_names(list(declared), names, "The option `types` does not fit: the file")
    return dict(zip(positions, declared.values(), strict=True))
