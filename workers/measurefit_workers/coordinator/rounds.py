"""Running a job's rounds, and retrying a round that is lost.

A round is lost when one of its workers dies, when Redis loses its data, or when no worker takes up its tasks. It is
then launched again on the workers that are alive. Tasks that had finished find their results in the round store.
"""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import structlog
from kombu.exceptions import OperationalError
from redis import RedisError

from measurefit.learn.executor import Monitor
from measurefit.service.broker import OUTAGES, connect
from measurefit.service.errors import Unavailable
from measurefit.service.runner.context import JobContext
from measurefit.service.runner.failures import RemoteFailure
from measurefit_workers.coordinator.chords import ChordLauncher, ClusterRound, MapTask
from measurefit_workers.protocol.messages import CallKind
from measurefit_workers.protocol.round_store import RoundClosed, heartbeat_field, isolated_field, result_field
from measurefit_workers.protocol.serialization import Payload, Serializer
from measurefit_workers.protocol.worker_registry import WorkerInfo, WorkerRegistry, place_tasks

log = structlog.get_logger()

TICK_SECONDS = 0.1
MAX_LAUNCHES = 8
MAX_WORKERS_KILLED = 2


@dataclass
class _RetryState:
    lost_launches: int = 0
    isolated: bool = False
    workers_killed: int = 0
    """Those that died while a task of this round had the worker to itself."""


class _RoundLost(Exception):
    def __init__(self, cause: str, dead_workers: Sequence[WorkerInfo] = ()) -> None:
        super().__init__(cause)
        self.dead_workers = dead_workers


class RoundRunner:
    """Runs one round at a time. While Redis is down, or no worker is up, the round waits."""

    def __init__(self, job: JobContext, monitor: Monitor) -> None:
        assert job.settings.broker_url is not None
        self._job_id, self._monitor, self._lease_seconds = job.job_id, monitor, job.settings.lease_seconds
        self.redis, self.serializer = connect(job.settings.broker_url), Serializer(monitor.deadline)
        self._launcher = ChordLauncher(job.settings.broker_url, self._lease_seconds, job.job_id, monitor.deadline)
        self._registry = WorkerRegistry(self.redis, self._lease_seconds)
        self._rounds = 0
        self._closing = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._keep_store_alive, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        with suppress(RedisError):
            self._launcher.delete_store()
        log.info("rounds ran", job_id=self._job_id, rounds=self._rounds, chords=self._launcher.chords)

    def total_threads(self) -> int:
        with suppress(RedisError):
            return sum(worker.threads for worker in self._registry.alive()) or 1
        return 1

    def run(self, kind: CallKind, tasks: Sequence[MapTask], combines: list[Payload] | None = None) -> list[bytes]:
        """The packed result of every call, in order. With `combines`, the i-th reduces the i-th call of every task."""
        self._rounds += 1
        round = ClusterRound(self._rounds, kind, tasks, combines)
        reply = self.serializer.unpack(self._run_with_retries(round))
        with suppress(RedisError):
            self._launcher.close_round(round)
        if not isinstance(reply, list):
            raise RemoteFailure(reply)
        return reply

    def _run_with_retries(self, round: ClusterRound) -> bytes:
        retries = _RetryState()
        while True:
            try:
                try:
                    placed = place_tasks(self._job_id, len(round.tasks), self._wait_for_workers())
                    self._launcher.launch(round, placed, retries.isolated)
                    return self._wait_for_reply(round, placed)
                except _RoundLost as loss:
                    self._count_loss(round, loss, retries)
            except (*OUTAGES, OperationalError):
                time.sleep(TICK_SECONDS)
            except RedisError as error:
                raise Unavailable(f"The broker refused the job's data: {str(error)[-200:]}") from error

    def _wait_for_workers(self) -> tuple[WorkerInfo, ...]:
        while True:
            self._monitor.check()
            if workers := self._registry.alive():
                return workers
            time.sleep(TICK_SECONDS)

    def _wait_for_reply(self, round: ClusterRound, placed: list[WorkerInfo]) -> bytes:
        store, last_heartbeat, heard_at = self._launcher.store, None, time.monotonic()
        while (reply := store.next_reply(round.number, TICK_SECONDS)) is None:
            self._monitor.check()
            try:
                [heartbeat] = store.read(round.number, [heartbeat_field(round.number)])
            except RoundClosed:
                raise _RoundLost("The broker lost the job's data.") from None
            if dead := set(placed).difference(self._registry.alive()):
                raise _RoundLost("A worker was lost.", list(dead))
            # A task may take any time, so the timeout is on its heartbeat and not on its result.
            if heartbeat != last_heartbeat:
                last_heartbeat, heard_at = heartbeat, time.monotonic()
            elif time.monotonic() > heard_at + self._lease_seconds:
                raise _RoundLost("No worker took up its tasks.")
        return reply

    def _count_loss(self, round: ClusterRound, loss: _RoundLost, retries: _RetryState) -> None:
        """Raise if the round is not to be retried: it keeps killing workers, or has been lost too often."""
        log.warning("round lost", job_id=self._job_id, round=round.number, cause=str(loss))
        retries.lost_launches += 1
        for worker in loss.dead_workers:
            if cause := self._registry.cause_of_death(worker):
                retries.isolated = True
                retries.workers_killed += self._was_isolated_on(worker, round)
                if retries.workers_killed >= MAX_WORKERS_KILLED:
                    raise RemoteFailure(cause) from None
        if retries.lost_launches >= MAX_LAUNCHES:
            raise Unavailable(f"A round was launched {retries.lost_launches} times in vain. {loss}") from None

    def _was_isolated_on(self, worker: WorkerInfo, round: ClusterRound) -> bool:
        """Whether a task had the worker to itself, and had not finished, when the worker died."""
        store, positions = self._launcher.store, range(len(round.tasks))
        try:
            hosts = store.read(round.number, [isolated_field(round.number, task) for task in positions])
            results = store.read(round.number, [result_field(round.number, task) for task in positions])
        except RoundClosed:
            return False
        return (worker.name.encode(), None) in zip(hosts, results, strict=True)

    def _keep_store_alive(self) -> None:
        while not self._closing.wait(self._lease_seconds / 10):
            with suppress(RedisError):
                self._launcher.store.renew()
