"""Delimited text: CSV, TSV and columns aligned with spaces."""

from collections.abc import Iterator
from itertools import chain, islice
from reprlib import repr as abridged

import numpy as np
import pyarrow as pa
import pyarrow.csv

from measurefit.limits import MIB
from measurefit.problems import InputError, Notice
from measurefit.tables.columns import buffers
from measurefit.tables.columns.raw import RawColumn
from measurefit.tables.formats.dialect import SEP_LINE, Dialect, find_dialect
from measurefit.tables.formats.files import File, lines_of, whole_lines
from measurefit.tables.formats.layout import HEAD_ROWS, filled, find_layout, is_quantity
from measurefit.tables.formats.non_data_rows import drop_non_data_rows
from measurefit.tables.formats.protocol import Chunk, FileFormat, RawTable, ReadContext, chunks_of

_HEAD_BYTES, _HEAD_LINES = 2**17, 8
_LONGEST_QUOTATION = 16 * MIB
_AS_TEXT = pyarrow.csv.ConvertOptions(
    default_column_type=pa.string(), strings_can_be_null=True, null_values=[""], check_utf8=False
)


def block_bytes(width: int) -> int:
    """Each block costs something for each column, so a wide table gets larger ones."""
    return min(max(4 * MIB, width * 2**14), 64 * MIB)


def read(file: File, context: ReadContext) -> RawTable:
    pieces, encoding = file.text(context.options.encoding)
    blocks = whole_lines(pieces, _HEAD_BYTES)
    text = ""
    while len(lines := _head(text)) < _HEAD_LINES and len(text) < 16 * MIB and (block := next(blocks, "")):
        text += block
    if not lines:
        raise InputError("The file is empty.")
    dialect = find_dialect(lines, context)
    skipped = int(bool(SEP_LINE.fullmatch(lines[0])))
    records = list(islice(dialect.records(lines[skipped:]), HEAD_ROWS))
    layout = find_layout([cells for cells, _ in records], context)
    skipped += records[layout.start - 1][1] if layout.start else 0
    body = chain([text[sum(map(len, lines[:skipped])) :]], blocks)
    splitter = _Splitter(dialect, layout.names, skipped, context)
    table = layout.table(splitter.chunks(whole_lines(body, block_bytes(len(layout.names)))))
    table.parse |= {"encoding": encoding, "delimiter": dialect.delimiter}
    splitter.warnings = table.warnings
    return drop_non_data_rows(table, context)


def _head(text: str) -> list[str]:
    """The first whole lines: a few, however long they are."""
    end = count = 0
    while end < len(text) and (end < _HEAD_BYTES or count < _HEAD_LINES) and count < 10 * HEAD_ROWS:
        end, count = text.find("\n", end) + 1 or len(text), count + 1
    return lines_of(text[:end])


class _Splitter:
    """The scanner or else Arrow splits a block in which each line is one row. Any other block is split line by line."""

    def __init__(self, dialect: Dialect, names: list[str], lines_before: int, context: ReadContext) -> None:
        self.dialect, self.width, self.lines_before = dialect, len(names), lines_before
        self.named_width = max((position + 1 for position, name in enumerate(names) if name), default=self.width)
        self.warnings: list[Notice] = []
        self.remarks: list[str] = []
        self.unfinished = ""
        self.blank_is_missing, self.blanks = context.scoring and self.width == 1, 0
        self.scan = context.scan

    def chunks(self, blocks: Iterator[str]) -> Iterator[Chunk]:
        for block in blocks:
            block, self.unfinished = self.unfinished + block, ""
            if chunk := self._split_regular(block):
                yield chunk
            else:
                yield from chunks_of(self._rows(block, final=False), self.width)
                if len(self.unfinished) > _LONGEST_QUOTATION:
                    raise InputError(f"Line {self.lines_before + 1} opens a quotation that does not end.")
        yield from chunks_of(self._rows(self.unfinished, final=True), self.width)
        if self.remarks:
            more = f" and {len(self.remarks) - 5:,} more" if len(self.remarks) > 5 else ""
            message = f"Left out as remarks, not rows: {', '.join(self.remarks[:5])}{more}."
            self.warnings.append(Notice(code="remark_lines", message=message))

    def _split_regular(self, block: str) -> Chunk | None:
        delimiter, has_quotes = self.dialect.delimiter, self.dialect.quoted and '"' in block
        if delimiter == " " or self.blank_is_missing or (has_quotes and f'{delimiter} "' in block):
            return None
        if self.scan and (chunk := self.scan(block.encode(), delimiter, has_quotes, self.width)):
            self.lines_before += len(chunk[0])
            return chunk
        # A quotation that is still open at the end of the block swallows one more row, and so shows in the count.
        data = (block + f'""{delimiter * (self.width - 1)}\n' if has_quotes else block).encode()
        lines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, autogenerate_column_names=True),
                pyarrow.csv.ParseOptions(delimiter=delimiter, quote_char=has_quotes and '"', newlines_in_values=True),
                _AS_TEXT,
            )
        except pa.ArrowInvalid:
            return None
        if table.num_columns != self.width or (has_quotes and table.num_rows != lines):
            return None
        self.lines_before += lines - has_quotes
        return [RawColumn(buffers.as_array(cells)) for cells in table.slice(0, table.num_rows - has_quotes).columns]

    def _rows(self, block: str, final: bool) -> Iterator[list[str]]:
        lines, done = lines_of(block), 0
        for cells, end in self.dialect.records(lines, final):
            if len(cells) == self.width:
                yield from [[""]] * self.blanks
                self.blanks = 0
                yield cells
            elif not cells:
                self.blanks += self.blank_is_missing
            elif row := self._fit_to_width(cells, self.lines_before + done + 1):
                yield row
            done = end
        self.lines_before += done
        self.unfinished = "".join(lines[done:])

    def _fit_to_width(self, cells: list[str], line: int) -> list[str] | None:
        """A row of the wrong length, if it only differs in separators at its end. None for a line that is no row."""
        if not filled(cells):
            return None
        if len(cells) >= self.named_width and not filled(cells[self.width :]):
            return (cells + [""] * self.width)[: self.width]
        if cells[0].startswith(("#", "```")) or (len(cells) == 1 and self.width > 2 and not is_quantity(cells[0])):
            self.remarks.append(f"line {line} ({abridged(cells[0])})")
            return None
        raise InputError(
            f"Line {line} has {len(cells)} cells where the table has {self.width} columns: "
            f"{self.dialect.delimiter.join(cells)[:80]!r}. Mend the line, or set the option `delimiter` if cells "
            f"are not separated by {self.dialect.delimiter!r}."
        )


FORMAT = FileFormat(read, aliases=("tsv", "txt", "text", "delimited"))
