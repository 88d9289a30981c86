"""The tables in an upload's files, in whatever format and packing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from measurefit.problems import InputError, Notice
from measurefit.tables.formats import FORMATS, format_of
from measurefit.tables.formats.contract import Chunk, RawTable, Reading
from measurefit.tables.formats.files import Budget, File, unpack
from measurefit.tables.names import unique_names
from measurefit.tables.schema import SourceFile

MOST_ROWS = 2**17
"""In a chunk, and so in a row group and a batch."""


@dataclass(frozen=True)
class FileTable:
    """One file's table."""

    filename: str
    names: list[str]
    """Unique, and never empty."""
    table: RawTable

    def chunks(self) -> Iterator[Chunk]:
        with naming(self.filename):
            for chunk in self.table.chunks:
                rows = len(chunk[0])
                for start in range(0, rows, MOST_ROWS):
                    yield chunk if rows <= MOST_ROWS else [column.slice(start, MOST_ROWS) for column in chunk]

    @property
    def warnings(self) -> list[Notice]:
        return self.table.warnings


@contextmanager
def naming(filename: str) -> Iterator[None]:
    """Say which file an error is about."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{filename}: {error}" if filename else str(error)) from None


def read_parts(sources: Sequence[SourceFile], reading: Reading) -> Iterator[FileTable]:
    """Each file's table. Read its chunks before asking for the next."""
    if not sources:
        raise InputError("No file was given.")
    reading.limits.enforce("max_upload_bytes", sum(source.path.stat().st_size for source in sources), "bytes")
    budget = Budget(reading.limits)
    for source in sources:
        for file in _files(source, budget):
            with naming(file.name):
                part = _read_part(file, reading)
            yield part
            budget.spent += file.size
            if not reading.known_names:
                reading = replace(reading, known_names=part.names, headerless=part.table.parse.get("header") is False)


def _files(source: SourceFile, budget: Budget) -> Iterator[File]:
    with naming(source.filename):
        yield from unpack(source, budget)


def _read_part(file: File, reading: Reading) -> FileTable:
    kind = format_of(file, reading.options)
    table = FORMATS[kind].read(file, reading)
    if not table.names:
        raise InputError("The file has no columns.")
    reading.limits.enforce("max_columns", len(table.names), "columns")
    table.parse = {"format": kind, "compression": file.compression} | table.parse
    names, warnings = unique_names(table.names)
    table.warnings += warnings
    return FileTable(file.name, names, table)
