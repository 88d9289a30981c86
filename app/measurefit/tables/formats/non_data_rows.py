"""What people put in a grid besides the table: blank rows, the header again, a total, a saved index."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from measurefit.arrays import Flags
from measurefit.problems import Notice
from measurefit.tables.columns import buffers
from measurefit.tables.formats.contract import Chunk, RawTable, Reading
from measurefit.tables.formats.layout import filled, is_quantity

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_INDEX_NAME = re.compile(r"|Unnamed: 0")


def trim_margins(table: RawTable, reading: Reading) -> RawTable:
    chunks = _rows_of_data(table, reading)
    if not table.parse["header"] or len(table.names) < 2 or not _INDEX_NAME.fullmatch(table.names[0].strip()):
        return replace(table, chunks=chunks)
    first = next(chunks, None)
    index = first[0].slice(0, 1000).array.to_pylist() if first else []
    is_index = len(index) == len(set(index)) and all(cell and cell.strip().isdecimal() for cell in index)
    if is_index:
        table.parse["index_column"] = True
        table.warnings.append(Notice(code="index_column", message="The first column, a saved index, was left out."))
    kept = slice(int(is_index), None)
    forms = {position - is_index: form for position, form in table.forms.items()}
    rows = (chunk[kept] for run in ([first], chunks) for chunk in run if chunk)
    return replace(table, names=table.names[kept], chunks=rows, forms=forms)


def _rows_of_data(table: RawTable, reading: Reading) -> Iterator[Chunk]:
    chunks, repeats, kept_blank, last_blank = iter(table.chunks), 0, 0, 0
    chunk = next(chunks, None)
    while chunk is not None:
        following = next(chunks, None)
        blank = _blank_rows(chunk)
        drop = blank.copy() if not reading.scoring else np.zeros_like(blank)
        for row in _header_rows(chunk, table.names) if table.parse["header"] else ():
            drop[row], repeats = True, repeats + 1
            above = np.flatnonzero(~blank[max(row - 3, 0) : row]) + max(row - 3, 0)
            if len(above) and len(chunk) > 2 and filled(_row(chunk, above[-1])) == 1:
                drop[above[-1] : row] = True  # The title of the next part.
        if following is None and not blank.all():
            last = np.flatnonzero(~blank)[-1]
            drop[last + 1 :] |= len(chunk) > 1
            if _is_total(chunk, last):
                drop[last] = True
                table.warnings.append(Notice(code="total_row", message="The last row, a total, was left out."))
        if reading.scoring and len(chunk) > 1:
            kept_blank, last_blank = kept_blank + int((blank & ~drop).sum()), int((blank & drop).sum())
        if not drop.all():
            keep = np.flatnonzero(~drop)
            yield [column.take(keep) for column in chunk]
        chunk = following
    if kept_blank or last_blank:
        message = f"Rows with no values: {kept_blank:,} scored as gaps, and {last_blank:,} at the end left out."
        table.warnings.append(Notice(code="blank_rows", message=message))
    if repeats:
        message = f"The header comes again further down ({repeats:,}×), and was left out there with any title over it."
        table.warnings.append(Notice(code="repeated_header", message=message))


def _row(chunk: Chunk, row: int) -> list[str]:
    return [column.cell(row) for column in chunk]


def _blank_rows(chunk: Chunk) -> Flags:
    blank = np.ones(len(chunk[0]), np.bool_)
    for column in chunk:
        if column.decimals is None:
            blank &= ~buffers.present(column.array) | buffers.to_flags(pc.ascii_is_space(column.array))
        else:
            blank &= np.isnan(column.plain().values)
        if not blank.any():
            break
    return blank


def _header_rows(chunk: Chunk, names: list[str]) -> list[int]:
    if len(names) < 2 or not (named := [(column, name) for column, name in zip(chunk, names, strict=True) if name]):
        return []
    if any(column.decimals is not None and not is_quantity(name) for column, name in named):
        return []
    same = np.ones(len(chunk[0]), np.bool_)
    for column, name in named:
        # Joined files may each start with a byte-order mark.
        spellings = buffers.from_texts([name, name.strip(), "\ufeff" + name])
        same &= buffers.to_flags(pc.is_in(column.array, spellings))
        if not same.any():
            break
    rows: list[int] = np.flatnonzero(same).tolist()
    return rows


def _is_total(chunk: Chunk, row: int) -> bool:
    """Whether the row has the word for a total, which no other row has there, and else only numbers."""
    cells = ((column, text) for column in chunk if (text := column.cell(row)))
    column, word = next(cells)
    if not row or not _TOTAL.fullmatch(word.strip()) or not all(is_quantity(text) for _, text in cells):
        return False
    return bool(pc.sum(pc.is_in(column.array, buffers.from_texts([word])).cast(pa.int64())).as_py() == 1)
