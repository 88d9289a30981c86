"""Dates, which ONNX has no type for, from ISO 8601 strings. Each field has its fixed place, so nothing is guessed."""

from functools import reduce

import numpy as np

from measurefit.encoding.calendar import DAY
from measurefit.exports.onnx.graph import DOUBLE, INT64, Tensor
from measurefit.exports.onnx.strings import matches, number_of

HOUR, MINUTE = r"(?:[01]\d|2[0-3])", r"[0-5]\d"
ISO = (
    r"\d{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[1-3]\d)"
    rf"(?:[T ]{HOUR}:{MINUTE}(?::{MINUTE}(?:\.\d{{1,9}})?)?(?:Z|[+-]{HOUR}(?::?{MINUTE})?)?)?"
)
EPOCH = 719_468
"""1 January 1970, as `first_day` counts."""


def read_date(text: Tensor, is_missing: Tensor) -> dict[str, Tensor]:
    """The calendar's parts in UTC, and the seconds since 1970 as the `value`.

    Each is NaN for a missing value, and infinite for a cell that is no date.
    """

    def field(before: str, width: int = 2) -> Tensor:
        """The number after this pattern, or 0."""

        def digit(place: int) -> Tensor:
            return number_of(text, {rf"{before}\d{{{place}}}{value}.*": value for value in range(10)})

        return reduce(lambda number, last: number * 10 + last, map(digit, range(width)))

    clock, zone = r"[\d-]{10}[T ]", r".*:.*[+-]"
    year = field("", 4)
    months = year * 12 + field(r"\d{4}-") - 1
    day = first_day(months) + field(r"\d{4}-\d\d-") - 1
    is_date = matches(text, [ISO]).op("And", day.op("Less", first_day(months + 1))).op("And", year.op("Greater", 0))

    offset = (field(zone) * 60 + field(rf"{zone}\d\d:?")) * matches(text, [".*:.*-.*"]).op("Where", -1, 1)
    minutes = day * 1440 + field(clock) * 60 + field(rf"{clock}\d\d:") - offset
    seconds = minutes * 60 + field(rf"{clock}\d\d:\d\d:") - EPOCH * DAY
    day = minutes / 1440
    # The zone may have moved the day into the month before or after.
    later, earlier = day.op("GreaterOrEqual", first_day(months + 1)), day.op("Less", first_day(months))
    months += later.cast(INT64) - earlier.cast(INT64)
    parts = {
        "value": (seconds * 10**6 + field(r".*\.", 6)).cast(DOUBLE) / 1e6,
        "year": months / 12,
        "month": months.op("Mod", 12) + 1,
        "weekday": (day + 2).op("Mod", 7) + 1,
        "hour": (minutes / 60).op("Mod", 24),
    }
    return {
        name: is_missing.op("Where", np.nan, is_date.op("Where", value.cast(DOUBLE), np.inf))
        for name, value in parts.items()
    }


def first_day(months: Tensor) -> Tensor:
    """Of a month that is counted from January of year 0, in days since Wednesday, 1 March of that year."""
    year, month = (months - 2) / 12, (months - 2).op("Mod", 12)
    return year * 365 + year / 4 - year / 100 + year / 400 + (month * 153 + 2) / 5
