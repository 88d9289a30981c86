"""The interface of a file format: what its reader is given, and the table that it returns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import TypeAlias

import numpy as np

from measurefit.limits import Limits
from measurefit.problems import Notice
from measurefit.tables.cells.numbers import NativeNumber
from measurefit.tables.columns import buffers
from measurefit.tables.columns.raw import RawColumn
from measurefit.tables.formats.files import File
from measurefit.tables.schema import Choices, ColumnType, ReadOptions

Chunk: TypeAlias = list[RawColumn]
"""Consecutive rows of a table, by column."""
Scan: TypeAlias = Callable[[bytes, str, bool, int], Chunk | None]


@dataclass(frozen=True)
class ReadContext:
    """What a format's reader needs besides the file."""

    options: ReadOptions
    limits: Limits
    known_names: Sequence[str] = ()
    """Names to look for in a header, from a model or an earlier file."""
    headerless: bool | None = None
    """Whether the table that those names came from had no header."""
    scoring: bool = False
    """Whether an answer is owed for each row, so that a row of missing values has to keep its place."""
    scan: Scan | None = None
    """A faster way to split delimited text, for a caller that can afford to import it."""


@dataclass
class RawTable:
    """A file's table before type inference: column names, chunks of raw cells, and what the file declares."""

    names: list[str]
    """As written, and empty for a column that has none."""
    chunks: Iterator[Chunk]
    parse: Choices = field(default_factory=dict)
    types: dict[int, ColumnType] = field(default_factory=dict)
    """The types that the file declares, by position."""
    strings: set[int] = field(default_factory=set)
    """The columns that the file declares as strings, which may yet hold dates or amounts."""
    stated_formats: dict[int, dict[str, str]] = field(default_factory=dict)
    """The fields of a column's `CellFormat` that the file states, by position."""
    objects: set[int] = field(default_factory=set)
    """The columns of nested objects, whose fields are columns as well."""
    warnings: list[Notice] = field(default_factory=list)
    """Grows as the chunks are read."""
    open_ended: bool = False
    """Whether the last column of a table with no header may be only a separator at the end of each line."""

    @property
    def headerless(self) -> bool:
        return self.parse.get("header") is False


@dataclass(frozen=True)
class FileFormat:
    """A format's reader, and how to recognise its files."""

    read: Callable[[File, ReadContext], RawTable]
    aliases: tuple[str, ...] = ()
    """Other names for it in the `format` option."""
    magic: tuple[bytes, ...] = ()
    """How a binary file of this format starts."""
    opening: str | None = None
    """A pattern for how a text file of this format starts."""


def chunk_rows(width: int) -> int:
    """How many rows to hold at once as Python objects."""
    return min(max(2_000_000 // max(width, 1), 64), 65_536)


def chunks_of(rows: Iterable[Sequence[str]], width: int) -> Iterator[Chunk]:
    """Rows of this many cells each, gathered into columns."""
    stream = iter(rows)
    while chunk := list(islice(stream, chunk_rows(width))):
        texts = list(chain.from_iterable(zip(*chunk, strict=True)))
        native = np.array([type(text) is NativeNumber for text in texts]) if NativeNumber in map(type, texts) else None
        cells = RawColumn(buffers.from_texts(texts), native)
        yield [cells.slice(position * len(chunk), len(chunk)) for position in range(width)]
