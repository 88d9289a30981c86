"""The calendar parts of dates that come as strings."""

from typing import NamedTuple

import numpy as np

from measurefit.modeling.exports.onnx.graph import DOUBLE, INT64, Tensor
from measurefit.modeling.exports.onnx.strings import any_case, either, matches, number_of
from measurefit.tables.cells.words import USUAL_GAPS
from measurefit.tables.schema import Form

MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
ANY = {"c": r"\d\d", "y": r"\d\d", "m": r"\d\d?", "n": "[a-z]{3,9}", "d": r"\d\d?"}
"""The century, the year in it, the month as a number and as a name, and the day."""
NAMED = [
    r"(?:[a-z]+,? )?{d}(?:st|nd|rd|th)?\.?[-/ ]?{n}\.?,?[-/ ]?",
    r"(?:[a-z]+,? )?{n}\.?[-/ ]{d}(?:st|nd|rd|th)?,?[-/ ]",
]
TIME = r"(?:(?:T|,? +)\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[AP]M)? ?(?:Z|UTC|GMT)?(?:[+-]\d\d:?(?:\d\d)?)?)?"


class Moment(NamedTuple):
    parts: dict[str, Tensor]
    """NaN for a gap."""
    check: Tensor
    """0, or NaN where a cell is neither a gap nor a date that the graph can read."""


def layouts_of(form: Form) -> list[str]:
    ordered = {"dmy": "{d}[-/.]{m}[-/.]", "mdy": "{m}[-/.]{d}[-/.]"}.get(form.date_order or "")
    before_year = [*NAMED, ordered] if ordered else NAMED
    layouts = [
        "{c}{y}[-/.]{m}[-/.]{d}",
        "{c}{y}-{m}",
        *(start + year for start in before_year for year in ("{c}{y}", "{y}")),
    ]
    return [*layouts, "{y}[-/.]{m}[-/.]{d}"] if form.date_order == "ymd" else layouts


def read_moment(text: Tensor, form: Form) -> Moment:
    layouts = layouts_of(form)

    def dates(field: str, pattern: str) -> str:
        fitting = (layout.format(**ANY | {field: pattern}) for layout in layouts if f"{{{field}}}" in layout)
        return f"(?i){either(fitting)}{TIME}"

    def in_date(field: str, patterns: dict[int, str]) -> Tensor:
        return number_of(text, patterns, lambda pattern: dates(field, pattern))

    def in_time(around: str, patterns: dict[int, str]) -> Tensor:
        return number_of(text, patterns, f"(?i){around}".format)

    century, year = in_date("c", padded(100)), in_date("y", padded(100))
    century = century.op("Equal", 0).op("Where", year.op("Less", 69).cast(INT64) + 19, century)
    named = {number: f"{name}[a-z]*" for number, name in enumerate(MONTHS.split(), 1)}
    month = in_date("m", unpadded(13)) + in_date("n", named)
    months = (century * 100 + year) * 12 + month.op("Max", 1) - 1

    hour = in_time(r".*[T ]{}:\d\d.*", unpadded(24))
    half = in_time(r".*:.*\d ?{}M.*", {1: "A", 2: "P"})
    hour = half.op("Equal", 0).op("Where", hour, hour.op("Mod", 12) + (half - 1) * 12)
    offset = in_time(r".*:.*[+-]{}:?(?:\d\d)?", padded(24)) * 60 + in_time(r".*:.*[+-]\d\d:?{}", padded(60))
    sign = in_time(r".*:.*{}[\d:]+", {1: "-"}) * 2 - 1
    minutes = hour * 60 + in_time(r".*[T ]\d\d?:{}.*", padded(60)) + offset * sign
    minutes += (first_day(months) + in_date("d", unpadded(32)).op("Max", 1) - 1) * 1440
    days = minutes / 1440
    # The zone may have moved the day into the month before or after.
    months += days.op("GreaterOrEqual", first_day(months + 1)).cast(INT64) - days.op("Less", first_day(months)).cast(
        INT64
    )

    second = in_time(r".*[T ]\d\d?:\d\d:{}.*", padded(60))
    parts = {
        "seconds": (minutes - 719_468 * 1440) * 60 + second,
        "year": months / 12,
        "month": months.op("Mod", 12) + 1,
        "weekday": (days + 2).op("Mod", 7) + 1,
        "hour": (minutes / 60).op("Mod", 24),
    }
    is_gap = matches(text, any_case({*USUAL_GAPS, *(form.gaps or ())}))
    is_date = matches(text, dates("y", ANY["y"])).op("And", month.op("Greater", 0))
    return Moment(
        {name: is_gap.op("Where", np.nan, value.cast(DOUBLE)) for name, value in parts.items()},
        is_date.op("Or", is_gap).op("Where", 0.0, np.nan),
    )


def padded(stop: int) -> dict[int, str]:
    return {number: f"{number:02}" for number in range(stop)}


def unpadded(stop: int) -> dict[int, str]:
    return {number: "0?" * (number < 10) + str(number) for number in range(stop)}


def first_day(months: Tensor) -> Tensor:
    """Of a month that is counted from January of year 0, in days since Wednesday, 1 March of that year."""
    year, month = (months - 2) / 12, (months - 2).op("Mod", 12)
    return year * 365 + year / 4 - year / 100 + year / 400 + (month * 153 + 2) / 5
