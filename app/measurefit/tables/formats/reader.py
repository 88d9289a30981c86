"""The entry point of this package: unpack an upload's files, detect their formats and read their tables."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from measurefit.problems import InputError
from measurefit.tables.formats import FORMATS, format_of
from measurefit.tables.formats.files import File, UnpackBudget, unpack
from measurefit.tables.formats.protocol import Chunk, RawTable, ReadContext
from measurefit.tables.names import unique_names
from measurefit.tables.schema import SourceFile

MAX_CHUNK_ROWS = 2**17
"""In a chunk, and so in a row group and a batch."""


@dataclass(frozen=True)
class FileTable:
    """One file's table."""

    filename: str
    names: list[str]
    """Unique, and never empty."""
    table: RawTable

    def chunks(self) -> Iterator[Chunk]:
        with errors_in_file(self.filename):
            for chunk in self.table.chunks:
                rows = len(chunk[0])
                for start in range(0, rows, MAX_CHUNK_ROWS):
                    yield chunk if rows <= MAX_CHUNK_ROWS else [column.slice(start, MAX_CHUNK_ROWS) for column in chunk]


@contextmanager
def errors_in_file(filename: str) -> Iterator[None]:
    """Put the file's name before the message of an InputError."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{filename}: {error}" if filename else str(error)) from None


def read_tables(sources: Sequence[SourceFile], context: ReadContext) -> Iterator[FileTable]:
    """Each file's table. Read its chunks before asking for the next."""
    if not sources:
        raise InputError("No file was given.")
    context.limits.enforce("max_upload_bytes", sum(source.path.stat().st_size for source in sources), "bytes")
    budget = UnpackBudget(context.limits)
    for source in sources:
        for file in _files(source, budget):
            with errors_in_file(file.name):
                file_table = _read_table(file, context)
            yield file_table
            budget.spent += file.size
            if not context.known_names:
                context = replace(context, known_names=file_table.names, headerless=file_table.table.headerless)


def _files(source: SourceFile, budget: UnpackBudget) -> Iterator[File]:
    with errors_in_file(source.filename):
        yield from unpack(source, budget)


def _read_table(file: File, context: ReadContext) -> FileTable:
    kind = format_of(file, context.options)
    table = FORMATS[kind].read(file, context)
    if not table.names:
        raise InputError("The file has no columns.")
    context.limits.enforce("max_columns", len(table.names), "columns")
    table.parse = {"format": kind, "compression": file.compression} | table.parse
    names, warnings = unique_names(table.names)
    table.warnings += warnings
    return FileTable(file.name, names, table)
