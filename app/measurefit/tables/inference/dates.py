"""Inference for a column of dates: the century of two-digit years, and the time format of bare numbers."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime

import numpy as np

from measurefit.problems import InputError
from measurefit.tables.cells import times
from measurefit.tables.cells.dates import date_candidates
from measurefit.tables.names import words_of
from measurefit.tables.schema import CellFormat, DateOrder

_BIRTHS = ("birth", "born", "dob", "bday", "geb", "naissance", "nacimiento")
_DEADLINES = ("expir", "matur", "due", "until", "renew", "deadline", "retire", "end")
_COST_OF_A_YEAR_AGO, _COST_OF_A_YEAR_AHEAD = 0.5, 3.0
_YEARS_OF_BIRTHS_TO_COME = 5
_PLAUSIBLE = tuple(datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (1800, 2200))
_MOST = 0.9
_DAY_COUNTS = {"spreadsheet_days": (1_000, 80_000), "julian_days": (2_400_000, 2_500_000)}
_LARGEST_SECONDS = 1e10


def this_year() -> int:
    return datetime.now(UTC).year


def year_of(seconds: float) -> int:
    return 1970 + int(np.datetime64(int(seconds), "s").astype("M8[Y]").astype(np.int64))


def short_year(text: str, cell_format: CellFormat) -> int | None:
    """The year of a date that gives only its last two digits. Such a date moves when the century does."""
    near, far = (date_candidates(text, cell_format.model_copy(update={"first_year": year})) for year in (2000, 2400))
    if near == far or not near:
        return None
    return year_of(near.get(cell_format.date_order, next(iter(near.values())))) % 100


def choose_first_year(name: str, short_years: Collection[int]) -> int:
    """The century in which the years lie close together and end near today.

    They seldom end far in the future. A column named for deadlines may, and one named for births never does.
    """
    now = this_year()
    is_deadline = any(word.startswith(_DEADLINES) for word in words_of(name))
    ahead = np.inf if _holds_births(name) else _COST_OF_A_YEAR_AGO if is_deadline else _COST_OF_A_YEAR_AHEAD

    def cost(span: tuple[int, int]) -> float:
        first, last = span
        return last - first + (ahead * (last - now) if last > now else _COST_OF_A_YEAR_AGO * (now - last))

    firsts = [first for first in range(now - 150, now + 50) if first % 100 in short_years]
    spans = [(first, max(times.full_year(year, first) for year in short_years)) for first in firsts]
    return first_year_around(name, *min(spans, key=cost))


def first_year_around(name: str, first: int, last: int) -> int:
    """The start of a hundred years that hold these years, with room on both sides for those of later rows."""
    start = first - (99 - (last - first)) // 2
    if _holds_births(name):
        start = min(start, max(this_year() + _YEARS_OF_BIRTHS_TO_COME, last) - 99)
    return start if last - first < 100 and 1 <= start <= 9900 else CellFormat().first_year


def _holds_births(name: str) -> bool:
    return any(word.startswith(_BIRTHS) or "birth" in word for word in words_of(name))


def choose_time_format(name: str, numerals: Sequence[str], order: DateOrder | None) -> str:
    """The pattern of digits that most of these numbers fit, else the unit that makes them times near today."""
    sizes = np.abs([float(numeral.replace(",", ".")) for numeral in numerals])
    if not (numerals := [numeral for numeral, size in zip(numerals, sizes, strict=True) if size]):
        return times.TEXT
    sizes = sizes[sizes > 0]  # Zero often stands for no date.
    days = [unit for unit, (low, high) in _DAY_COUNTS.items() if np.mean((low < sizes) & (sizes < high)) >= _MOST]
    for patterns in times.DIGIT_PATTERNS:
        if days and "dmy" in patterns:
            return days[0]  # Five digits are far more often a day's number than a date that lost its first zero.
        shares = {each: _share_that_fits(numerals, pattern) for each, pattern in patterns.items()}
        fitting = [each for each, share in shares.items() if share >= max(_MOST, *shares.values())]
        if len(fitting) > 1 and order not in fitting:
            raise InputError(
                f"Column {name!r} holds {numerals[0]!r}, and the file does not settle the order of day, month and "
                f"year. Set the option `date_order` to {' or '.join(f'`{each}`' for each in fitting)}."
            )
        if fitting:
            return patterns[order if order in fitting else fitting[0]]
    median = np.median(sizes)
    units = (
        unit for unit in ("unix_s", "unix_ms", "unix_us") if median < _LARGEST_SECONDS * times.EPOCH_UNITS[unit][0]
    )
    return next(units, "unix_ns")


def _share_that_fits(numerals: Sequence[str], pattern: str) -> float:
    found = (times.in_format(numeral, pattern, 2000) for numeral in numerals)
    return sum(seconds is not None and _PLAUSIBLE[0] <= seconds < _PLAUSIBLE[1] for seconds in found) / len(numerals)
