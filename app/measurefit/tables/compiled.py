"""numba's settings for the loops that read text. Unlike a solver's, they have to see NaN and to divide exactly."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    """Machine code that is cached on disk and runs without the GIL."""
    return cast(F, njit(cache=True, nogil=True, error_model="numpy")(function))


def inlined(function: F) -> F:
    """A step of a compiled loop. It allocates nothing, and so need not count references, which is slow."""
    return cast(F, njit(forceinline=True, _nrt=False, error_model="numpy")(function))
