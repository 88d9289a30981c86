"""The choice of each column's type and form, from the options, the file's declarations and its cells."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple, get_args

from measurefit.problems import InputError
from measurefit.tables.cells.words import gap_spellings
from measurefit.tables.evidence import Evidence
from measurefit.tables.names import require_names
from measurefit.tables.raw import RawColumn
from measurefit.tables.schema import Choices, Column, ColumnType, Form, ReadOptions
from measurefit.tables.uploads import Part


class Plan(NamedTuple):
    type: ColumnType
    form: Form


class Survey:
    def __init__(self, part: Part, options: ReadOptions) -> None:
        self.names, self.options = part.names, options
        self.declared = part.table.types | _declared_types(options.types, part.names)
        self.evidence = [Evidence() for _ in part.names]
        delimiter: Any = part.table.parse.get("delimiter")
        self.form = Form(date_order=options.date_order, gaps=gap_spellings(options.missing), delimiter=delimiter)
        # Columns share their forms, which are slow to make and to compare.
        self._form_with = cache(lambda form=self.form, **changes: form.model_copy(update=changes))

    def watch(self, chunks: Iterator[list[RawColumn]]) -> Iterator[list[RawColumn]]:
        """The same chunks, each added to the evidence as it passes."""
        for chunk in chunks:
            for evidence, raw in zip(self.evidence, chunk, strict=True):
                evidence.add(raw, self.form)
            yield chunk

    def plans(self, final: bool) -> list[Plan]:
        """The best reading of the cells so far. Once `final`, what they leave ambiguous is an error."""
        types = [self.declared.get(position) or evidence.type() for position, evidence in enumerate(self.evidence)]
        typed = list(zip(self.names, types, self.evidence, strict=True))
        marks = {mark for _, kind, evidence in typed if kind == "number" for mark in evidence.marks}
        orders = {order for _, kind, evidence in typed if kind == "datetime" for order in evidence.orders}
        form, plans = self._form_with, []
        for name, kind, evidence in typed:
            if evidence.vectors and kind != "vector":
                raise InputError(f"Column {name!r} holds vectors, so the option `types` cannot make it {kind}.")
            try:
                if kind == "number":
                    decimal = self.options.decimal or evidence.decimal(name, marks, self.form.delimiter)
                    plans.append(Plan(kind, form(decimal=decimal, unit=evidence.unit())))
                elif kind == "datetime":
                    plans.append(Plan(kind, form(date_order=self.form.date_order or evidence.date_order(name, orders))))
                else:
                    plans.append(Plan(kind, self.form))
            except InputError:
                if final:
                    raise
                plans.append(Plan(kind, self.form))
        return plans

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
