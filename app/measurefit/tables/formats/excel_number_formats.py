"""How a workbook shows its numbers, where that changes what they say: 90%, $5 and 00123.

The library that reads the cells gives only their values, 0.9, 5 and 123.
"""

import io
import re
import struct
import zipfile
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeAlias
from xml.parsers import expat

from measurefit.tables.cells.numbers import CURRENCY, CURRENCY_SIGNS, native_number
from measurefit.tables.cells.words import to_text

_BUILT_IN = {9: "0%", 10: "0.00%"}
_LITERAL = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]|[_*].')
_NO_CURRENCY = re.compile(r"\[(?!\$)[^\]]*\]|\[\$|[_*].")
"""Colours and conditions, the mark that opens a locale, and padding."""
_PLACE = re.compile(r"([A-Z]+)([0-9]+)")
_ROW_HEADER, _NUMBER_FORMAT, _STYLE, _SHEET, _FIRST_CELL_STYLE, _LAST_CELL_STYLE = 0, 44, 47, 156, 617, 618
_CELLS = range(2, 10)
"""With the line above, the kinds of record in an xlsb file."""


class NumberFormat(NamedTuple):
    percent: bool = False
    currency: str = ""
    digits: int = 0
    """The length that an integer is padded to with zeros."""

    def show(self, number: float) -> str:
        """With all the digits that the cell holds."""
        if self.percent:
            return native_number(to_text(float(Decimal(repr(number)) * 100)), after="%")
        return native_number(to_text(number).zfill(self.digits if number >= 0 and not number % 1 else 0), self.currency)


PLAIN = NumberFormat()
FormatsByCell: TypeAlias = dict[tuple[int, int], NumberFormat]
"""By row and column from 0. Plain cells are absent."""
ElementHandler: TypeAlias = Callable[[str, dict[str, str]], None]


def number_formats(path: Path, sheet: str) -> FormatsByCell:
    if not zipfile.is_zipfile(path):
        return _xls(path, sheet)
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        for member, read in (("xl/styles.xml", _xlsx), ("xl/styles.bin", _xlsb), ("content.xml", _ods)):
            if member in names:
                return read(archive, sheet)
    return {}


@lru_cache(maxsize=2**14)
def column_number(letters: str) -> int:
    """From 1 for A."""
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _of_code(code: str) -> NumberFormat:
    """From a code such as `0.0%` or `[$€-407] #,##0`. Its first section is that of positive numbers."""
    bare = _LITERAL.sub("", code).partition(";")[0]
    if "%" in bare:
        return NumberFormat(percent=True)
    if currency := re.search(CURRENCY, _NO_CURRENCY.sub("", code)):
        return NumberFormat(currency=currency[0])
    return NumberFormat(digits=len(code)) if re.fullmatch("00{1,20}", code) else PLAIN


def _of_styles(numbers: list[int], codes: dict[int, str]) -> dict[int, NumberFormat]:
    """The formats that are not plain, by style, from the number of each style's code."""
    formats = {number: _of_code(code) for number, code in (_BUILT_IN | codes).items()}
    return {style: formats[number] for style, number in enumerate(numbers) if formats.get(number, PLAIN) != PLAIN}


def _walk(archive: zipfile.ZipFile, member: str, on_element: ElementHandler) -> None:
    """Give each element's name, without its prefix, and its attributes."""
    parser = expat.ParserCreate()
    parser.StartElementHandler = lambda name, attrs: on_element(name.rpartition(":")[2], attrs)
    with archive.open(member) as stream:
        parser.ParseFile(stream)


def _elements(archive: zipfile.ZipFile, member: str) -> list[tuple[str, dict[str, str]]]:
    found: list[tuple[str, dict[str, str]]] = []
    _walk(archive, member, lambda name, attrs: found.append((name, attrs)))
    return found


def _sheet_member(archive: zipfile.ZipFile, workbook: str, relation: str) -> str:
    targets = {attrs.get("Id"): attrs.get("Target", "") for _, attrs in _elements(archive, f"xl/_rels/{workbook}.rels")}
    return str(PurePosixPath("/xl", targets[relation])).lstrip("/")


