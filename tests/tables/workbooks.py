"""Workbooks of each kind, written from rows. The ods and xlsb ones have only the parts that hold cells."""

import io
import struct
import zipfile
from typing import NamedTuple

import openpyxl
import xlwt


class Shown(NamedTuple):
    """A number, and the code of its format."""

    value: float
    code: str


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)  # Dated 1980, and not by the clock.
    return file.getvalue()


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([cell.value if isinstance(cell, Shown) else cell for cell in row])
            for column, cell in enumerate(row, 1):
                if isinstance(cell, Shown):
                    sheet.cell(sheet.max_row, column).number_format = cell.code
    book.save(file)
    return file.getvalue()


def xls(rows):
    book, file = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("S")
    for number, row in enumerate(rows):
        for column, cell in enumerate(row):
            value, code = cell if isinstance(cell, Shown) else (cell, "General")
            sheet.write(number, column, value, xlwt.easyxf(num_format_str=code))
    book.save(file)
    return file.getvalue()


def ods(rows):
    """With the million empty rows that LibreOffice writes under a formatted table."""

    def cell(value):
        if value is None:
            return "<table:table-cell/>"
        if isinstance(value, Shown):
            kind = "percentage" if "%" in value.code else 'currency" office:currency="EUR'
            return f'<table:table-cell office:value-type="{kind}" office:value="{value.value}"/>'
        kind = {"str": "string", "bool": "boolean", "date": "date"}.get(type(value).__name__, "float")
        attribute = "value" if kind == "float" else f"{kind}-value"
        return f'<table:table-cell office:value-type="{kind}" office:{attribute}="{value}"/>'.replace("True", "true")

    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    body += '<table:table-row table:number-rows-repeated="1048000">'
    body += '<table:table-cell table:number-columns-repeated="1024"/></table:table-row>'
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f'<office:spreadsheet><table:table table:name="S">{body}</table:table></office:spreadsheet>',
        }
    )


def xlsb(rows):
    """`rows` maps a row's number to its cells by column. A record is a kind and a size, in 7-bit digits, and a body."""

    def record(kind, body=b""):
        return bytes([kind % 128 + 128, kind // 128, len(body)] if kind > 127 else [kind, len(body)]) + body

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16le")

    codes = ["General", *sorted({x.code for row in rows.values() for x in row.values() if isinstance(x, Shown)})]

    def cell(column, value):
        value, code = value if isinstance(value, Shown) else (value, "General")
        place = struct.pack("<II", column, codes.index(code))
        if isinstance(value, str):
            return record(6, place + text(value))
        return record(4, place + b"\1") if value is True else record(5, place + struct.pack("<d", value))

    cells = b"".join(
        record(0, struct.pack("<I13x", number)) + b"".join(cell(at, x) for at, x in row.items() if x is not None)
        for number, row in rows.items()
    )
    sheet = record(156, struct.pack("<II", 0, 1) + text("rId1") + text("S"))
    numbers = range(164, 164 + len(codes))
    formats = b"".join(record(44, struct.pack("<H", n) + text(code)) for n, code in zip(numbers, codes, strict=True))
    styles = b"".join(record(47, struct.pack("<HH12x", 0, number)) for number in numbers)
    count = struct.pack("<I", len(codes))
    return zipped(
        {
            "xl/styles.bin": record(615, count) + formats + record(616) + record(617, count) + styles + record(618),
            "[Content_Types].xml": "<Types/>",
            "_rels/.rels": '<Relationships><Relationship Id="rId1" Target="xl/workbook.bin" Type="http://schemas.'
            'openxmlformats.org/officeDocument/2006/relationships/officeDocument"/></Relationships>',
            "xl/_rels/workbook.bin.rels": '<Relationships><Relationship Id="rId1" Target="worksheets/sheet1.bin" Type="'
            'http://schemas.openxmlformats.org/officeDocument/2006/relationships/worksheet"/></Relationships>',
            "xl/workbook.bin": record(131) + record(143) + sheet + record(144) + record(132),
            "xl/worksheets/sheet1.bin": record(129) + record(148, bytes(16)) + record(145) + cells + record(146),
        }
    )
