"""A stored column as a model reads it. Where the upload chose otherwise than training did, its text is read again."""

from collections.abc import Sequence
from typing import NamedTuple

from measurefit.arrays import Flags
from measurefit.problems import InputError
from measurefit.tables.batch import Cells
from measurefit.tables.cells import NOUNS, times
from measurefit.tables.columns.conversion import UnreadableCells, convert
from measurefit.tables.columns.raw import RawColumn
from measurefit.tables.columns.training_formats import (
    as_fractions,
    check_units,
    refuse_other_dates,
    wants_fractions,
    with_date_order,
    with_missing,
)
from measurefit.tables.schema import Column, TableInfo

WORDS = ("category", "text")


class StoredColumnReader(NamedTuple):
    """How to read one stored column as the column that a model wants."""

    stored: Column
    wanted: Column
    """The model's column, with the fields of its cell format that the stored table decides."""
    as_fractions: bool = False

    @property
    def takes_stored_values(self) -> bool:
        """Whether the upload's numbers or dates are those that the text would give."""
        stored, cell_format = self.stored, self.wanted.form
        if stored.type != self.wanted.type or stored.type not in ("number", "datetime") or self.as_fractions:
            return False
        if stored.form is cell_format:
            return True
        fields = ["gaps", *(stored.text.assumed if stored.text else ())]
        fields += ["unit", "truth", "time_format"] if stored.unreadable else []
        return all(getattr(stored.form, field) == getattr(cell_format, field) for field in fields)

    def read(self, raw: RawColumn, had_value: Flags, rows_before: int) -> Cells:
        """A cell that cannot be read is an error, unless the upload has warned of it already."""
        wanted = self.wanted
        cells, unreadable = convert(as_fractions(raw) if self.as_fractions else raw, wanted)
        if len(unreadable) and wanted.type == "datetime":
            refuse_other_dates(raw, unreadable, wanted, _order_was_given(self.stored))
        if len(lost := unreadable[had_value[unreadable]]):
            lost_cells = UnreadableCells()
            lost_cells.add(raw, lost, rows_before)
            advice = f" To take them as missing, upload the file with the option `types={wanted.name}:{wanted.type}`."
            raise InputError(lost_cells.describe(wanted) + advice * (self.stored.type != wanted.type))
        return cells


def column_readers(own: Sequence[Column], wanted: Sequence[Column], info: TableInfo) -> list[StoredColumnReader]:
    """Raises InputError where the stored columns cannot be read as the wanted ones."""
    pairs = list(zip(own, wanted, strict=True))
    # One column that shows another decimal mark than in training shows that the whole file was saved another way.
    resaved = any(
        column.type == "number" and _shows_its_mark(stored) and stored.form.decimal != column.form.decimal
        for stored, column in pairs
    )
    return [
        StoredColumnReader(stored, column) if column is stored else _column_reader(stored, column, info, resaved)
        for stored, column in pairs
    ]


def _column_reader(stored: Column, wanted: Column, info: TableInfo, resaved: bool) -> StoredColumnReader:
    _check_types(stored, wanted, info.rows)
    wanted, stored_format = with_missing(wanted, stored.form.gaps), stored.form
    fractions = stored.text is not None and wants_fractions(wanted, info.parse) and stored_format.unit == "%"
    if wanted.type == "number":
        check_units(wanted, "" if fractions else stored_format.unit, stored_format.stated_unit)
        if stored.text and (resaved or _shows_its_mark(stored) or stored_format.delimiter != wanted.form.delimiter):
            wanted = wanted.with_form(decimal=stored_format.decimal)
    elif wanted.type == "datetime":
        if _order_was_given(stored) or not (wanted.form.date_order or "%" in (wanted.form.time_format or "")):
            wanted = with_date_order(wanted, stored_format.date_order)
        is_stated = stored_format.time_format != times.TEXT and stored.text and "time_format" not in stored.text.assumed
        if stored_format.time_format and (is_stated or wanted.form.time_format in (None, times.TEXT)):
            wanted = wanted.with_form(time_format=stored_format.time_format)
    return StoredColumnReader(stored, wanted, fractions)


def _order_was_given(stored: Column) -> bool:
    """Whether the upload had the option `date_order`."""
    return bool(stored.form.date_order) and not (stored.text and "date_order" in stored.text.assumed)


def _shows_its_mark(stored: Column) -> bool:
    return stored.text is not None and stored.type != "datetime" and "decimal" not in stored.text.assumed


def _check_types(stored: Column, wanted: Column, rows: int) -> None:
    """Words can be read as any type, and numbers and dates as words. Only in a time format is a number a date."""
    if stored.type == wanted.type or stored.type in WORDS or stored.missing - stored.unreadable == rows:
        return
    date = stored if stored.type == "datetime" else wanted
    if {stored.type, wanted.type} == {"number", "datetime"} and date.form.time_format:
        return
    if wanted.type not in WORDS or stored.type == "vector":
        raise InputError(
            f"Column {stored.name!r} is of type {stored.type}, and each cell has to be {NOUNS[wanted.type]}."
        )
    if stored.unreadable and stored.text is None:
        raise InputError(
            f"Column {stored.name!r} was read as type {stored.type}, which lost its words, and is needed as "
            f"{wanted.type}. Upload the file again."
        )
