"""A process's start: quick imports, and no pause left for the first request or job."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel

from measurefit.problems import Record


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


def finish_warm_up() -> None:
    """Build the validators and freeze the heap. Call it once everything is imported."""
    _build_validators(Record)
    # A full collection would otherwise walk every imported object, in the middle of some request.
    gc.collect()
    gc.freeze()


def _build_validators(record: type[BaseModel]) -> None:
    """Records build their validators on first use, which is slow, and which two threads might do at once."""
    record.model_rebuild(raise_errors=False)
    for kind in record.__subclasses__():
        _build_validators(kind)
