"""Arrow arrays to and from NumPy and Python, through their buffers.

`pa.array` and `Array.to_numpy` import pandas wherever it is installed, which adds a third to a cold start.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from measurefit.arrays import Flags, Integers, SparseRows

Arrow: TypeAlias = Any
"""A `pyarrow.Array`."""

TEXT, NUMBER, TIMESTAMP = pa.string(), pa.float64(), pa.timestamp("us")
VECTOR = pa.map_(pa.int32(), NUMBER)


def _bits(buffer: Any, array: Arrow) -> Flags:
    byte, bit = divmod(array.offset, 8)
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8)[byte:], count=bit + len(array), bitorder="little")
    return bits[bit:].view(np.bool_)


def bitmap(flags: Flags) -> Any:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def present(array: Arrow) -> Flags:
    """Where the array is not null."""
    return _bits(array.buffers()[0], array) if array.null_count else np.ones(len(array), np.bool_)


def to_flags(array: Arrow) -> Flags:
    """A boolean array, with null as false."""
    return _bits(array.buffers()[1], array) & present(array) if len(array) else np.zeros(0, np.bool_)


def to_numpy(array: Arrow, dtype: type[np.generic], null: float = 0) -> NDArray[Any]:
    """A read-only view of an array of this type, or a copy where it has nulls to fill."""
    values = np.frombuffer(array.buffers()[1] or b"", dtype, array.offset + len(array))[array.offset :]
    return np.where(present(array), values, null) if array.null_count else values


def from_numpy(values: NDArray[Any], valid: Flags | None = None) -> Arrow:
    data = bitmap(values) if values.dtype == np.bool_ else pa.py_buffer(np.ascontiguousarray(values))
    kind = NUMBER if values.dtype == np.float64 else pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None if valid is None else bitmap(valid), data])


def text_bytes(array: Arrow) -> tuple[Integers, Integers]:
    """A text array's offsets, and the bytes that they point into."""
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(array) + 1, 4 * array.offset)
    return bounds, np.frombuffer(data or b"", np.uint8)


def from_text_bytes(offsets: Integers, data: Integers) -> Arrow:
    """A text array in which the empty cells are null."""
    valid = bitmap(offsets[1:] > offsets[:-1])
    return pa.Array.from_buffers(TEXT, len(offsets) - 1, [valid, pa.py_buffer(offsets), pa.py_buffer(data)])


def holds(array: Arrow, character: str) -> bool:
    """Whether any cell of a text array has this ASCII character."""
    offsets, data = text_bytes(array)
    return ord(character) in data[offsets[0] : offsets[-1]]


def from_texts(texts: Sequence[str], empty_is_null: bool = True) -> Arrow:
    joined = "".join(texts)
    encoded: Sequence[str | bytes] = texts if joined.isascii() else [text.encode(errors="replace") for text in texts]
    lengths = np.fromiter(map(len, encoded), np.int32, len(texts))
    offsets = np.concatenate([[0], lengths]).cumsum(dtype=np.int32)
    valid = bitmap(lengths > 0) if empty_is_null else None
    data = pa.py_buffer(joined.encode(errors="replace"))
    return pa.Array.from_buffers(TEXT, len(texts), [valid, pa.py_buffer(offsets), data])


def from_sparse(rows: SparseRows) -> Arrow:
    return pa.MapArray.from_arrays(*map(from_numpy, (rows.starts.astype(np.int32), rows.indices, rows.values)))


def to_sparse(array: Arrow) -> SparseRows:
    starts = to_numpy(array.offsets, np.int32).astype(np.int64)
    entries = slice(starts[0], starts[-1])
    indices, values = to_numpy(array.keys, np.int32)[entries], to_numpy(array.items, np.float64)[entries]
    return SparseRows(starts - starts[0], indices, values, int(indices.max(initial=-1)) + 1)


def as_array(column: Any) -> Arrow:
    """A table's column as one array."""
    if column.num_chunks == 1:
        return column.chunk(0)
    return pa.concat_arrays(column.chunks) if column.num_chunks else pa.nulls(0, column.type)
