"""The cells whose text a dataset has to keep, because their value and their column's style do not give it back.

`12.50` among numbers of two decimals needs no text. `007`, `12E3`, `$5`, `NA` and every written date do.
"""

from typing import NamedTuple

import numpy as np

from measurefit.arrays import Flags, Floats, Integers
from measurefit.tables.columns import buffers
from measurefit.tables.columns.buffers import MOMENT, NUMBER, Arrow
from measurefit.tables.columns.raw import NO_ROWS, RawColumn
from measurefit.tables.compiled import compiled, inlined
from measurefit.tables.dataset.number_styles import HELD, Style
from measurefit.tables.schema import CellFormat, ColumnType

_SPACE, _PLUS, _MINUS, _ZERO, _SMALL_E, _LARGE_E = b" +-0eE"
_NOTATIONS = "feE"
_IRREGULAR = -1
_EXACT_DIGITS, _FLOAT_DIGITS, _MOST_DIGITS, _PROBES = 15, 17, 60, 6


class Verbatim(NamedTuple):
    style: Style
    rows: Integers
    """The cells that are not in that style."""


def find_verbatim(raw: RawColumn, values: Floats, kind: ColumnType, form: CellFormat) -> Verbatim:
    """`values` are the cells as they were read."""
    if kind == "number" and (style := _scanned_style(raw, form)):
        return Verbatim(style, NO_ROWS)
    if kind == "datetime" and raw.array.type == MOMENT:
        return Verbatim(HELD, NO_ROWS)
    if kind == "number" and not raw.is_text and raw.array.type == NUMBER:
        given, _, infinite = raw.plain()
        declared_missing = np.flatnonzero(np.isnan(values) & ~np.isnan(given)) if form.gaps else NO_ROWS
        return Verbatim(HELD, np.union1d(declared_missing, infinite))
    filled = buffers.present(raw.array)
    if kind != "number" or not raw.is_text:
        return Verbatim(HELD, np.flatnonzero(filled))
    notations, decimals, zero_ended, long = shapes_of(raw.texts(), form.decimal)
    regular = (notations != _IRREGULAR) & ~np.isnan(values)
    if not regular.any():
        return Verbatim(Style("f"), np.flatnonzero(filled))
    notation = int(np.bincount(notations[regular]).argmax())
    regular &= notations == notation
    if notation:
        places = int(np.bincount(decimals[regular]).argmax())
        regular &= decimals == places
    else:
        # Zeros at the end show how far numbers are padded.
        padded = decimals[regular & zero_ended]
        places = int(np.bincount(padded).argmax() if len(padded) else decimals[regular].min())
        regular &= (decimals == places) | ((decimals > places) & ~zero_ended)
    style = Style(_NOTATIONS[notation], places, form.decimal)

    def fits(style: Style, cells: Flags) -> bool:
        rows = np.flatnonzero(cells)
        probes = rows[:: len(rows) // _PROBES + 1]
        return all(style.spell(float(values[row])) == raw.cell(row).strip() for row in probes)

    # More digits than a float holds come back only if they were printed from one, which a few of them show.
    if not fits(style, regular & long):
        full = Style("g", _FLOAT_DIGITS, form.decimal)
        if fits(full, regular & long) and fits(full, regular & ~long):
            style = full
        else:
            regular &= ~long
    return Verbatim(style, np.flatnonzero(filled & ~regular))


def _scanned_style(raw: RawColumn, form: CellFormat) -> Style | None:
    """The style of all the cells, where the scanner has seen enough to tell."""
    if raw.decimals is None or form.gaps or (form.decimal != "." and raw.decimals - {0}):
        return None
    fewest = min(raw.decimals, default=0)
    return Style("f", fewest) if raw.zero_ended <= {fewest} else None


def shapes_of(texts: Arrow, mark: str) -> tuple[Integers, Integers, Flags, Flags]:
    """Each cell's notation and decimals, whether the last of these is a zero, and whether it has too many digits."""
    offsets, data = map(buffers.read_only, buffers.text_bytes(texts))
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
