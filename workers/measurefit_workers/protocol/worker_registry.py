"""Which workers are alive, and which of them gets which task."""

import hashlib
import math
from functools import lru_cache
from typing import Any, NamedTuple

from measurefit.service.resources.jobs import JobError
from measurefit_workers.protocol import keys

_WORKERS = f"measurefit:workers:{keys.RELEASE}"
"""By release, so that during an upgrade a job's rounds stay among nodes that run the same code."""
_DIED = "measurefit:died:"


class WorkerInfo(NamedTuple):
    name: str
    """New at each start, so a worker that comes back is not taken for one that still has its tasks."""
    threads: int


class WorkerRegistry:
    """A sorted set in Redis. An entry expires half a lease after its last heartbeat, by Redis's clock."""

    def __init__(self, redis: Any, lease_seconds: float) -> None:
        self._redis, self._entry_seconds = redis, lease_seconds / 2

    def heartbeat(self, worker: WorkerInfo) -> None:
        now = self._now()
        pipeline = self._redis.pipeline(transaction=False).zremrangebyscore(_WORKERS, 0, now)
        pipeline.zadd(_WORKERS, {_entry(worker): now + self._entry_seconds})
        pipeline.pexpire(_WORKERS, int(self._entry_seconds * 2000)).execute()

    def remove(self, worker: WorkerInfo, cause: JobError | None) -> None:
        """`cause` is what a job should fail with, if it turns out to be the one that killed the worker."""
        if cause is not None:
            milliseconds = int(self._entry_seconds * 1000)
            self._redis.set(_DIED + worker.name, cause.model_dump_json(), px=milliseconds)
        self._redis.zrem(_WORKERS, _entry(worker))

    def cause_of_death(self, worker: WorkerInfo) -> JobError | None:
        """None where the whole node has left or been lost."""
        cause = self._redis.get(_DIED + worker.name)
        return None if cause is None else JobError.model_validate_json(cause)

    def alive(self) -> tuple[WorkerInfo, ...]:
        entries = self._redis.zrangebyscore(_WORKERS, self._now(), math.inf)
        return tuple(WorkerInfo(name.decode(), int(threads)) for name, threads in sorted(map(bytes.split, entries)))

    def _now(self) -> float:
        seconds, microseconds = self._redis.time()
        return float(seconds + microseconds / 1e6)


@lru_cache(64)
def place_tasks(job_id: str, tasks: int, workers: tuple[WorkerInfo, ...]) -> list[WorkerInfo]:
    """A worker for each task, by rendezvous hashing with a cap: few tasks move when a worker comes or goes.

    Every thread gets one task before any gets another. So the shares are even, and so is the work where the tasks come
    largest first.
    """

    def affinity(task: int, worker: WorkerInfo) -> bytes:
        return hashlib.blake2b(f"{job_id} {task} {worker.name}".encode(), digest_size=8).digest()

    placed: list[WorkerInfo] = []
    free_threads: list[WorkerInfo] = []
    for task in range(tasks):
        free_threads = free_threads or [worker for worker in workers for _ in range(worker.threads)]
        _, chosen = max((affinity(task, worker), worker) for worker in set(free_threads))
        placed.append(chosen)
        free_threads.remove(chosen)
    return placed


def _entry(worker: WorkerInfo) -> str:
    return f"{worker.name} {worker.threads}"
