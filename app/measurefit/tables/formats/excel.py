"""Workbooks: xlsx, xls, xlsb and ods."""

import re
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

from measurefit.limits import MIB
from measurefit.problems import InputError, Notice
from measurefit.tables.cells.numbers import native_number
from measurefit.tables.cells.words import to_text
from measurefit.tables.formats.excel_number_formats import FormatsByCell, NumberFormat, column_number, number_formats
from measurefit.tables.formats.files import DAMAGE, File, UnpackBudget, open_zip
from measurefit.tables.formats.layout import HEAD_ROWS, find_layout
from measurefit.tables.formats.non_data_rows import drop_non_data_rows
from measurefit.tables.formats.protocol import FileFormat, RawTable, ReadContext, chunks_of
from measurefit.tables.formats.unsupported import not_a_table

_CELL_BYTES = 256
"""What a cell counts against the limit on unpacked bytes. A sheet is held in memory, so it counts for more."""
_FRACTION = re.compile(r"-?0[.,][0-9]+|[01]")
_REFERENCE = re.compile(rb"""c\s[^<>]*?\br=["']([A-Z]{1,7})([0-9]{1,10})["'][^<>/]*>""")


def read(file: File, context: ReadContext) -> RawTable:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with file.on_disk() as path, path.open("rb") as stream:
            if zipfile.is_zipfile(path):
                _check_extent(path, file.budget)
            sheet, warnings = _choose_sheet(CalamineWorkbook.from_filelike(stream), context)
            file.budget.require_room(sheet.height * sheet.width * _CELL_BYTES)
            formats = number_formats(path, sheet.name)
    except InputError:
        raise
    except (CalamineError, *DAMAGE, ExpatError, RuntimeError, OSError, ValueError, LookupError) as error:
        raise InputError(
            f"The workbook cannot be read ({error}). It may be damaged, have a password, or have a stray cell far from "
            "its table. Save the sheet as CSV."
        ) from None
    except BaseException as error:
        # The library's panics are not Exceptions, and their class cannot be imported.
        if type(error).__name__ != "PanicException":
            raise
        raise InputError("The workbook is damaged.") from None
    rows = _rows(sheet, formats)
    head = list(islice(rows, HEAD_ROWS))
    layout = find_layout(head, context)
    table = layout.table(chunks_of(chain(head[layout.start :], rows), len(layout.names)))
    table.parse["sheet"] = sheet.name
    table.warnings += warnings
    return drop_non_data_rows(table, context)


def _check_extent(path: Path, budget: UnpackBudget) -> None:
    """Hold each xlsx sheet's rectangle of cells to the limit, before the library allocates it."""
    with open_zip(path, budget) as archive:
        if any(name.startswith(("word/", "ppt/")) for name in archive.namelist()):
            raise not_a_table("It is a document or a presentation.")
        for name in archive.namelist():
            if name.endswith(".xml") and "sheet" in name.lower():
                height = width = 0
                with archive.open(name) as sheet:
                    while block := sheet.read(4 * MIB) + sheet.readline(256):
                        if references := _REFERENCE.findall(block):
                            columns, rows = map(set, zip(*references, strict=True))
                            height = max(height, *map(int, rows))
                            width = max(width, *(column_number(letters.decode()) for letters in columns))
                budget.require_room(height * width * _CELL_BYTES)


def _rows(sheet: Any, formats: FormatsByCell) -> Iterator[list[str]]:
    """From the sheet's first row, and its first column that has a cell."""
    for row, cells in enumerate(sheet.iter_rows(preserve_errors=True) if sheet.height else ()):
        texts = list(map(_text, cells))
        for column, cell in enumerate(cells, sheet.start[1]) if formats else ():
            if (shown := formats.get((row, column))) and (number := _number(cell, shown)) is not None:
                texts[column - sheet.start[1]] = shown.show(number)
        yield texts


def _number(cell: Any, shown: NumberFormat) -> float | None:
    """A fraction that was pasted as text into a column of percentages is one of them."""
    if shown.percent and type(cell) is str and _FRACTION.fullmatch(cell):
        return float(cell.replace(",", "."))
    return cell if type(cell) in (int, float) else None


def _text(cell: Any) -> str:
    """An error such as #DIV/0! keeps its text in `value`."""
    return native_number(to_text(cell)) if type(cell) is float else to_text(getattr(cell, "value", cell))


def _choose_sheet(workbook: Any, context: ReadContext) -> tuple[Any, list[Notice]]:
    """The sheet that the option names, else the first that is not just notes beside a far larger one."""
    names, wanted = workbook.sheet_names, context.options.sheet
    if wanted is not None:
        choices = {str(number): name for number, name in enumerate(names, 1)} | {name.lower(): name for name in names}
        if wanted.lower() not in choices:
            raise InputError(f"The option `sheet` is {wanted!r}, and the sheets are {', '.join(map(repr, names))}.")
        return workbook.get_sheet_by_name(choices[wanted.lower()], load_merged_cells=False), []
    sizes = {}
    first = None
    for metadata in workbook.sheets_metadata:
        if str(metadata.visible).endswith(".Visible") and str(metadata.typ).endswith(".WorkSheet"):
            sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
            sizes[metadata.name] = sheet.height * sheet.width * (1 if sheet.width > 1 else 0.01)
            if first is None or sizes[metadata.name] > 10 * sizes[first.name]:
                first = sheet
    if first is None:
        raise InputError("The workbook has no sheet of cells.")
    if not (others := [repr(name) for name, size in sizes.items() if size and name != first.name]):
        return first, []
    message = f"Read the sheet {first.name!r}, and not {', '.join(others)}. The option `sheet` chooses another."
    return first, [Notice(code="other_sheets", message=message)]


FORMAT = FileFormat(read, aliases=("xlsx", "xls", "xlsm", "xlsb", "ods"), magic=(b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))
