"""Long builds of kernels or features. Threads share them, and they pause between blocks for a cancel or a deadline."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Lock
from typing import Self, TypeVar

from measurefit.learn.executor import Executor, Monitor
from measurefit.learn.mkl.problem import never_cancelled
from measurefit.learn.shards import Shard

A = TypeVar("A")
R = TypeVar("R")

ROUND_SECONDS = 0.5


class BuildUnfinished(Exception):
    """A build has used up its time. What it has made is kept."""


@dataclass
class BuildBudget:
    """The seconds that may go on building. The first block is always allowed, so every attempt gets further."""

    seconds: float = float("inf")
    check: Callable[[], None] = never_cancelled

    @classmethod
    def of_round(cls) -> Self:
        return cls(ROUND_SECONDS)

    @classmethod
    def until(cls, deadline: float, monitor: Monitor) -> Self:
        """For a build outside a round. One that begins late may still take as long as a round."""
        return cls(max(deadline - time.time(), ROUND_SECONDS), monitor.check)

    @contextmanager
    def block(self) -> Iterator[None]:
        self.check()
        if self.seconds < 0:
            raise BuildUnfinished
        start = time.monotonic()
        yield
        self.seconds -= time.monotonic() - start


class SharedBuild:
    """Work in blocks, shared between the threads that need its result. Who does which block changes nothing."""

    def __init__(self, count: int, size: int, build: Callable[[int, int], None]) -> None:
        self._build = build
        self._missing = {(start, min(start + size, count)): Lock() for start in range(0, count, size)}

    def finish(self, budget: BuildBudget) -> None:
        for wait in (False, True):
            for block, lock in self._missing.copy().items():
                with budget.block():
                    if lock.acquire(wait):
                        try:
                            if block in self._missing:
                                self._build(*block)
                                del self._missing[block]
                        finally:
                            lock.release()


def run_until_built(executor: Executor, step: Callable[[Shard, A], R | None], task: A, deadline: float) -> R:
    """The result of a step on the only shard. It is run again while it gives None, for a build that is unfinished."""
    while True:
        [result] = executor.map_reduce(step, task, list)
        if result is not None:
            return result
        if time.time() >= deadline:
            raise BuildUnfinished
