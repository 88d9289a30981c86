"""The cells whose text a dataset has to keep, because their value and their column's style do not give it back.

`12.50` among numbers of two decimals needs no text. `007`, `12E3`, `$5`, `NA` and every written date do.
"""

import numpy as np

from measurefit.arrays import Flags, Floats, Integers
from measurefit.tables.columns import buffers
from measurefit.tables.columns.buffers import NUMBER, TIMESTAMP, Arrow
from measurefit.tables.columns.raw import NO_ROWS, RawColumn
from measurefit.tables.compiled import compiled, inlined
from measurefit.tables.dataset.number_styles import NATIVE, Style
from measurefit.tables.schema import CellFormat, ColumnType

_SPACE, _PLUS, _MINUS, _ZERO, _SMALL_E, _LARGE_E = b" +-0eE"
_NOTATIONS = "feE"
_IRREGULAR = -1
_EXACT_DIGITS, _FLOAT_DIGITS, _MOST_DIGITS, _PROBES = 15, 17, 60, 6


def find_verbatim(raw: RawColumn, values: Floats, kind: ColumnType, cell_format: CellFormat) -> tuple[Style, Integers]:
    """The style in which most of a chunk's `values` were printed, and the rows whose text is not in that style."""
    if kind == "number" and (style := _scanned_style(raw, cell_format)):
        return style, NO_ROWS
    if kind == "datetime" and raw.array.type == TIMESTAMP:
        return NATIVE, NO_ROWS
    if kind == "number" and raw.is_text:
        style, in_style = _commonest_style(raw, values, cell_format.decimal)
        return style, np.flatnonzero(buffers.present(raw.array) & ~in_style)
    if kind == "number" and raw.array.type == NUMBER:
        given, _, infinite = raw.plain()
        declared_missing = np.flatnonzero(np.isnan(values) & ~np.isnan(given)) if cell_format.gaps else NO_ROWS
        return NATIVE, np.union1d(declared_missing, infinite)
    return NATIVE, np.flatnonzero(buffers.present(raw.array))


def _commonest_style(raw: RawColumn, values: Floats, mark: str) -> tuple[Style, Flags]:
    """The commonest style in a column of text, and the cells that it prints as they were written."""
    notations, decimals, zero_ended, long = shapes_of(raw.texts(), mark)
    regular = (notations != _IRREGULAR) & ~np.isnan(values)
    if not regular.any():
        return Style("f"), regular
    notation = int(np.bincount(notations[regular]).argmax())
    regular &= notations == notation
    if _NOTATIONS[notation] == "f":
        # Zeros at the end show how far numbers are padded.
        padded = decimals[regular & zero_ended]
        places = int(np.bincount(padded).argmax() if len(padded) else decimals[regular].min())
        regular &= (decimals == places) | ((decimals > places) & ~zero_ended)
    else:
        places = int(np.bincount(decimals[regular]).argmax())
        regular &= decimals == places

    def fits(style: Style, cells: Flags) -> bool:
        rows = np.flatnonzero(cells)
        probes = rows[:: len(rows) // _PROBES + 1]
        return all(style.to_text(float(values[row])) == raw.cell(row).strip() for row in probes)

    # More digits than a float holds come back only if they were printed from one, which a few of them show.
    style, all_digits = Style(_NOTATIONS[notation], places, mark), Style("g", _FLOAT_DIGITS, mark)
    if fits(style, regular & long):
        return style, regular
    if fits(all_digits, regular & long) and fits(all_digits, regular & ~long):
        return all_digits, regular
    return style, regular & ~long


def _scanned_style(raw: RawColumn, cell_format: CellFormat) -> Style | None:
    """The style of all the cells, where the scanner has seen enough to tell."""
    if raw.decimals is None or cell_format.gaps or (cell_format.decimal != "." and raw.decimals - {0}):
        return None
    fewest = min(raw.decimals, default=0)
    return Style("f", fewest) if raw.zero_ended <= {fewest} else None


def shapes_of(texts: Arrow, mark: str) -> tuple[Integers, Integers, Flags, Flags]:
    """Each cell's notation and decimals, whether the last of these is a zero, and whether it has too many digits."""
    offsets, data = buffers.text_bytes(texts)
    offsets.flags.writeable = data.flags.writeable = False  # Or numba compiles the loop again for writable arrays.
    return _shapes(offsets, data, ord(mark))


@compiled
def _shapes(offsets: Integers, data: Integers, mark: int) -> tuple[Integers, Integers, Flags, Flags]:
    rows = len(offsets) - 1
    notations, decimals = np.full(rows, _IRREGULAR, np.int8), np.zeros(rows, np.int8)
    zero_ended, long = np.zeros(rows, np.bool_), np.zeros(rows, np.bool_)
    for row in range(rows):
        first, end = int(np.int64(offsets[row])), int(np.int64(offsets[row + 1]))
        while first < end and data[first] == _SPACE:
            first += 1
        while first < end and data[end - 1] == _SPACE:
            end -= 1
        if first < end and data[first] == _MINUS:
            first += 1
        point = _after_digits(data, first, end)
        last = _after_digits(data, point + 1, end) if point < end and data[point] == mark else point
        whole, places = point - first, max(last - point - 1, 0)
        if not whole or last == point + 1 or (whole > 1 and data[first] == _ZERO) or last - first > _MOST_DIGITS:
            continue
        if last == end:
            notations[row] = 0 if whole <= _EXACT_DIGITS else _IRREGULAR
        elif whole == 1 and data[first] != _ZERO and _is_exponent(data, last, end):
            notations[row] = 1 if data[last] == _SMALL_E else 2
        decimals[row], long[row] = places, whole + places > _EXACT_DIGITS
        zero_ended[row] = places > 0 and data[last - 1] == _ZERO
    return notations, decimals, zero_ended, long


@inlined
def _after_digits(data: Integers, at: int, end: int) -> int:
    while at < end and _ZERO <= data[np.uintp(at)] <= _ZERO + 9:
        at += 1
    return at


@inlined
def _is_exponent(data: Integers, at: int, end: int) -> bool:
    """Whether the cell ends as C prints an exponent: a letter, a sign and two digits."""
    if end - at != 4 or data[at] not in (_SMALL_E, _LARGE_E) or _after_digits(data, at + 2, end) != end:
        return False
    is_zero = data[at + 2] == _ZERO and data[at + 3] == _ZERO
    return bool(data[at + 1] == _PLUS or (data[at + 1] == _MINUS and not is_zero))