def _xlsx(archive: zipfile.ZipFile, sheet: str) -> FormatsByCell:
    codes, numbers, section = {}, [], ""
    for name, attrs in _elements(archive, "xl/styles.xml"):
        if name in ("numFmts", "cellStyleXfs", "cellXfs", "dxfs"):
            section = name
        elif (section, name) == ("numFmts", "numFmt"):
            codes[int(attrs["numFmtId"])] = attrs.get("formatCode", "")
        elif (section, name) == ("cellXfs", "xf"):
            numbers.append(int(attrs.get("numFmtId", 0)))
    if not (styles := {str(style): found for style, found in _of_styles(numbers, codes).items()}):
        return {}
    sheets = {attrs.get("name"): attrs for name, attrs in _elements(archive, "xl/workbook.xml") if name == "sheet"}
    relation = {key.rpartition(":")[2]: value for key, value in sheets[sheet].items()}["id"]
    formats: FormatsByCell = {}
    row = column = 0
    style: NumberFormat | None = None

    def on_element(name: str, attrs: dict[str, str]) -> None:
        nonlocal row, column, style
        if name == "c":
            place, style = _PLACE.fullmatch(attrs.get("r", "")), styles.get(attrs.get("s", "0"))
            row, column = (int(place[2]), column_number(place[1])) if place else (row, column + 1)
        elif name in ("v", "is") and style:
            formats[row - 1, column - 1] = style
        elif name == "row":
            row, column = int(attrs.get("r", row + 1)), 0

    _walk(archive, _sheet_member(archive, "workbook.xml", relation), on_element)
    return formats


def _records(archive: zipfile.ZipFile, member: str) -> Iterator[tuple[int, bytes]]:
    """Each record of an xlsb part is a kind and a size, both in digits of seven bits, and a body."""
    with archive.open(member) as stream:

        def number() -> int:
            value = 0
            for shift in range(0, 28, 7):
                [byte] = stream.read(1)
                value |= (byte & 127) << shift
                if byte < 128:
                    break
            return value

        while stream.peek(1):  # type: ignore[attr-defined]
            yield number(), stream.read(number())


def _strings(body: bytes) -> Iterator[str]:
    while body:
        end = 4 + 2 * int.from_bytes(body[:4], "little")
        yield body[4:end].decode("utf-16le")
        body = body[end:]


def _xlsb(archive: zipfile.ZipFile, sheet: str) -> FormatsByCell:
    codes, numbers, of_cells = {}, [], False
    for kind, body in _records(archive, "xl/styles.bin"):
        if kind == _NUMBER_FORMAT:
            codes[int.from_bytes(body[:2], "little")] = next(_strings(body[2:]), "")
        elif kind in (_FIRST_CELL_STYLE, _LAST_CELL_STYLE):
            of_cells = kind == _FIRST_CELL_STYLE
        elif kind == _STYLE and of_cells:
            numbers.append(int.from_bytes(body[2:4], "little"))
    if not (styles := _of_styles(numbers, codes)):
        return {}
    sheets = (list(_strings(body[8:])) for kind, body in _records(archive, "xl/workbook.bin") if kind == _SHEET)
    relation = {name: relation for relation, name in sheets}[sheet]
    formats, row = {}, 0
    for kind, body in _records(archive, _sheet_member(archive, "workbook.bin", relation)):
        if kind == _ROW_HEADER:
            row = int.from_bytes(body[:4], "little")
        elif kind in _CELLS and (found := styles.get(int.from_bytes(body[4:7], "little"))):
            formats[row, int.from_bytes(body[:4], "little")] = found
    return formats


def _xls(path: Path, sheet: str) -> FormatsByCell:
    import xlrd

    try:
        with xlrd.open_workbook(path, io.StringIO(), formatting_info=True, on_demand=True, ragged_rows=True) as book:
            codes = {number: known.format_str or "" for number, known in book.format_map.items()}
            if not (styles := _of_styles([style.format_key for style in book.xf_list], codes)):
                return {}
            cells = book.sheet_by_name(sheet)
            places = ((row, column) for row in range(cells.nrows) for column in range(cells.row_len(row)))
            return {place: found for place in places if (found := styles.get(cells.cell_xf_index(*place)))}
    except (xlrd.XLRDError, xlrd.compdoc.CompDocError, AssertionError, struct.error) as error:
        raise ValueError(error) from None


def _ods(archive: zipfile.ZipFile, sheet: str) -> FormatsByCell:
    """Each cell states whether it is a percentage or an amount. A row or a cell may stand for several."""
    formats: FormatsByCell = {}
    is_wanted, rows, columns = False, range(0), range(0)

    def on_element(name: str, attrs: dict[str, str]) -> None:
        nonlocal is_wanted, rows, columns
        if name == "table":
            is_wanted, rows = attrs.get("table:name") == sheet, range(0)
        elif name == "table-row":
            rows, columns = range(rows.stop, rows.stop + int(attrs.get("table:number-rows-repeated", 1))), range(0)
        elif is_wanted and name in ("table-cell", "covered-table-cell"):
            columns = range(columns.stop, columns.stop + int(attrs.get("table:number-columns-repeated", 1)))
            found = NumberFormat(
                attrs.get("office:value-type") == "percentage", _sign(attrs.get("office:currency", ""))
            )
            if found != PLAIN and "office:value" in attrs:
                formats.update(((row, column), found) for row in rows for column in columns)

    _walk(archive, "content.xml", on_element)
    return formats


def _sign(currency: str) -> str:
    return CURRENCY_SIGNS.get(currency) or (currency if re.fullmatch(CURRENCY, currency) else "")
