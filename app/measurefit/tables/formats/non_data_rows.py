"""Non-data rows in delimited text and workbooks: blank rows, repeated headers and a last row of totals."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from measurefit.arrays import Flags
from measurefit.problems import Notice
from measurefit.tables.columns import buffers
from measurefit.tables.formats.layout import filled, is_quantity
from measurefit.tables.formats.protocol import Chunk, RawTable, ReadContext

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_INDEX_NAME = re.compile(r"|Unnamed: 0")


def drop_non_data_rows(table: RawTable, context: ReadContext) -> RawTable:
    """The table without its non-data rows, and without a first column that is a saved index."""
    chunks = _data_rows(table, context)
    if table.headerless or len(table.names) < 2 or not _INDEX_NAME.fullmatch(table.names[0].strip()):
        return replace(table, chunks=chunks)
    first = list(islice(chunks, 1))
    index = first[0][0].slice(0, 1000).array.to_pylist() if first else []
    chunks = chain(first, chunks)
    if len(index) > len(set(index)) or not all(cell and cell.strip().isdecimal() for cell in index):
        return replace(table, chunks=chunks)
    table.parse["index_column"] = True
    table.warnings.append(Notice(code="index_column", message="The first column, a saved index, was left out."))
    stated = {position - 1: fields for position, fields in table.stated_formats.items()}
    return replace(table, names=table.names[1:], chunks=(chunk[1:] for chunk in chunks), stated_formats=stated)


def _data_rows(table: RawTable, context: ReadContext) -> Iterator[Chunk]:
    """Blank rows are dropped, except when scoring, where only those at the end are."""
    repeats = kept_blank = last_blank = 0
    for chunk, following in pairwise(chain(table.chunks, [[]])):
        blank = _blank_rows(chunk)
        drop = np.zeros_like(blank) if context.scoring else blank.copy()
        for row in [] if table.headerless else _header_rows(chunk, table.names):
            drop[_title_row(chunk, blank, row) : row + 1] = True
            repeats += 1
        if not following and not blank.all():
            last = np.flatnonzero(~blank)[-1]
            drop[last + 1 :] |= len(chunk) > 1
            if _is_total(chunk, last):
                drop[last] = True
                table.warnings.append(Notice(code="total_row", message="The last row, a total, was left out."))
        if context.scoring and len(chunk) > 1:
            kept_blank, last_blank = kept_blank + int((blank & ~drop).sum()), int((blank & drop).sum())
        if not drop.all():
            keep = np.flatnonzero(~drop)
            yield [column.take(keep) for column in chunk]
    if kept_blank or last_blank:
        message = f"Rows with no values: {kept_blank:,} scored as missing, and {last_blank:,} at the end left out."
        table.warnings.append(Notice(code="blank_rows", message=message))
    if repeats:
        message = f"The header comes again further down ({repeats:,}×), and was left out there with any title over it."
        table.warnings.append(Notice(code="repeated_header", message=message))


def _title_row(chunk: Chunk, blank: Flags, header_row: int) -> int:
    """The row of the title just above a repeated header, or the header's own row if it has none."""
    above = [row for row in range(max(header_row - 3, 0), header_row) if not blank[row]]
    has_title = above and len(chunk) > 2 and filled([column.cell(above[-1]) for column in chunk]) == 1
    return above[-1] if has_title else header_row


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
