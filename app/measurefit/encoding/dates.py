"""What a model may read of dates. A date itself expires: every later row lies beyond all that training saw."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from measurefit.arrays import Floats
from measurefit.encoding.calendar import DAY, months
from measurefit.encoding.quantities import Quantity
from measurefit.problems import Notice
from measurefit.tables.batch import Batch, numbers_in
from measurefit.tables.cells.dates import spell_date

MOST_PAIRED_DATES = 8
"""Only so many date columns are measured against each other, since the pairs grow with their square."""
CROWDED, LEAST_CROWDED_SHARE = 1.5, 0.1


@dataclass(frozen=True)
class AsOf:
    """The moment at which a row is scored: the date in one of its columns, one date for all rows, or neither."""

    column: str | None = None
    moment: float | None = None
    """In seconds since 1970. It is that of the training rows; a prediction brings its own."""

    def text(self) -> str | None:
        return self.column if self.moment is None else spell_date(self.moment)


def date_quantities(sample: Batch, dates: Sequence[str], as_of: AsOf) -> list[Quantity]:
    """`dates` are the date columns that may give features."""
    known = {name: seconds[~np.isnan(seconds)] for name in dates for seconds in [numbers_in(sample, name)]}
    known = {name: seconds for name, seconds in known.items() if len(seconds)}
    quantities = []
    for name, seconds in known.items():
        cycles = _cycles_covered(seconds, is_event_time=name == as_of.column)
        if name == as_of.column or as_of == AsOf():
            quantities += [Quantity(name, part) for part in ("month", "weekday", "hour") if part in cycles]
            continue
        quantities.append(Quantity(name, "age") if as_of.column is None else Quantity(name, "days", until=as_of.column))
        quantities += [Quantity(name, "hour")] * ("hour" in cycles)
    if as_of == AsOf():
        earliest_first = sorted(list(known)[:MOST_PAIRED_DATES], key=lambda name: np.median(known[name]))
        quantities += [Quantity(start, "days", until=end) for start, end in combinations(earliest_first, 2)]
    return quantities


def _cycles_covered(seconds: Floats, *, is_event_time: bool) -> set[str]:
    """The calendar parts that say when in the year, week or day a date is, and not how recent it is.

    That takes two turns of the cycle. It also fails where the dates crowd into the latest turn, as last logins do.
    """
    first, last = np.quantile(seconds, [0.01, 0.99], method="nearest")
    month_count = 1 + int(np.ptp(months(np.array([first, last], np.int64))))
    day_count = 1 + last // DAY - first // DAY
    turns = {"month": (month_count / 12, 365 * DAY), "weekday": (day_count / 7, 7 * DAY), "hour": (day_count, DAY)}
    return {
        part
        for part, (count, length) in turns.items()
        if count >= 2
        and (is_event_time or np.mean(seconds > last - length) <= max(CROWDED / count, LEAST_CROWDED_SHARE))
    }


def unaged_notices(dates: Sequence[str], as_of: AsOf) -> list[Notice]:
    if as_of != AsOf() or not dates:
        return []
    message = (
        f"How recent {dates[0]!r} is plays no part, because a model that learned dates would expire. To use "
        f"`days since {dates[0]}`, set `as_of` to the date on which the table was drawn, or to a column of such dates."
    )
    return [Notice(code="no_as_of", message=message, column=dates[0])]
