"""Which workers are alive, and which of them gets which task."""

import hashlib
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from measurefit.service.resources.jobs import JobError
from measurefit_workers import keys


class Worker(NamedTuple):
    name: str
    """New at each start, so a worker that comes back is not taken for one that still holds its tasks."""
    threads: int


class Roster:
    """Entries expire by Redis's clock."""

    def __init__(self, redis: Any) -> None:
        self._redis = redis

    def sign(self, worker: Worker, seconds: float) -> None:
        now = self._now()
        pipeline = self._redis.pipeline(transaction=False).zremrangebyscore(keys.ROSTER, 0, now)
        pipeline.zadd(keys.ROSTER, {_entry(worker): now + seconds}).pexpire(keys.ROSTER, int(seconds * 2000)).execute()

    def strike(self, worker: Worker, cause: JobError | None, seconds: float) -> None:
        """`cause` is what a job should fail with, if it turns out to be the one that killed the worker.

        It is kept for so many seconds.
        """
        if cause is not None:
            self._redis.set(keys.obituary(worker.name), cause.model_dump_json(), px=int(seconds * 1000))
        self._redis.zrem(keys.ROSTER, _entry(worker))
        self._redis.unlink(keys.queue(worker.name))

    def cause_of_death(self, worker: Worker) -> JobError | None:
        """None where the whole node has left or been lost."""
        cause = self._redis.get(keys.obituary(worker.name))
        return None if cause is None else JobError.model_validate_json(cause)

    def alive(self) -> list[Worker]:
        entries = (entry.decode().split() for entry in self._redis.zrangebyscore(keys.ROSTER, self._now(), math.inf))
        return sorted(Worker(name, int(threads)) for name, threads in entries)

    def _now(self) -> float:
        seconds, microseconds = self._redis.time()
        return float(seconds + microseconds / 1e6)


def placement(job_id: str, tasks: int, workers: Sequence[Worker]) -> list[Worker]:
    """A worker for each task, by rendezvous hashing with a cap: few tasks move when a worker comes or goes.

    Each run of as many tasks as there are threads fills every thread once, so the shares are even, and so is the
    work where the tasks come largest first.
    """

    def liking(task: int, worker: Worker) -> bytes:
        return hashlib.blake2b(f"{job_id} {task} {worker.name}".encode(), digest_size=8).digest()

    placed: list[Worker] = []
    room: dict[Worker, int] = {}
    for task in range(tasks):
        room = room or {worker: worker.threads for worker in workers}
        chosen = max((liking(task, worker), worker) for worker in room)[1]
        placed.append(chosen)
        room[chosen] -= 1
        if not room[chosen]:
            del room[chosen]
    return placed


def _entry(worker: Worker) -> str:
    return f"{worker.name} {worker.threads}"
