"""Parquet files."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pyarrow as pa

from measurefit.problems import InputError
from measurefit.tables.files import File
from measurefit.tables.formats.contract import Chunk, Format, RawTable, Reading, chunk_rows
from measurefit.tables.raw import RawColumn, from_typed


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"The Parquet file cannot be read: {error}") from None


def read(file: File, reading: Reading) -> RawTable:
    import pyarrow.parquet as pq

    with ExitStack() as stack, _reading():
        table = stack.enter_context(pq.ParquetFile(stack.enter_context(file.on_disk()), pre_buffer=False))
        fields, metadata = table.schema_arrow.names, table.metadata
        reading.limits.enforce("max_columns", len(fields), "columns")
        stated = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
        # A run of equal cells takes no room in the file, and as text each would take two bytes or more.
        file.budget.foresee(max(stated, 2 * metadata.num_rows * len(fields)))
        held = stack.pop_all()
    kept = [position for position, name in enumerate(fields) if not name.startswith("__index_level_")]

    def chunks() -> Iterator[Chunk]:
        with held, _reading():
            for batch in table.iter_batches(batch_size=2 * chunk_rows(len(fields))):
                batch.validate(full=True)
                yield [RawColumn(from_typed(batch.column(position))) for position in kept]

    return RawTable([fields[position] for position in kept], chunks())


FORMAT = Format(read, aliases=("pq",), magic=(b"PAR1\x15",))
