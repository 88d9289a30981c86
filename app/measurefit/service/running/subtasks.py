"""Errands: pieces of a job that need only the storage and their argument, so that any thread or node can run them."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from measurefit.learn.executor import Monitor
from measurefit.service.storage import Storage

if TYPE_CHECKING:
    from measurefit.service.running.tasks import Workplace


class Site(NamedTuple):
    storage: Storage
    monitor: Monitor


Errand: TypeAlias = Callable[[Site, Any], Any]
RunErrands: TypeAlias = Callable[["Workplace", Errand, Sequence[Any]], Iterator[Any]]
"""An errand's result for each argument, in order. Only as many are in memory as there are threads."""


def errands_on_threads(place: "Workplace", errand: Errand, arguments: Sequence[Any]) -> Iterator[Any]:
    threads, run = place.settings.threads, partial(errand, Site(place.storage, place.monitor))
    with ThreadPoolExecutor(threads, "errand") as pool:
        for start in range(0, len(arguments), threads):
            yield from pool.map(run, arguments[start : start + threads])
