"""The executor of a cluster. It runs in the process that runs the job, and the shards are with the workers."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

import structlog

from measurefit.learn.executor import ByShard, Executor, Monitor
from measurefit.learn.shards import Shard
from measurefit.service.runner.context import JobContext, SubtaskContext
from measurefit.training.problem import Tables
from measurefit.training.sharding import OpenExecutor, ShardRecipe, StoredRows
from measurefit_workers.journal import Journal, question
from measurefit_workers.lockstep import Lockstep
from measurefit_workers.rounds import Rounds, Work
from measurefit_workers.wire import Parcel

A = TypeVar("A")
R = TypeVar("R")
T = TypeVar("T")

log = structlog.get_logger()

BRIEF_FIT_SECONDS = 0.05
"""Below this, a task of its own costs a fit more than it can gain from an even spread."""
MOST_TASKS_PER_THREAD = 8


class Ask(NamedTuple):
    """One fit's part in a round."""

    calls: list[Parcel]
    """By shard."""
    combine: Parcel


@dataclass
class ChordExecutor:
    rounds: Rounds
    journal: Journal
    monitor: Monitor
    shards: list[Parcel]
    shard_rows: list[int]
    identity: str
    """Of all the shards."""
    lockstep: Lockstep[Ask, bytes] | None = None
    asked: list[str] = field(default_factory=list)
    fit_seconds: float = 0.0

    def map_reduce(
        self, step: Callable[[Shard, A], R], argument: A | ByShard[A], combine: Callable[[Sequence[R]], T]
    ) -> T:
        self.monitor.check()
        arguments = argument.values if isinstance(argument, ByShard) else [argument]
        reduce, *calls = self.rounds.wire.parcels([combine, *([step, each] for each in arguments)])
        self.asked.append(asked := question(self.identity, reduce.digest, *(call.digest for call in calls)))
        if (result := self.journal.find(asked)) is None:
            ask = Ask(calls * (len(self.shards) // len(calls)), reduce)
            result = self._round([ask])[0] if self.lockstep is None else self.lockstep.ask(ask)
            self._keep(asked, result)
        return cast(T, self.rounds.wire.unpack(result))

    def run_fits(self, fit: Callable[[Executor, A], R], arguments: Sequence[A]) -> list[R]:
        calls = self.rounds.wire.parcels([[fit, argument] for argument in arguments])
        asked = [question(self.identity, call.digest) for call in calls]
        results: list[Any] = [self.journal.find(each) for each in asked]
        missing = [at for at, result in enumerate(results) if result is None]
        if missing and len(self.shards) == 1:
            for at, result in zip(missing, self._whole_fits([calls[at] for at in missing]), strict=True):
                results[at] = result
                self._keep(asked[at], result)
        elif missing:
            lockstep = Lockstep(self._round)
            fits = [partial(self._fit_by_rounds, lockstep, fit, arguments[at], asked[at]) for at in missing]
            for at, result in zip(missing, lockstep.run(fits), strict=True):
                results[at] = result
        return [self.rounds.wire.unpack(result) for result in results]

    def _round(self, asks: list[Ask]) -> list[bytes]:
        works = [Work(shard, [ask.calls[at] for ask in asks]) for at, shard in enumerate(self.shards)]
        return self.rounds.run("step", works, [ask.combine for ask in asks])

    def _whole_fits(self, calls: list[Parcel]) -> list[bytes]:
        threads, started = self.rounds.threads(), time.monotonic()
        tasks = min(len(calls), threads * (1 if self.fit_seconds < BRIEF_FIT_SECONDS else MOST_TASKS_PER_THREAD))
        shares = [range(first, len(calls), tasks) for first in range(tasks)]
        results = self.rounds.run("fit", [Work(self.shards[0], [calls[at] for at in share]) for share in shares])
        self.fit_seconds = (time.monotonic() - started) * min(threads, tasks) / len(calls)
        by_place = dict(zip((at for share in shares for at in share), results, strict=True))
        return [by_place[at] for at in range(len(calls))]

    def _fit_by_rounds(
        self, lockstep: Lockstep[Ask, bytes], fit: Callable[[Executor, A], R], argument: A, asked: str
    ) -> bytes:
        own = replace(self, lockstep=lockstep, asked=[])
        result = self.rounds.wire.pack(fit(own, argument))
        self.journal.drop(own.asked)
        self._keep(asked, result)
        return result

    def _keep(self, asked: str, result: bytes) -> None:
        # What the time limit has cut short is no answer for a later try, which has time again.
        if not self.monitor.out_of_time():
            self.journal.keep(asked, result)


def on_cluster(tables: Tables, place: JobContext) -> OpenExecutor:
    @contextmanager
    def open_executor(recipes: Sequence[ShardRecipe], monitor: Monitor) -> Iterator[Executor]:
        stored = tables.by_role().values() if isinstance(recipes[0].rows, StoredRows) else ()
        infos = {table.key: table.info for table in stored}
        with Rounds(place, monitor) as rounds:
            shards = rounds.wire.parcels([[recipe, infos] for recipe in recipes])
            journal = Journal(rounds.redis, place.job_id, place.settings)
            identity = question(*(shard.digest for shard in shards))
            yield ChordExecutor(rounds, journal, monitor, shards, [len(recipe.labels) for recipe in recipes], identity)
            # After an exception the job may be on its way to another runner. If it has ended, the sweep does this.
            journal.remove()
            if journal.replayed:
                log.info("job resumed", job_id=place.job_id, replayed=journal.replayed)

    return open_executor


def subtasks_on_cluster(
    place: JobContext, errand: Callable[[SubtaskContext, A], R], arguments: Sequence[A]
) -> Iterator[R]:
    with Rounds(place, place.monitor) as rounds:
        while wave := arguments[: rounds.threads()]:
            arguments = arguments[len(wave) :]
            calls = rounds.wire.parcels([[errand, argument] for argument in wave])
            yield from map(rounds.wire.unpack, rounds.run("errand", [Work(None, [call]) for call in calls]))
