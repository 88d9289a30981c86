"""The `Executor` of a cluster. It runs in the job's process, and the shards are on the workers."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeVar, cast

import structlog

from measurefit.learn.executor import ByShard, Executor, Monitor
from measurefit.learn.shards import Shard
from measurefit.service.runner.context import JobContext, SubtaskContext
from measurefit.training.problem import Tables
from measurefit.training.sharding import OpenExecutor, ShardRecipe, StoredRows
from measurefit_workers.coordinator.chords import MapTask
from measurefit_workers.coordinator.journal import ReplayJournal, journal_key
from measurefit_workers.coordinator.lockstep import Lockstep
from measurefit_workers.coordinator.rounds import RoundRunner
from measurefit_workers.protocol.serialization import Payload

A = TypeVar("A")
R = TypeVar("R")
T = TypeVar("T")

log = structlog.get_logger()

BRIEF_FIT_SECONDS = 0.05
"""Below this, a task of its own costs a fit more than it can gain from an even spread."""
MAX_TASKS_PER_THREAD = 8


class StepRequest(NamedTuple):
    """One fit's part in a round: a call for each shard, and the function that combines their results."""

    calls: list[Payload]
    combine: Payload


@dataclass
class ChordExecutor:
    rounds: RoundRunner
    journal: ReplayJournal
    monitor: Monitor
    shards: list[Payload]
    shard_rows: list[int]
    shards_digest: str
    lockstep: Lockstep[StepRequest, bytes] | None = None
    step_keys: list[str] = field(default_factory=list)
    seconds_per_fit: float = 0.0

    def map_reduce(
        self, step: Callable[[Shard, A], R], argument: A | ByShard[A], combine: Callable[[Sequence[R]], T]
    ) -> T:
        self.monitor.check()
        arguments = argument.values if isinstance(argument, ByShard) else [argument]
        reduce, *calls = self.rounds.serializer.payloads([combine, *([step, each] for each in arguments)])
        key = journal_key(self.shards_digest, reduce.digest, *(call.digest for call in calls))
        self.step_keys.append(key)
        if (result := self.journal.find(key)) is None:
            request = StepRequest(calls if isinstance(argument, ByShard) else calls * len(self.shards), reduce)
            result = self._run_steps([request])[0] if self.lockstep is None else self.lockstep.submit(request)
            self._record(key, result)
        return cast(T, self.rounds.serializer.unpack(result))

    def run_fits(self, fit: Callable[[Executor, A], R], arguments: Sequence[A]) -> list[R]:
        """With one shard, each fit runs whole on a worker. With more, the fits run here and share their rounds."""
        calls = self.rounds.serializer.payloads([[fit, argument] for argument in arguments])
        keys = [journal_key(self.shards_digest, call.digest) for call in calls]
        results = {index: result for index, key in enumerate(keys) if (result := self.journal.find(key)) is not None}
        missing = [index for index in range(len(calls)) if index not in results]
        if missing and len(self.shards) == 1:
            for index, result in self._fit_on_workers(calls, missing).items():
                results[index] = result
                self._record(keys[index], result)
        elif missing:
            lockstep = Lockstep(self._run_steps)
            fits = [partial(self._fit_here, lockstep, fit, arguments[index], keys[index]) for index in missing]
            results.update(zip(missing, lockstep.run(fits), strict=True))
        return [self.rounds.serializer.unpack(results[index]) for index in range(len(calls))]

    def _run_steps(self, requests: list[StepRequest]) -> list[bytes]:
        tasks = [MapTask(shard, [each.calls[index] for each in requests]) for index, shard in enumerate(self.shards)]
        return self.rounds.run("step", tasks, [each.combine for each in requests])

    def _fit_on_workers(self, calls: list[Payload], indices: list[int]) -> dict[int, bytes]:
        threads, started = self.rounds.total_threads(), time.monotonic()
        tasks_per_thread = 1 if self.seconds_per_fit < BRIEF_FIT_SECONDS else MAX_TASKS_PER_THREAD
        task_count = min(len(indices), threads * tasks_per_thread)
        shares = [indices[first::task_count] for first in range(task_count)]
        tasks = [MapTask(self.shards[0], [calls[index] for index in share]) for share in shares]
        results = self.rounds.run("fit", tasks)
        self.seconds_per_fit = (time.monotonic() - started) * min(threads, task_count) / len(indices)
        return dict(zip((index for share in shares for index in share), results, strict=True))

    def _fit_here(
        self, lockstep: Lockstep[StepRequest, bytes], fit: Callable[[Executor, A], R], argument: A, key: str
    ) -> bytes:
        executor = replace(self, lockstep=lockstep, step_keys=[])
        result = self.rounds.serializer.pack(fit(executor, argument))
        # With the fit's result in the journal, those of its steps will never be asked for.
        self.journal.drop(executor.step_keys)
        self._record(key, result)
        return result

    def _record(self, key: str, result: bytes) -> None:
        # A result that the time limit cut short must not be replayed by a later try, which has time again.
        if not self.monitor.out_of_time():
            self.journal.record(key, result)


def on_cluster(tables: Tables, job: JobContext) -> OpenExecutor:
    @contextmanager
    def open_executor(recipes: Sequence[ShardRecipe], monitor: Monitor) -> Iterator[Executor]:
        stored = tables.by_role().values() if isinstance(recipes[0].rows, StoredRows) else ()
        infos = {table.key: table.info for table in stored}
        with RoundRunner(job, monitor) as rounds:
            shards = rounds.serializer.payloads([[recipe, infos] for recipe in recipes])
            shard_rows = [len(recipe.labels) for recipe in recipes]
            shards_digest = journal_key(*(shard.digest for shard in shards))
            journal = ReplayJournal(rounds.redis, job.job_id, job.settings)
            yield ChordExecutor(rounds, journal, monitor, shards, shard_rows, shards_digest)
            # After an exception the job may be on its way to another runner. If it has ended, the sweep does this.
            journal.delete()
            if journal.replayed:
                log.info("job resumed", job_id=job.job_id, replayed=journal.replayed)

    return open_executor


def subtasks_on_cluster(
    job: JobContext, subtask: Callable[[SubtaskContext, A], R], arguments: Sequence[A]
) -> Iterator[R]:
    with RoundRunner(job, job.monitor) as rounds:
        while batch := arguments[: rounds.total_threads()]:
            arguments = arguments[len(batch) :]
            calls = rounds.serializer.payloads([[subtask, argument] for argument in batch])
            results = rounds.run("subtask", [MapTask(None, [call]) for call in calls])
            yield from map(rounds.serializer.unpack, results)
