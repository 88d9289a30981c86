"""Workbooks of each kind, written from rows. The ods and xlsb ones have only the parts that hold cells."""

import io
import struct
import zipfile

import openpyxl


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
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def ods(rows):
    """With the million empty rows that LibreOffice writes under a formatted table."""

    def cell(value):
        if value is None:
            return "<table:table-cell/>"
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

    def cell(column, value):
        place = struct.pack("<II", column, 0)
        if isinstance(value, str):
            return record(6, place + text(value))
        return record(4, place + b"\1") if value is True else record(5, place + struct.pack("<d", value))

    cells = b"".join(
        record(0, struct.pack("<I13x", number)) + b"".join(cell(at, x) for at, x in row.items() if x is not None)
        for number, row in rows.items()
    )
    sheet = record(156, struct.pack("<II", 0, 1) + text("rId1") + text("S"))
    return zipped(
        {
            "[Content_Types].xml": "<Types/>",
            "_rels/.rels": '<Relationships><Relationship Id="rId1" Target="xl/workbook.bin" Type="http://schemas.'
            'openxmlformats.org/officeDocument/2006/relationships/officeDocument"/></Relationships>',
            "xl/_rels/workbook.bin.rels": '<Relationships><Relationship Id="rId1" Target="worksheets/sheet1.bin" Type="'
            'http://schemas.openxmlformats.org/officeDocument/2006/relationships/worksheet"/></Relationships>',
            "xl/workbook.bin": record(131) + record(143) + sheet + record(144) + record(132),
            "xl/worksheets/sheet1.bin": record(129) + record(148, bytes(16)) + record(145) + cells + record(146),
        }
    )
