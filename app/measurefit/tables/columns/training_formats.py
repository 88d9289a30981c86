"""Reading another table with the cell formats of training: which differences are adopted, and which are refused.

Files to score and stored datasets both follow these rules, so that a row reads the same in either.
"""

import re
from decimal import Decimal

from measurefit.arrays import Integers
from measurefit.problems import InputError
from measurefit.tables.cells.dates import date_candidates
from measurefit.tables.cells.numbers import PLAIN, fits_unit
from measurefit.tables.cells.times import DIGIT_PATTERNS
from measurefit.tables.cells.words import clean_text
from measurefit.tables.columns import buffers
from measurefit.tables.columns.raw import RawColumn
from measurefit.tables.names import fold_case
from measurefit.tables.schema import Choices, Column, DateOrder

_DAY_NUMBER = re.compile(r"[1-6][0-9]{4}([.,][0-9]+)?")
"""A spreadsheet's count of days, from 1927 to 2091."""
_PERCENTAGE = re.compile(rf"({PLAIN})%")


def with_missing(column: Column, spellings: tuple[str, ...] | None) -> Column:
    """The table's own `missing` option adds to the spellings of training, and takes none away."""
    if spellings in (None, ("",), column.form.gaps):
        return column
    return column.with_form(gaps=tuple(sorted({*(spellings or ()), *(column.form.gaps or ())})))


def with_date_order(column: Column, order: DateOrder | None) -> Column:
    """The table's own order, which holds for bare digits such as 01022024 too."""
    if order is None:
        return column
    pattern = column.form.time_format
    by_order = next((by_order for by_order in DIGIT_PATTERNS if pattern in by_order.values()), {})
    return column.with_form(date_order=order, time_format=by_order.get(order, pattern))


def check_units(column: Column, unit: str, stated_unit: str) -> None:
    """`unit` stands beside the table's numbers, and `stated_unit` in its row of units."""
    cell_format = column.form
    trained = cell_format.unit or cell_format.stated_unit
    if not fits_unit(unit, cell_format):
        raise InputError(f"Column {column.name!r} {describe_unit_mismatch(unit, column)}.")
    if (
        trained
        and not unit
        and not fits_unit(stated_unit, cell_format)
        and fold_case(stated_unit) != fold_case(trained)
    ):
        raise InputError(f"Column {column.name!r} {describe_unit_mismatch(stated_unit, column)}.")


def describe_unit_mismatch(unit: str, column: Column) -> str:
    trained = column.form.unit or column.form.stated_unit
    training = f"was in {trained!r}" if trained else "had numbers with no unit"
    return f"is in {unit!r}, and training {training}. Convert the numbers"


def wants_fractions(column: Column, parse: Choices) -> bool:
    """Whether the column was trained on the 0.9 that a workbook holds for 90%, as those of release 0.1.0 were."""
    cell_format = column.form
    return (
        parse.get("format") == "excel"
        and column.type == "number"
        and not (cell_format.unit or cell_format.percent_as_shown)
    )


def as_fractions(raw: RawColumn) -> RawColumn:
    """The same cells, with 0.9 for `90%`."""
    if not buffers.holds(texts := raw.texts(), "%"):
        return raw
    cells = [cell or "" for cell in texts.to_pylist()]
    found = map(_PERCENTAGE.fullmatch, cells)
    # With an exponent, no point can be taken for a mark of thousands.
    cells = [f"{Decimal(match[1]) / 100:e}" if match else cell for cell, match in zip(cells, found, strict=True)]
    return RawColumn(buffers.from_texts(cells), raw.native)


def refuse_other_dates(raw: RawColumn, unreadable: Integers, column: Column, order_was_given: bool) -> None:
    """Refuse unreadable cells that are dates in another format, since their neighbours may be misread too."""
    for text in raw.take(unreadable).encoded().values.to_pylist():
        if _DAY_NUMBER.fullmatch(clean_text(text)):
            raise InputError(
                f"Column {column.name!r} holds {text!r}, and training had dates there. A spreadsheet writes a date "
                "so once it has lost its format. Format the column as dates, and save the file again."
            )
        if not order_was_given and date_candidates(clean_text(text), column.form):
            raise InputError(
                f"Column {column.name!r} holds {text!r}, and training's dates were written another way. Set the "
                "option `date_order` to `dmy` or `mdy`."
            )
