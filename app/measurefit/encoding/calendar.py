"""The parts of a date."""

from collections.abc import Callable

import numpy as np

from measurefit.arrays import Floats, Integers

DAY = 86_400


def months(seconds: Integers) -> Integers:
    return seconds.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)


PARTS: dict[str, Callable[[Integers], Integers]] = {
    "year": lambda seconds: months(seconds) // 12 + 1970,
    "month": lambda seconds: months(seconds) % 12 + 1,
    "weekday": lambda seconds: (seconds // DAY + 3) % 7 + 1,  # Monday is 1
    "hour": lambda seconds: seconds % DAY // 3600,
}


def calendar_part(part: str, seconds: Floats) -> Floats:
    missing = np.isnan(seconds)
    return np.where(missing, np.nan, PARTS[part](np.floor(np.where(missing, 0, seconds)).astype(np.int64)))
