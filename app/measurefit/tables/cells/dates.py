"""Dates and times in their usual spellings, as seconds since 1970. A time with no zone is taken as UTC."""

import math
import re
from datetime import UTC, datetime, timedelta

from measurefit.tables.cells.numbers import is_missing_cell
from measurefit.tables.cells.times import full_year, in_format, parse_freely
from measurefit.tables.cells.words import spell, tidy
from measurefit.tables.schema import CellFormat, DateOrder

_EPOCH = datetime(1970, 1, 1)
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)}
_TIME = (
    r"(?:(?:T|,? +|:)(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?"
    r" ?(?P<half>[AP]M)? ?(?:Z|UTC|GMT)?(?:(?P<east>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>\d{4}|\d\d)"
_HAS_YEAR = re.compile(r"\d\d").search
_SPELLINGS = [
    re.compile(spelling + _TIME, re.ASCII | re.IGNORECASE)
    for spelling in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        # With a short year, 1.2.10 and 1-2-10 are more often a version or a score than a date.
        r"(?=\d\d?/|\d\d.\d\d.|\d\d?.\d\d?.\d{4})(?P<day>\d\d?)(?P<swap>[-/.])(?P<month>\d\d?)(?P=swap)" + _YEAR,
        _WEEKDAY + _DAY + r"\.?[-/ ]?(?P<month>[a-z]{3,9})\.?,?[-/ ]?" + _YEAR,
        _WEEKDAY + r"(?P<month>[a-z]{3,9})\.?[-/ ]" + _DAY + r",?[-/ ]" + _YEAR,
        r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
    )
]


class DateOrderError(ValueError):
    """The cell is a date, but which one depends on an order of day and month that is not settled."""


def parse_date(text: str, order: DateOrder | None = None, first_year: int = 1969) -> dict[DateOrder | None, float]:
    """Every way to read a tidy cell as a date, by the order that it takes. The key is None where it shows its own."""
    if len(text) > 60 or not _HAS_YEAR(text):
        return {}
    if not (match := next(filter(None, (way.fullmatch(text) for way in _SPELLINGS)), None)):
        return {}
    parts = match.groupdict()
    year, month, day = parts["year"], parts["month"], parts.get("day", "1")
    ways: dict[DateOrder | None, tuple[str, str, str]] = {None: (year, month, day)}
    if parts.get("swap") == "." and order is None:
        ways = {"dmy": (year, month, day)}
    elif parts.get("swap"):
        ways = {"dmy": (year, month, day), "mdy": (year, day, month)}
        if order == "ymd":
            ways["ymd"] = (day, month, year)
    return {way: seconds for way, date in ways.items() if (seconds := _seconds(*date, parts, first_year)) is not None}


def _seconds(year: str, month: str, day: str, clock: dict[str, str], first_year: int) -> float | None:
    hour, minute, second, hours, minutes = (
        int(clock[part] or 0) for part in ("hour", "minute", "second", "hours", "minutes")
    )
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"].upper() == "PM")
    whole_year = int(year) if len(year) == 4 else full_year(int(year), first_year)
    microsecond = int((clock["fraction"] or "").ljust(6, "0")[:6])
    offset = timedelta(hours=hours, minutes=minutes) * (-1 if clock["east"] == "-" else 1)
    try:
        month_number = _MONTHS.get(month.lower()) or int(month)
        moment = datetime(whole_year, month_number, int(day), hour, minute, second, microsecond)
    except ValueError:
        return None
    return (moment - _EPOCH - offset) // timedelta(microseconds=1) / 1e6


def date_readings(text: str, form: CellFormat) -> dict[DateOrder | None, float]:
    """As `parse_date`, and in a column that was declared to hold dates, in its own format and the rarer spellings."""
    if form.time_format and (seconds := in_format(text, form.time_format, form.first_year)) is not None:
        return {None: seconds}
    usual = parse_date(text, form.date_order, form.first_year)
    return usual if usual or not form.time_format else parse_freely(text, form)


def read_date(value: object, form: CellFormat) -> float:
    if is_missing_cell(text := tidy(spell(value)), form):
        return math.nan
    readings = date_readings(text, form)
    for order in (None, form.date_order):
        if order in readings:
            return readings[order]
    if form.date_order is None and len(set(readings.values())) == 1:
        return readings.popitem()[1]
    raise DateOrderError(value) if readings else ValueError(value)


def spell_date(seconds: float) -> str:
    """The ISO spelling, to the nearest moment that has one."""
    first, last = (moment.replace(tzinfo=UTC).timestamp() for moment in (datetime.min, datetime.max))
    return spell(_EPOCH + timedelta(seconds=min(max(seconds, first), last - 1)))
