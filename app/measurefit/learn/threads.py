"""The executor of one machine."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from typing import TypeVar

from measurefit.learn.executor import ByShard, Executor, Monitor
from measurefit.learn.shards import Shard

A = TypeVar("A")
R = TypeVar("R")
T = TypeVar("T")

SHORT = 0.002
"""Seconds. Shorter fits are mostly Python, and threads would only hand the interpreter's lock back and forth."""


@dataclass(frozen=True)
class ThreadExecutor:
    """Spreads whole fits over the pool, or the shards of a round where there is one fit. No pool, no threads."""

    shards: Sequence[Shard]
    monitor: Monitor = field(default_factory=Monitor)
    pool: ThreadPoolExecutor | None = None
    _seconds: dict[object, float] = field(default_factory=dict)
    """The processor time that each kind of fit last took."""

    @property
    def shard_rows(self) -> Sequence[int]:
        return [len(shard) for shard in self.shards]

    def map_reduce(
        self, step: Callable[[Shard, A], R], argument: A | ByShard[A], combine: Callable[[Sequence[R]], T]
    ) -> T:
        def run(index: int) -> R:
            self.monitor.check()
            return step(self.shards[index], argument.values[index] if isinstance(argument, ByShard) else argument)

        return combine(side_by_side(self.pool, run, range(len(self.shards))))

    def run_fits(self, fit: Callable[[Executor, A], R], arguments: Sequence[A]) -> list[R]:
        # A fit on the pool that waited for the pool could deadlock it.
        inner = self if len(arguments) == 1 else replace(self, pool=None)
        pool, start = self.pool if self._seconds.get(fit, SHORT) >= SHORT else None, time.process_time()
        results = side_by_side(pool, lambda argument: fit(inner, argument), arguments)
        # Those hand-overs about double the processor time of a short fit.
        self._seconds[fit] = (time.process_time() - start) / max(len(arguments), 1) / (1 if pool is None else 2)
        return results


def side_by_side(pool: ThreadPoolExecutor | None, run: Callable[[A], R], items: Sequence[A]) -> list[R]:
    """`run` on each item, in order. After a failure nothing is left running."""
    if pool is None or len(items) == 1:
        return [run(item) for item in items]
    futures = [pool.submit(run, item) for item in items]
    try:
        return [future.result() for future in futures]
    except BaseException:
        wait([future for future in futures if not future.cancel()])
        raise
