"""A quicker start for a process that imports a great deal."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def rare_garbage_collection() -> Iterator[None]:
    """Collect seldom. What is imported or loaded at start lives on, so walking it again and again finds nothing."""
    usual = gc.get_threshold()
    # Not never: numba makes a great deal of garbage when it compiles.
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
