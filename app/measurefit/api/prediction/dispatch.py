"""Where a prediction runs: on the event loop if it is quick, else on a thread, or in a child process if it is large."""

from collections.abc import Callable
from typing import TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Request

from measurefit.api.parameters import service_of
from measurefit.limits import MIB
from measurefit.service.resources.model_cache import LoadedModel
from measurefit.specification.predict_options import PredictOptions

T = TypeVar("T")

# Past either bound, a request would hold up the others, and moves to a thread.
MAX_BYTES_ON_LOOP, MAX_MICROSECONDS_ON_LOOP = 512 * 1024, 5000
REASONS_COST = 10
"""As a multiple of the cost of a score."""
MAX_BYTES_IN_PROCESS = 4 * MIB
"""Parsing JSON holds the interpreter lock throughout, so for a larger body a thread would not help."""

# Apart from the threads of other routes, which a database outage can tie up.
_SCORING_THREADS, _WAITING_THREADS = CapacityLimiter(4), CapacityLimiter(64)


async def loaded_model(request: Request, name: str) -> LoadedModel:
    cache = service_of(request).model_cache
    return cache.peek(name) or await to_thread.run_sync(cache.load, name)


def is_quick(loaded: LoadedModel, rows: int, options: PredictOptions) -> bool:
    return rows * loaded.model.row_cost * (REASONS_COST if options.explain else 1) <= MAX_MICROSECONDS_ON_LOOP


async def on_thread(work: Callable[[], T]) -> T:
    return await to_thread.run_sync(work, limiter=_SCORING_THREADS)


async def in_child_process(request: Request, size: int, function: Callable[..., T], *arguments: object) -> T:
    pool = service_of(request).request_pool
    return await to_thread.run_sync(pool.run, size, function, *arguments, limiter=_WAITING_THREADS)
