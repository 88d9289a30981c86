"""Parquet files."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import pyarrow as pa

from measurefit.problems import InputError
from measurefit.tables.columns.buffers import Arrow
from measurefit.tables.columns.raw import has_fields, struct_fields, typed_column
from measurefit.tables.formats.files import File
from measurefit.tables.formats.protocol import Chunk, FileFormat, RawTable, ReadContext, chunk_rows
from measurefit.tables.nesting import is_vector

_STRINGS = (pa.string(), pa.large_string(), pa.string_view())


@contextmanager
def _as_input_errors() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"The Parquet file cannot be read: {error}") from None


def read(file: File, context: ReadContext) -> RawTable:
    import pyarrow.parquet as pq

    with ExitStack() as stack, _as_input_errors():
        path = stack.enter_context(file.on_disk())
        # Spark's old timestamps would wrap round as nanoseconds, which reach only from 1677 to 2262.
        source = stack.enter_context(pq.ParquetFile(path, pre_buffer=False, coerce_int96_timestamp_unit="us"))
        schema, metadata = source.schema_arrow, source.metadata
        context.limits.enforce("max_columns", len(schema), "columns")
        stated = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
        # A run of equal cells takes no room in the file, and as text each would take two bytes or more.
        file.budget.require_room(max(stated, 2 * metadata.num_rows * metadata.num_columns))
        columns = [(name, cells.type) for name, cells in _columns(schema.names, [pa.nulls(0, t) for t in schema.types])]
        resources = stack.pop_all()

    def chunks() -> Iterator[Chunk]:
        with resources, _as_input_errors():
            for batch in source.iter_batches(batch_size=2 * chunk_rows(len(columns))):
                batch.validate(full=True)
                yield [typed_column(cells) for _, cells in _columns(batch.schema.names, batch.columns)]

    table = RawTable([name for name, _ in columns], chunks())
    _declare_types(table, [kind for _, kind in columns], _categoricals(schema))
    return table


def _columns(names: list[str], arrays: list[Arrow]) -> Iterator[tuple[str, Arrow]]:
    """Each column but pandas's row numbers, and after a struct its fields."""
    for name, array in zip(names, arrays, strict=True):
        if not name.startswith("__index_level_"):
            yield name, array
            yield from struct_fields(name, array) if has_fields(array.type) else ()


def _categoricals(schema: Any) -> set[str]:
    """Parquet itself forgets that a column of numbers was categorical, and pandas makes a note of it."""
    with suppress(ValueError, TypeError, LookupError):
        return {
            column["name"] for column in schema.pandas_metadata["columns"] if column["pandas_type"] == "categorical"
        }
    return set()


def _declare_types(table: RawTable, kinds: list[Any], categoricals: set[str]) -> None:
    for position, (name, kind) in enumerate(zip(table.names, kinds, strict=True)):
        if pa.types.is_dictionary(kind) or name in categoricals:
            table.types[position] = "category"
        elif has_fields(kind):
            table.objects.add(position)
        elif _is_vector(kind):
            table.types[position] = "vector"
        elif kind in _STRINGS:
            table.strings.add(position)
    # A file of nothing but strings is delimited text in another container, and declares nothing.
    if len(table.strings) == len(kinds):
        table.strings.clear()


def _is_number(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _is_vector(kind: Any) -> bool:
    return pa.types.is_struct(kind) and is_vector(kind.names) and all(_is_number(field.type) for field in kind)


FORMAT = FileFormat(read, aliases=("pq",), magic=(b"PAR1\x15",))
