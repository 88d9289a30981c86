"""How hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])

# Enough to vectorise sums, minima and maxima. Infinities keep their meaning; a compiled loop must see no NaN.
FAST_MATH = {"reassoc", "contract", "nsz", "arcp", "nnan"}


def compiled(function: F) -> F:
    """Machine code that is cached on disk and runs without the GIL."""
    return cast(F, njit(cache=True, nogil=True, fastmath=FAST_MATH, error_model="numpy")(function))


def borrowing(function: F) -> F:
    """For a part of a hot loop that takes arrays and makes none. Counting references to them costs 50 ns a call."""
    return cast(F, njit(cache=True, fastmath=FAST_MATH, error_model="numpy", _nrt=False, forceinline=True)(function))
