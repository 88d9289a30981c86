"""Times that only a column declared as dates can hold: counts since an epoch, bare digits and rare spellings.

Elsewhere `1714903200` is a number and `May 2024` a word. Every result is in seconds since 1970.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from measurefit.arrays import Floats
from measurefit.tables.cells.numbers import PLAIN
from measurefit.tables.schema import CellFormat, DateOrder

TEXT = "text"
"""The format of a column in which no number stands for a time."""


class EpochUnit(NamedTuple):
    """Time as a number of units since an epoch."""

    per_second: float
    at_1970: float = 0


EPOCH_UNITS = {
    "unix_s": EpochUnit(1),
    "unix_ms": EpochUnit(1e3),
    "unix_us": EpochUnit(1e6),
    "unix_ns": EpochUnit(1e9),
    "spreadsheet_days": EpochUnit(1 / 86_400, 25_569),
    "julian_days": EpochUnit(1 / 86_400, 2_440_587.5),
}
DIGIT_PATTERNS: list[dict[DateOrder, str]] = [
    {"ymd": "%Y"},
    {"ymd": "%Y%m"},
    {"ymd": "%Y%j"},
    {"ymd": "%Y%m%d"},
    {"ymd": "%Y%m%d%H"},
    {"ymd": "%Y%m%d%H%M"},
    {"ymd": "%Y%m%d%H%M%S"},
    {"dmy": "%d%m%Y", "mdy": "%m%d%Y"},
    {"ymd": "%y%m%d", "dmy": "%d%m%y", "mdy": "%m%d%y"},
]
"""Dates as bare digits, the likeliest first. Those of one entry differ only in their order."""
_EARLIEST, _LATEST = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (1, 9999))
_RECENT = (1e9, 2.2e9)
"""From 2001 to 2039."""
_NUMBER = re.compile(PLAIN)
_ONLY_DIGITS = re.compile(r"(?:%[YymdjHMS])+")
_ZONE_HOURS = {
    "EST": -5,
    "EDT": -4,
    "CST": -6,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "AKST": -9,
    "AKDT": -8,
    "HST": -10,
    "WET": 0,
    "WEST": 1,
    "BST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "MSK": 3,
    "IST": 5.5,
    "SGT": 8,
    "HKT": 8,
    "JST": 9,
    "KST": 9,
    "AEST": 10,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
    "UTC": 0,
    "GMT": 0,
    "Z": 0,
}
_NAMED_ZONE = re.compile(r"(.+?) ?\[?([A-Z][a-z]+(?:/[A-Za-z_]+){1,2})\]?")
_DOTNET = re.compile(r"\\?/Date\((-?\d{1,15})(?:[+-]\d{4})?\)\\?/")
_QUARTER = re.compile(r"(?P<year>\d{4})[- /]?Q(?P<quarter>[1-4])", re.IGNORECASE)
_REWRITES = [
    (re.compile(pattern, re.IGNORECASE), plainer)
    for pattern, plainer in (
        (r"^(Q[1-4])[- /]?(\d{4})$", r"\2\1"),
        (r"^(\d{4})M(\d\d?)$", r"\1-\2"),
        (r"^([a-z]{3,9})[- ]'?(\d\d)$", r"1 \1 \2"),  # May-24, as spreadsheets show a month.
        (r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]", r"\1-\2-\3 "),
        (r"^(\d{4}-\d\d-\d\d|\d{8})[-_T ](\d\d)[-._]?(\d\d)[-._]?(\d\d)\b", r"\1T\2:\3:\4"),
        (r" \([^()]*\)$", ""),  # JavaScript ends with the zone's name.
        (r"(?:GMT|UTC)(?=[+-]\d)", ""),  # dateutil would turn the sign round, as POSIX does.
        (r"(?<=[+-]\d{4}) [A-Z]{3,5}$", ""),
    )
]
_LONGEST = 100


def full_year(two_digits: int, first_year: int) -> int:
    return first_year + (two_digits - first_year) % 100


def from_epoch_units(numbers: Floats, time_format: str) -> Floats:
    """NaN for a number that is no time in this unit."""
    count = EPOCH_UNITS[time_format]
    with np.errstate(over="ignore", invalid="ignore"):
        seconds = np.round((numbers - count.at_1970) / count.per_second, 3 if count.at_1970 else 6)
        valid = (seconds >= _EARLIEST) & (seconds < _LATEST)
        # Today's seconds, read as milliseconds, would pass for a moment in January 1970.
        for coarser in (unit.per_second for unit in EPOCH_UNITS.values() if 1 <= unit.per_second < count.per_second):
            valid &= (numbers < _RECENT[0] * coarser) | (numbers > _RECENT[1] * coarser) | (seconds % 86_400 == 0)
    return np.where(valid, seconds, np.nan)


def in_format(text: str, time_format: str, first_year: int) -> float | None:
    """A cleaned cell as a count of this unit or in this pattern of `strptime`, if it is one."""
    if time_format in EPOCH_UNITS:
        number = text.replace(",", ".")
        seconds = from_epoch_units(np.array([float(number)]), time_format)[0] if _NUMBER.fullmatch(number) else np.nan
        return None if np.isnan(seconds) else float(seconds)
    if time_format == TEXT:
        return None
    if _ONLY_DIGITS.fullmatch(time_format):
        # `strptime` would take 2024115 for a day. Stored as a number, a date may only lose a zero or gain `.0`.
        digits, text = len(datetime(2000, 1, 1).strftime(time_format)), text.removesuffix(".0")
        if len(text) not in (digits, digits - 1):
            return None
        text = text.zfill(digits)
    try:
        moment = datetime.strptime(text, time_format)
        return _seconds(moment.replace(year=full_year(moment.year, first_year)) if "%y" in time_format else moment)
    except (ValueError, re.error):
        return None


def parse_rare_spellings(text: str, cell_format: CellFormat) -> dict[DateOrder | None, float]:
    """Every way to read a cleaned cell in a rarer spelling, by the order that it takes."""
    if len(text) > _LONGEST or _NUMBER.fullmatch(text.replace(",", ".")):
        return {}
    if dotnet := _DOTNET.fullmatch(text):
        return {None: int(dotnet[1]) / 1e3}
    with suppress(ValueError, ArithmeticError, LookupError, OSError):
        zone = None
        if named := _NAMED_ZONE.fullmatch(text):
            text, zone = named[1], ZoneInfo(named[2])
        for pattern, plainer in _REWRITES:
            text = pattern.sub(plainer, text)
        moments = _datetimes(text.strip(), cell_format)
        return {order: _seconds(moment.replace(tzinfo=moment.tzinfo or zone)) for order, moment in moments.items()}
    return {}


def _datetimes(text: str, cell_format: CellFormat) -> dict[DateOrder | None, datetime]:
    from dateutil.parser import isoparse

    if quarter := _QUARTER.fullmatch(text):
        return {None: datetime(int(quarter["year"]), 3 * int(quarter["quarter"]) - 2, 1)}
    with suppress(ValueError):
        return {None: isoparse(text)}

    def parse(order: DateOrder, default: datetime = datetime(1970, 1, 1)) -> Any:
        parser = _parser(cell_format.first_year)
        return parser.parse(text, default, tzinfos=_offset, dayfirst=order == "dmy", yearfirst=order == "ymd")

    # dateutil fills in what a cell lacks. A time of day may stand alone, but a day needs its year and its month.
    moment, other = parse("mdy"), parse("mdy", datetime(1972, 3, 3))
    has_year, has_month, has_day = moment.year == other.year, moment.month == other.month, moment.day == other.day
    if not (has_year and has_month) and (has_year or has_month or has_day or ":" not in text):
        return {}
    if not (numbers := re.match(r"(\d\d?)[-/. ]+(\d\d?)[-/. ]+\d\d", text)):
        return {None: moment}
    # It also swaps the day and the month where they do not fit.
    orders: dict[DateOrder, str] = {"dmy": numbers[2], "mdy": numbers[1]}
    if cell_format.date_order == "ymd":
        orders["ymd"] = numbers[2]
    return {order: found for order, month in orders.items() if (found := parse(order)).month == int(month)}


@lru_cache(maxsize=16)
def _parser(first_year: int) -> Any:
    from dateutil.parser import parser, parserinfo

    class Years(parserinfo):  # type: ignore[misc]
        def convertyear(self, year: int, century_specified: bool = False) -> int:
            return year if century_specified or year > 99 else full_year(year, first_year)

    return parser(Years())


def _offset(name: str | None, seconds: int | None) -> int | None:
    """Raises KeyError for the name of an unknown zone."""
    return int(3600 * _ZONE_HOURS[name]) if name and seconds is None else seconds


def _seconds(moment: datetime) -> float:
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
    return since // timedelta(microseconds=1) / 1e6
