"""Dates and times in their usual spellings, as seconds since 1970. A time with no zone is taken as UTC."""

import math
import re
from datetime import UTC, datetime, timedelta

from measurefit.tables.cells.numbers import is_missing_cell
from measurefit.tables.cells.times import full_year, in_format, parse_rare_spellings
from measurefit.tables.cells.words import clean_text, to_text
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
    """Every way to read a cleaned cell as a date, by date order. The key is None where the cell shows its order."""
    if len(text) > 60 or not _HAS_YEAR(text):
        return {}
    if not (match := next(filter(None, (each.fullmatch(text) for each in _SPELLINGS)), None)):
        return {}
    fields = match.groupdict()
    year, month, day = fields["year"], fields["month"], fields.get("day", "1")
    orders: dict[DateOrder | None, tuple[str, str, str]] = {None: (year, month, day)}
    if fields.get("swap") == "." and order is None:
        orders = {"dmy": (year, month, day)}
    elif fields.get("swap"):
        orders = {"dmy": (year, month, day), "mdy": (year, day, month)}
        if order == "ymd":
            orders["ymd"] = (day, month, year)
    candidates = {each: _seconds(*date, fields, first_year) for each, date in orders.items()}
    return {each: seconds for each, seconds in candidates.items() if seconds is not None}


def _seconds(year: str, month: str, day: str, clock: dict[str, str], first_year: int) -> float | None:
    hour, minute, second, hours, minutes = (
        int(clock[name] or 0) for name in ("hour", "minute", "second", "hours", "minutes")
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


def date_candidates(text: str, cell_format: CellFormat) -> dict[DateOrder | None, float]:
    """As `parse_date`, and in a column that was declared to hold dates, in its own format and the rarer spellings."""
    time_format, first_year = cell_format.time_format, cell_format.first_year
    if time_format and (seconds := in_format(text, time_format, first_year)) is not None:
        return {None: seconds}
    usual = parse_date(text, cell_format.date_order, first_year)
    return usual if usual or not time_format else parse_rare_spellings(text, cell_format)


def read_date(value: object, cell_format: CellFormat) -> float:
    """A cell as seconds since 1970, or NaN for a missing value. Raises ValueError for any other cell."""
    if is_missing_cell(text := clean_text(to_text(value)), cell_format):
        return math.nan
    candidates = date_candidates(text, cell_format)
    for order in (None, cell_format.date_order):
        if order in candidates:
            return candidates[order]
    if cell_format.date_order is None and len(set(candidates.values())) == 1:
        return candidates.popitem()[1]
    raise DateOrderError(value) if candidates else ValueError(value)


def spell_date(seconds: float) -> str:
    """The time in ISO 8601, clipped to the years that Python can write."""
    first, last = (moment.replace(tzinfo=UTC).timestamp() for moment in (datetime.min, datetime.max))
    return to_text(_EPOCH + timedelta(seconds=min(max(seconds, first), last - 1)))
