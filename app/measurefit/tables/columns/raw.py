"""Raw columns: a chunk's cells as the file held them, and the fast path that parses plain numbers in bulk."""

import json
import re
from collections.abc import Iterator, Set
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from measurefit.arrays import Flags, Floats, Integers
from measurefit.tables.cells.dates import spell_date
from measurefit.tables.cells.numbers import LARGEST_EXACT, PLAIN
from measurefit.tables.cells.words import to_text
from measurefit.tables.columns import buffers
from measurefit.tables.columns.buffers import NUMBER, TEXT, TIMESTAMP, VECTOR, Arrow
from measurefit.tables.nesting import MAX_FIELDS, is_vector
from measurefit.tables.schema import DecimalMark

NO_ROWS = np.empty(0, np.intp)
_TO_NUMBER = pc.CastOptions.safe(NUMBER)
_PROBE = 64
"""A cast pays dearly for each cell that fails, so a long array is first tried on this many."""
_HAS_COMMA = re.compile(r"\s*[+-]?[0-9]*,[0-9]")


class PlainNumbers(NamedTuple):
    """The cells that are bare numbers with one decimal mark, which Arrow can read."""

    values: Floats
    """NaN for every other cell."""
    mark: DecimalMark
    rest: Integers
    """The rows that hold something else."""


class EncodedTexts(NamedTuple):
    """A dictionary-encoded column: row i holds `values[codes[i]]`, or is empty where its code is -1."""

    values: Arrow
    codes: Integers

    def counts(self) -> Integers:
        return np.bincount(np.add(self.codes, 1, dtype=np.intp), minlength=len(self.values) + 1)[1:]


class RawColumn:
    """Cells as text (which may be dictionary-encoded), numbers, timestamps or vectors. Null is an empty cell."""

    is_text = True
    decimals: Set[int] | None = None
    """The counts of digits after the point, where all cells are known to be bare numbers and none to be a code."""
    zero_ended: Set[int] = frozenset()
    """Those of `decimals` that a cell has whose last digit is a zero."""
    native: Flags | None = None
    """The cells of text that the file held as numbers, whose point is a decimal point whatever the column's mark."""
    _array: Arrow = None
    _plain: PlainNumbers | None = None
    _encoded: EncodedTexts | None = None
    _for_numbers: "RawColumn | None" = None

    def __init__(self, array: Arrow, native: Flags | None = None) -> None:
        self._array, self.is_text, self.native = array, array.type not in (NUMBER, TIMESTAMP, VECTOR), native

    @property
    def array(self) -> Arrow:
        return self._array

    def __len__(self) -> int:
        return len(self.array)

    def slice(self, start: int, length: int) -> "RawColumn":
        native = None if self.native is None else self.native[start : start + length]
        return RawColumn(self.array.slice(start, length), native)

    def cell(self, row: int) -> str:
        """One cell of a column of text."""
        return self.array[int(row)].as_py() or ""

    def take(self, rows: Integers) -> "RawColumn":
        if len(rows) == len(self):
            return self
        return RawColumn(self.array.take(buffers.from_numpy(rows)), None if self.native is None else self.native[rows])

    def for_numbers(self) -> "RawColumn":
        """The same cells, with a `native` 1.234 as 1.2340, which nothing takes for a thousand."""
        if self.native is None or not self.native.any():
            return self
        if self._for_numbers is None:
            padded = pc.replace_substring_regex(self.array, r"(\.[0-9]{3})([^0-9]*)$", r"\10\2")
            self._for_numbers = RawColumn(pc.if_else(buffers.from_numpy(self.native), padded, self.array))
        return self._for_numbers

    def texts(self) -> Arrow:
        """Every cell as text."""
        if self.array.type == TEXT:
            return self.array
        values, codes = self.encoded()
        return values.take(buffers.from_numpy(codes, codes >= 0))

    def seconds(self) -> Floats:
        """A column of timestamps as seconds since 1970."""
        return np.where(buffers.present(self.array), buffers.to_numpy(self.array, np.int64) / 1e6, np.nan)

    def encoded(self) -> EncodedTexts:
        if self._encoded is None:
            coded = self.array if pa.types.is_dictionary(self.array.type) else self.array.dictionary_encode()
            values = coded.dictionary
            if values.type == NUMBER:
                values = buffers.from_texts(list(map(to_text, values.to_pylist())), empty_is_null=False)
            elif values.type == TIMESTAMP:
                values = buffers.from_texts(list(map(spell_date, RawColumn(values).seconds().tolist())))
            self._encoded = EncodedTexts(values, buffers.to_numpy(coded.indices, np.int32, -1))
        return self._encoded

    def plain(self) -> PlainNumbers:
        """The plain numbers in a column of text or numbers."""
        if self._plain is None:
            plain = _read_plain(self.texts()) if self.is_text else PlainNumbers(_floats(self.array), ".", NO_ROWS)
            if (infinite := np.isinf(plain.values)).any():
                rest = np.union1d(plain.rest, np.flatnonzero(infinite))
                plain = PlainNumbers(np.where(infinite, np.nan, plain.values), plain.mark, rest)
            self._plain = plain
        return self._plain


