"""Numbers as people write them: either decimal mark, thousands, currencies, units and accountants' minus signs."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from measurefit.tables.cells.words import TRUTH, USUAL_MISSING, spell, tidy
from measurefit.tables.schema import CellFormat

PLAIN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
EITHER_MARK = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"
"""A number whose one mark may stand before decimals or before thousands."""
LARGEST_EXACT = 2**53

CURRENCY = r"(?:US|[ACR])?\$|[€£¥₹₩₽₺₪₫฿]|USD|EUR|GBP|CHF|JPY"
CURRENCY_SIGNS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
_JOINED_UNIT = "kg|mg|lbs?|oz|km|cm|mm|mi|ft|ml|ms|sec|min|hrs?|yrs?|kWh|kW|mph|km/h"
"""Units that may follow a number with no space. Any other letters there make it a code, as in 12A."""
_PLAIN, _EITHER_MARK, _IS_CURRENCY = map(re.compile, (PLAIN, EITHER_MARK, CURRENCY))
_DRESSED = re.compile(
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


class HeldNumber(str):
    """The text of a number that a workbook or JSON held as one, so that its point cannot stand before thousands."""

    __slots__ = ()


def is_currency(unit: str) -> bool:
    return bool(_IS_CURRENCY.fullmatch(unit))


def has_either_mark(text: str) -> bool:
    return bool(_EITHER_MARK.fullmatch(text))


def held_number(number: str, before: str = "", after: str = "") -> str:
    """A cell of a number and its unit, marked as a `HeldNumber` where its text alone would leave a doubt."""
    text = before + number + after
    return HeldNumber(text) if has_either_mark(number) else text


def fits_unit(unit: str, form: CellFormat) -> bool:
    """Whether a number with this unit belongs in the column. One of bare numbers takes any currency."""
    if unit in ("", form.unit):
        return True
    own = {CURRENCY_SIGNS.get(name, name) for name in (form.unit, form.stated_unit) if name}
    return CURRENCY_SIGNS.get(unit, unit) in own if own else is_currency(unit)


def parse_number(text: str) -> ParsedNumber | None:
    """Every way to read a tidy cell as a number."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    if text[:1] == "(" and text[-1] == ")":
        text = "-" + text[1:-1]
    if len(text) > _LONGEST or not (parts := _DRESSED.fullmatch(text)):
        return None
    sign, digits = parts["sign"] + parts["inner_sign"] + parts["last_sign"], parts["digits"]
    after, exponent = parts["after"] or parts["word"], parts["exponent"] or ""
    if len(sign) > 1 or not digits.strip(".,") or (after and parts["before"]):
        return None
    point = float(sign + digits.translate(_AS_POINT) + exponent) if _WITH_POINT.fullmatch(digits) else None
    comma = float(sign + digits.translate(_AS_COMMA) + exponent) if _WITH_COMMA.fullmatch(digits) else None
    return None if point is None and comma is None else ParsedNumber(point, comma, parts["before"] or after or "")


@lru_cache(maxsize=64)
def missing_numbers(gaps: tuple[str, ...] | None) -> tuple[float, ...]:
    """The numbers, such as -999, that stand for a gap."""
    return tuple(float(gap) for gap in gaps or () if _PLAIN.fullmatch(gap))


def is_missing_cell(text: str, form: CellFormat) -> bool:
    """Whether a tidy cell is a gap among numbers or dates, where NA cannot be meant as a word."""
    return text.lower() in USUAL_MISSING or text.lower() in (form.gaps or ())


def read_number(value: object, form: CellFormat) -> float:
    if type(value) is float:
        number = value
    elif is_missing_cell(text := tidy(spell(value)), form):
        return math.nan
    elif _PLAIN.fullmatch(text) and (form.decimal == "." or not isinstance(value, str)):
        number = float(text)
    elif form.truth and text.lower() in TRUTH:
        number = float(TRUTH[text.lower()])
    else:
        number = _undress(text, form)
    if math.isinf(number):
        raise ValueError(value)
    return math.nan if form.gaps and number in missing_numbers(form.gaps) else number


def _undress(text: str, form: CellFormat) -> float:
    written = parse_number(text)
    if written and fits_unit(written.unit, form):
        readings = written[:2] if form.decimal == "." else written[1::-1]
        return next(number for number in readings if isinstance(number, float))
    raise ValueError(text)
