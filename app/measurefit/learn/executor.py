"""Where solvers run. A solver is a plain loop over `map_reduce`, and does not know which executor it has.

Steps, reduces and fits are module-level functions. Their arguments and results may cross a network, so they are
made of arrays, numbers, text, None, lists, tuples, and this package's dataclasses, named tuples and records.
"""

import math
import operator
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Generic, Protocol, TypeVar, cast

import numpy as np

from measurefit.learn.shards import Shard

A = TypeVar("A")
R = TypeVar("R")
T = TypeVar("T")


class Cancelled(Exception):
    """The job was told to stop, and will leave no model."""


class Monitor:
    """A job's link to whoever started it. This one never cancels, and tells no one of its progress."""

    def __init__(self, deadline: float = math.inf) -> None:
        self.deadline = deadline
        """By `time.time`, which every node shares."""

    def out_of_time(self) -> bool:
        """Solvers ask between rounds, and return their best so far once it is true."""
        return time.time() >= self.deadline

    def time_left(self) -> float:
        return self.deadline - time.time()

    def check(self) -> None:
        """Raise `Cancelled` if the job should stop. Called before every round, from any thread: keep it cheap."""

    def report(self, stage: str, fraction: float) -> None:
        """The job is at `stage`, and this fraction of all its work is done."""


@dataclass(frozen=True)
class ByShard(Generic[A]):
    """An argument that differs by shard."""

    values: Sequence[A]


class Executor(Protocol):
    @property
    def monitor(self) -> Monitor: ...

    @property
    def shard_rows(self) -> Sequence[int]:
        """The count of rows in each shard."""

    def map_reduce(
        self, step: Callable[[Shard, A], R], argument: A | ByShard[A], combine: Callable[[Sequence[R]], T]
    ) -> T:
        """One round: `step`, a pure function, on every shard, then `combine` on the results in shard order."""

    def run_fits(self, fit: Callable[["Executor", A], R], arguments: Sequence[A]) -> list[R]:
        """`fit` on each argument, side by side. Each gets an executor over the same shards, for `map_reduce` only."""


def add(results: Sequence[R]) -> R:
    """The sum of numbers or arrays, or of named tuples of them, field by field."""
    return fieldwise(partial(reduce, operator.add), results)


def concatenate(results: Sequence[R]) -> R:
    """Arrays end to end, or named tuples of them, field by field."""
    return fieldwise(np.concatenate, results)


def fieldwise(merge: Callable[[Any], Any], results: Sequence[R]) -> R:
    first: Any = results[0]
    if len(results) == 1:
        return results[0]
    if hasattr(first, "_make"):
        return cast(R, first._make(fieldwise(merge, field) for field in zip(*cast(Any, results), strict=True)))
    return cast(R, merge(results))
