"""The rounds that have tasks on this worker, and what it caches for their jobs until those end."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from measurefit.learn.executor import Cancelled, Monitor
from measurefit.limits import MIB
from measurefit_workers.protocol import keys
from measurefit_workers.protocol.messages import RoundMessage
from measurefit_workers.protocol.round_store import RoundClosed, RoundStore
from measurefit_workers.protocol.serialization import Serializer

BLOB_CACHE_BYTES = 32 * MIB
ENDED_SECONDS = 1.0
"""For this long after a job's keys have gone, its coordinator may be putting them back after a restart of Redis."""
HANDOVER_SECONDS = 60.0
"""For this long a job that has a journal but no coordinator keeps its shards."""


@dataclass
class _JobCache:
    store_key: str
    values: dict[str, Any] = field(default_factory=dict)
    """Unpacked blobs, by digest."""
    size: int = 0
    ticks_without_store: int = 0


class ActiveRound(Monitor):
    """State that this worker's running tasks share for one round. It cancels them once the round is closed."""

    def __init__(self, redis: Any, message: RoundMessage, cache: _JobCache) -> None:
        super().__init__(message.deadline)
        self.job_id, self.number = message.job_id, message.number
        self.store, self.serializer = RoundStore(redis, message.store_key), Serializer(message.deadline)
        self.task_count = 0
        self.closed_at: float | None = None
        self.task_locks: dict[int, threading.Lock] = defaultdict(threading.Lock)
        """A task that is delivered again waits for its first copy, and then finds its result."""
        self._cache = cache

    def check(self) -> None:
        if self.closed_at is not None:
            raise Cancelled

    def load(self, digest: str) -> Any:
        return self.load_all([digest])[0]

    def load_all(self, digests: Sequence[str]) -> list[Any]:
        cache = self._cache
        if cache.size > BLOB_CACHE_BYTES:
            cache.values, cache.size = {}, 0
        values = cache.values
        if missing := [digest for digest in digests if digest not in values]:
            for digest, data in zip(missing, self.store.read(self.number, missing), strict=True):
                values[digest] = self.serializer.unpack(data, self.load)
                cache.size += len(data)
        return [values[digest] for digest in digests]


class ActiveRounds:
    def __init__(self, redis: Any) -> None:
        self._redis, self._lock = redis, threading.Lock()
        self._jobs: dict[str, _JobCache] = {}
        self._rounds: dict[RoundMessage, ActiveRound] = {}

    @contextmanager
    def join(self, message: RoundMessage) -> Iterator[ActiveRound]:
        """A round is active for as long as any task is inside this block."""
        with self._lock:
            if message not in self._rounds:
                self._rounds[message] = ActiveRound(self._redis, message, self._cache_for(message))
            round = self._rounds[message]
            round.task_count += 1
        try:
            yield round
        finally:
            with self._lock:
                round.task_count -= 1
                if not round.task_count:
                    del self._rounds[message]

    def heartbeat(self) -> None:
        """Tell the coordinators of open rounds that their tasks are here, and cancel the tasks of closed ones."""
        for round in self._rounds.copy().values():
            try:
                round.store.heartbeat(round.number)
            except RoundClosed:
                round.closed_at = round.closed_at or time.monotonic()

    def is_stuck(self, seconds: float) -> bool:
        """Whether a task has ignored its cancellation for so long, and no live job would lose anything by a restart."""
        closed_at = [round.closed_at for round in self._rounds.copy().values()]
        is_overdue = any(moment is not None and moment < time.monotonic() - seconds for moment in closed_at)
        return is_overdue and all(closed_at) and all(job.ticks_without_store for job in self._jobs.copy().values())

    def pop_ended_jobs(self, tick_seconds: float) -> Iterator[str]:
        """Forget the jobs that have ended, and yield their ids. Call it at every tick while Redis answers."""
        jobs, pipeline = self._jobs.copy(), self._redis.pipeline(transaction=False)
        for job_id, job in jobs.items():
            pipeline.exists(job.store_key).exists(keys.journal(job_id))
        exists = pipeline.execute()
        for (job_id, job), has_store, has_journal in zip(jobs.items(), exists[::2], exists[1::2], strict=True):
            job.ticks_without_store = 0 if has_store else job.ticks_without_store + 1
            grace_seconds = HANDOVER_SECONDS if has_journal else ENDED_SECONDS
            if job.ticks_without_store * tick_seconds > grace_seconds and self._pop_if_idle(job_id, job):
                yield job_id

    def _cache_for(self, message: RoundMessage) -> _JobCache:
        # Unpacked values hold the deadline of the try that sent them, so each store gets a cache of its own.
        cache = self._jobs.get(message.job_id)
        if cache is None or cache.store_key != message.store_key:
            cache = self._jobs[message.job_id] = _JobCache(message.store_key)
        return cache

    def _pop_if_idle(self, job_id: str, cache: _JobCache) -> bool:
        with self._lock:
            is_idle = self._jobs[job_id] is cache and all(message.job_id != job_id for message in self._rounds)
            if is_idle:
                del self._jobs[job_id]
            return is_idle
