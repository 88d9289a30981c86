"""The fast path for uploads of delimited text: one compiled pass splits the cells and parses short numbers.

It takes only what is beyond doubt. Any other cell stays text, and any other block goes to the general splitter.
Scoring does without it, so as not to import the compiler.
"""

from collections.abc import Set
from functools import cache

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.tables.columns import buffers
from measurefit.tables.columns.buffers import Arrow
from measurefit.tables.columns.raw import NO_ROWS, PlainNumbers, RawColumn
from measurefit.tables.compiled import compiled, inlined
from measurefit.tables.formats.protocol import Chunk

_LINE_FEED, _QUOTE, _MINUS, _POINT, _ZERO = b'\n"-.0'
_MOST_DIGITS = 15
"""So many digits and their power of ten are exact as floats, so one division gives the nearest float."""
_POWERS = np.array([float(10**power) for power in range(_MOST_DIGITS + 1)])
_OTHER = 1 << (_MOST_DIGITS + 1)
_ZERO_ENDED = _MOST_DIGITS + 2
"""A kind has a bit for each count of decimals, then `_OTHER`, then from here a bit for each that ends in a zero."""


def scan(block: bytes, delimiter: str, quoted: bool, width: int) -> Chunk | None:
    """The columns of whole lines, if each line is a row of this width and no quotation holds a quote mark."""
    data = np.frombuffer(block, np.uint8)
    rows = int(np.count_nonzero(data == _LINE_FEED))
    if delimiter not in ",;\t|" or not block.endswith(b"\n") or not 0 < rows * width <= len(data):
        return None
    starts, values = np.empty((width + 1, rows), np.uint32), np.empty((width, rows))
    kinds = np.zeros(width, np.int64)
    if not _scan(data, ord(delimiter), quoted, starts, values, kinds):
        return None
    return [
        RawColumn(_texts(data, starts[at], starts[at + 1], quoted))
        if kind & _OTHER
        else _ScannedNumbers(data, starts[at : at + 2], values[at], kind)
        for at, kind in enumerate(kinds.tolist())
    ]


class _ScannedNumbers(RawColumn):
    """Short numbers and empty cells, whose text is cut from the block only if it is asked for."""

    decimals: Set[int]

    def __init__(self, data: Integers, bounds: Integers, values: Floats, kind: int) -> None:
        self._data, self._bounds, self._plain, self._kind = data, bounds, PlainNumbers(values, ".", NO_ROWS), kind
        self.decimals, self.zero_ended = _bits_of(kind % _OTHER), _bits_of(kind >> _ZERO_ENDED)

    def __len__(self) -> int:
        return len(self._bounds[0])

    @property
    def array(self) -> Arrow:
        if self._array is None:
            self._array = _texts(self._data, self._bounds[0], self._bounds[1], False)
        return self._array

    def slice(self, start: int, length: int) -> RawColumn:
        rows = slice(start, start + length)
        return _ScannedNumbers(self._data, self._bounds[:, rows], self.plain().values[rows], self._kind)


@cache
def _bits_of(mask: int) -> Set[int]:
    return frozenset(bit for bit in range(mask.bit_length()) if mask >> bit & 1)


def _texts(data: Integers, starts: Integers, next_starts: Integers, quoted: bool) -> Arrow:
    return buffers.from_text_bytes(*_gather(data, starts, next_starts, quoted))


@compiled
def _scan(data: Integers, delimiter: int, quoted: bool, starts: Integers, values: Floats, kinds: Integers) -> bool:
    """Fill in where each cell starts and its value. A column's kind gets a bit for each count of decimals in it."""
    width, rows = values.shape
    at = 0
    for row in range(rows):
        if _byte(data, at) == _LINE_FEED:
            return False
        for column in range(width):
            starts[column, row] = start = at
            at, values[column, row], kind = _number(data, start)
            end = delimiter if column < width - 1 else _LINE_FEED
            if _byte(data, at) != end:
                at, kind = _cell_end(data, start, delimiter, quoted), _OTHER
                if at < 0 or _byte(data, at) != end:
                    return False
            kinds[column] |= kind
            at += 1
        starts[width, row] = at
    return True


@inlined
def _byte(data: Integers, at: int) -> int:
    # An unsigned index spares the test for a negative one.
    return int(np.int64(data[np.uintp(at)]))


@inlined
def _digits(data: Integers, at: int, number: int) -> tuple[int, int]:
    while 0 <= _byte(data, at) - _ZERO <= 9:
        at, number = at + 1, 10 * number + _byte(data, at) - _ZERO
    return at, number


@inlined
def _number(data: Integers, start: int) -> tuple[int, float, int]:
    """The end, value and kind of a number such as -12.5, with no leading zero."""
    negative = _byte(data, start) == _MINUS
    first = start + negative
    point, number = _digits(data, first, 0)
    if point == first:
        return start, np.nan, 0
    end, decimals = point, 0
    if _byte(data, point) == _POINT:
        end, number = _digits(data, point + 1, number)
        decimals = end - point - 1
    padded = (_byte(data, first) == _ZERO) & (point - first > 1)
    if padded | (end == point + 1) | (point - first + decimals > _MOST_DIGITS):
        return end, np.nan, _OTHER
    zero_ended = np.int64((decimals > 0) & (_byte(data, end - 1) == _ZERO))
    kind = (1 | zero_ended << _ZERO_ENDED) << decimals
    return end, number / _POWERS[np.uintp(decimals)] * (1 - 2 * negative), int(kind)


@inlined
def _cell_end(data: Integers, at: int, delimiter: int, quoted: bool) -> int:
    """Below zero if a quotation runs past its line."""
    in_quotes = quoted and _byte(data, at) == _QUOTE
    at, closer = at + in_quotes, _QUOTE if in_quotes else delimiter
    while _byte(data, at) != closer and _byte(data, at) != _LINE_FEED:
        at += 1
    return -1 if in_quotes and _byte(data, at) != closer else at + in_quotes


@compiled
def _gather(data: Integers, starts: Integers, next_starts: Integers, quoted: bool) -> tuple[Integers, Integers]:
    """The offsets and bytes of one column's cells, without their quote marks."""
    offsets, text = np.zeros(len(starts) + 1, np.int32), np.empty((next_starts - starts).sum(), np.uint8)
    size = 0
    for row in range(len(starts)):
        quotes = np.int64(quoted and data[starts[row]] == _QUOTE)
        for at in range(starts[row] + quotes, next_starts[row] - 1 - quotes):
            text[np.uintp(size)] = _byte(data, at)
            size += 1
        offsets[row + 1] = size
    return offsets, text[:size]
