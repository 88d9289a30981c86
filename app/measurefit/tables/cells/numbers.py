"""Where a cell becomes a number: either decimal mark, thousands, currencies, units and accountants' minus signs."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from measurefit.tables.cells.words import TRUTH, USUAL_MISSING, clean_text, to_text
from measurefit.tables.schema import CellFormat

PLAIN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
AMBIGUOUS_MARK = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"
"""A number whose one mark may stand before decimals or before thousands."""
LARGEST_EXACT = 2**53

CURRENCY = r"(?:US|[ACR])?\$|[€£¥₹₩₽₺₪₫฿]|USD|EUR|GBP|CHF|JPY"
CURRENCY_SIGNS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
_JOINED_UNIT = "kg|mg|lbs?|oz|km|cm|mm|mi|ft|ml|ms|sec|min|hrs?|yrs?|kWh|kW|mph|km/h"
"""Units that may follow a number with no space. Any other letters there make it a code, as in 12A."""
_PLAIN, _AMBIGUOUS_MARK, _IS_CURRENCY = map(re.compile, (PLAIN, AMBIGUOUS_MARK, CURRENCY))
_FORMATTED = re.compile(
    rf"(?P<sign>[+-]?) ?(?P<before>{CURRENCY})? ?(?P<inner_sign>-?)"
    r"(?P<digits>[0-9.,](?:[0-9.,' ]*[0-9])?[.,]?)(?P<exponent>[eE][+-]?[0-9]+)?(?P<last_sign>-?)"
    rf"(?: ?(?P<after>{CURRENCY}|%|°[CF]?|{_JOINED_UNIT})| (?P<word>[^\W\d_][\w/]{{0,9}}))?"
)
_WITH_POINT, _WITH_COMMA = (
    re.compile(
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}([{other}' ])(?:[0-9]{{3}}\1)*[0-9]{{3}}"
        rf"|[1-9][0-9]?(?:[{other}][0-9]{{2}})+[{other}][0-9]{{3}})"  # Indian lakhs, such as 12,34,567.
        rf"(?:[{mark}][0-9]*)?"
    )
    for mark, other in zip(".,", ",.", strict=True)
)
_TYPOGRAPHY = str.maketrans({"−": "-", "–": "-", "’": "'"})
_AS_POINT = str.maketrans("", "", ",' ")
_AS_COMMA = str.maketrans(",", ".", ".' ")
_LONGEST = 400


class ParsedNumber(NamedTuple):
    """A number's value under each decimal mark (None where it cannot have that mark), and its unit."""

    with_point: float | None
    with_comma: float | None
    unit: str


class NativeNumber(str):
    """The text of a number that a workbook or JSON held as one, so that its point cannot stand before thousands."""

    __slots__ = ()


def is_currency(unit: str) -> bool:
    return bool(_IS_CURRENCY.fullmatch(unit))


def has_ambiguous_mark(text: str) -> bool:
    return bool(_AMBIGUOUS_MARK.fullmatch(text))


def native_number(number: str, before: str = "", after: str = "") -> str:
    """A cell of a number and its unit, marked as a `NativeNumber` where its text alone would leave a doubt."""
    text = before + number + after
    return NativeNumber(text) if has_ambiguous_mark(number) else text


def fits_unit(unit: str, cell_format: CellFormat) -> bool:
    """Whether a number with this unit belongs in the column. One of bare numbers takes any currency."""
    if unit in ("", cell_format.unit):
        return True
    own = {CURRENCY_SIGNS.get(name, name) for name in (cell_format.unit, cell_format.stated_unit) if name}
    return CURRENCY_SIGNS.get(unit, unit) in own if own else is_currency(unit)


def parse_number(text: str) -> ParsedNumber | None:
    """Every way to read a cleaned cell as a number."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    if text[:1] == "(" and text[-1] == ")":
        text = "-" + text[1:-1]
    if len(text) > _LONGEST or not (match := _FORMATTED.fullmatch(text)):
        return None
    sign, digits = match["sign"] + match["inner_sign"] + match["last_sign"], match["digits"]
    after, exponent = match["after"] or match["word"], match["exponent"] or ""
    if len(sign) > 1 or not digits.strip(".,") or (after and match["before"]):
        return None
    point = float(sign + digits.translate(_AS_POINT) + exponent) if _WITH_POINT.fullmatch(digits) else None
    comma = float(sign + digits.translate(_AS_COMMA) + exponent) if _WITH_COMMA.fullmatch(digits) else None
    return None if point is None and comma is None else ParsedNumber(point, comma, match["before"] or after or "")


@lru_cache(maxsize=64)
def missing_numbers(spellings: tuple[str, ...] | None) -> tuple[float, ...]:
    """The numbers, such as -999, that stand for a missing value."""
    return tuple(float(spelling) for spelling in spellings or () if _PLAIN.fullmatch(spelling))


def is_missing_cell(text: str, cell_format: CellFormat) -> bool:
    """Whether a cleaned cell is a missing value among numbers or dates, where NA cannot be meant as a word."""
    return text.lower() in USUAL_MISSING or text.lower() in (cell_format.gaps or ())


def read_number(value: object, cell_format: CellFormat) -> float:
    """A cell as a number, or NaN for a missing value. Raises ValueError for any other cell.

    This defines the result. Whole columns have two fast paths for plain cells such as -12.5, which give the same:
    `columns.raw.RawColumn.plain` and `formats.scanning.scan`.
    """
    if type(value) is float:
        number = value
    elif is_missing_cell(text := clean_text(to_text(value)), cell_format):
        return math.nan
    elif _PLAIN.fullmatch(text) and (cell_format.decimal == "." or not isinstance(value, str)):
        number = float(text)
    elif cell_format.truth and text.lower() in TRUTH:
        number = float(TRUTH[text.lower()])
    else:
        number = _read_formatted(text, cell_format)
    if math.isinf(number):
        raise ValueError(value)
    return math.nan if cell_format.gaps and number in missing_numbers(cell_format.gaps) else number


def _read_formatted(text: str, cell_format: CellFormat) -> float:
    """A number such as `$1,234.50`. Where both decimal marks fit, the column's own wins."""
    parsed = parse_number(text)
    if parsed and fits_unit(parsed.unit, cell_format):
        candidates = parsed[:2] if cell_format.decimal == "." else parsed[1::-1]
        return next(number for number in candidates if isinstance(number, float))
    raise ValueError(text)