def _floats(numbers: Arrow) -> Floats:
    return buffers.to_numpy(numbers, np.float64, np.nan)


def _cast(texts: Arrow) -> Floats | None:
    try:
        if len(texts) > 8 * _PROBE:
            pc.call_function("cast", [texts.slice(0, _PROBE)], _TO_NUMBER)
        return _floats(pc.call_function("cast", [texts], _TO_NUMBER))
    except pa.ArrowInvalid:
        return None


def _only(texts: Arrow, keep: Flags) -> Arrow:
    """The same cells, with null for those not kept."""
    _, offsets, data = texts.buffers()
    return pa.Array.from_buffers(TEXT, len(texts), [buffers.bitmap(keep), offsets[4 * texts.offset :], data])


def _last_bytes(texts: Arrow) -> Integers:
    offsets, data = buffers.text_bytes(texts)
    return data.take(offsets[1:] - 1) if len(data) else np.zeros(len(texts), np.uint8)


def _swap_marks(texts: Arrow) -> Arrow:
    valid, offsets, data = pa.concat_arrays([texts]).buffers()  # A slice of a longer array gets bytes of its own.
    swapped = pa.py_buffer(data.to_pybytes().translate(bytes.maketrans(b",.", b".,")))
    return pa.Array.from_buffers(TEXT, len(texts), [valid, offsets, swapped])


def _read_plain(texts: Arrow) -> PlainNumbers:
    """Parse the plain numbers with Arrow's cast: all cells if it can, else those that look like numbers."""
    first = texts[0].as_py() if len(texts) else None
    if (not first or first[-1].isdigit()) and (values := _cast(texts)) is not None:
        return PlainNumbers(values, ".", NO_ROWS)
    filled, last = buffers.present(texts), _last_bytes(texts)
    if (filled & (last <= ord(" "))).any() or (first or "")[:1] == " ":
        texts = pc.ascii_trim_whitespace(texts)
        last = _last_bytes(texts)
    likely = filled & (last >= ord("0")) & (last <= ord("9"))
    if not likely.any():
        return PlainNumbers(np.full(len(texts), np.nan), ".", np.flatnonzero(filled))
    mark: DecimalMark = "."
    if any(_HAS_COMMA.match(cell or "") for cell in texts.slice(likely.argmax(), _PROBE).to_pylist()):
        # Swapping the marks makes a decimal comma plain, and leaves a cell with a point for the slow reader.
        mark, texts = ",", _swap_marks(texts)
    if (values := _cast(_only(texts, likely))) is None:
        likely = buffers.to_flags(pc.match_substring_regex(texts, f"^{PLAIN}$"))
        values = _floats(_only(texts, likely).cast(NUMBER))
    return PlainNumbers(values, mark, np.flatnonzero(filled & ~likely))


def from_typed(array: Arrow) -> Arrow:
    """An array of any Arrow type as one that a RawColumn holds, with no digit lost."""
    try:
        return _converted(array)
    except (pa.ArrowException, ValueError, TypeError, LookupError, OverflowError):
        # Python has no value for it, as for a date past the year 9999. Arrow can still print it.
        return buffers.from_texts([_printed(array.slice(row, 1)) for row in range(len(array))])


def typed_column(array: Arrow) -> RawColumn:
    """Decimals are handed on as text, and are numbers all the same."""
    return RawColumn(from_typed(array), np.ones(len(array), np.bool_) if pa.types.is_decimal(array.type) else None)


def has_fields(kind: Any) -> bool:
    """Whether this is a type of struct whose fields are columns."""
    return pa.types.is_struct(kind) and 0 < kind.num_fields <= MAX_FIELDS and not is_vector(kind.names)


def struct_fields(name: str, array: Arrow) -> Iterator[tuple[str, Arrow]]:
    """The innermost fields of an array of structs, under their dotted names."""
    for field, values in zip(array.type.names, array.flatten(), strict=True):
        inner = f"{name}.{field}"
        yield from struct_fields(inner, values) if has_fields(values.type) else [(inner, values)]


def _converted(array: Arrow) -> Arrow:
    kind = array.type
    if kind in (TEXT, NUMBER, TIMESTAMP):
        return array
    if pa.types.is_dictionary(kind):
        return from_typed(array.dictionary_decode())
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return array.cast(TIMESTAMP, safe=False)
    if pa.types.is_duration(kind):
        return buffers.from_numpy(RawColumn(array.cast(pa.duration("us"), safe=False).view(TIMESTAMP)).seconds())
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):
        numbers = array.cast(NUMBER, safe=False)
        if pa.types.is_floating(kind) or not (np.abs(_floats(numbers)) >= LARGEST_EXACT).any():
            return numbers
    if pa.types.is_nested(kind):
        cells = array.to_pylist(maps_as_pydicts="lossy")
        return buffers.from_texts(["" if cell is None else json.dumps(cell, default=str) for cell in cells])
    if isinstance(kind, pa.BaseExtensionType):
        return buffers.from_texts(["" if cell is None else str(cell) for cell in array.to_pylist()])
    return array.cast(TEXT)


def _printed(cell: Arrow) -> str:
    if cell.null_count:
        return ""
    return " ".join(cell.to_string(skip_new_lines=True).removeprefix("[").removesuffix("]").split())
