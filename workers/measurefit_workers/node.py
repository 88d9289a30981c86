"""A cluster node: a job runner, a Celery worker that is started again when it dies, and the sweep of Redis."""

import re
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import structlog
from redis import RedisError

from measurefit.service.broker import connect
from measurefit.service.processes.child_process import ChildDied, ChildProcess, ChildReady
from measurefit.service.processes.memory import MemoryLimitExceeded, enforce_memory_limit
from measurefit.service.resources.jobs import JobError
from measurefit.service.runner.runner import Runner
from measurefit.service.service import Service, repeat
from measurefit_workers import keys
from measurefit_workers.executor import on_cluster, subtasks_on_cluster
from measurefit_workers.roster import Roster, Worker

log = structlog.get_logger()

TICK_SECONDS = 0.1
RESTART_SECONDS = 0.2
SWEEP_SECONDS = 2.0


class Node(threading.Thread):
    def __init__(self, service: Service) -> None:
        super().__init__(daemon=True)
        assert service.settings.broker_url is not None
        self._service, self._redis = service, connect(service.settings.broker_url)
        self._roster, self._leaving = Roster(self._redis), threading.Event()
        self._strays: set[bytes] = set()
        self.has_worker = False

    def leave(self) -> None:
        self._leaving.set()
        self.join()

    def run(self) -> None:
        host = re.sub(r"[^A-Za-z0-9.-]", "-", socket.gethostname())
        while not self._leaving.is_set():
            worker, cause = Worker(f"{secrets.token_hex(4)}@{host}", self._service.settings.threads), None
            try:
                with self._service.scratch.folder() as folder:
                    cause = self._watch(ChildProcess(folder, "measurefit_workers.process"), worker)
            except OSError:
                log.exception("worker process did not start")
            with suppress(RedisError):
                self._roster.strike(worker, cause, self._service.settings.lease_seconds / 2)
            self._leaving.wait(RESTART_SECONDS)

    def sweep(self) -> None:
        """Remove the keys of jobs that have ended, and the queues of workers that have gone."""
        with suppress(RedisError):
            found = list(self._redis.scan_iter(keys.PATTERN, count=1000))
            jobs = {key: match[1] for key in found if (match := keys.OF_JOB.search(key.decode(errors="replace")))}
            ended = self._service.jobs.ended_among(set(jobs.values())) if jobs else set()
            # A worker takes each message at once, so a queue that is there twice running has no reader.
            queues = {key for key in found if key.startswith(keys.queue("").encode())}
            read = {keys.queue(worker.name).encode() for worker in self._roster.alive()} if queues else set()
            dead, self._strays = (queues - read) & self._strays, queues - read
            if stale := [*dead, *(key for key, job_id in jobs.items() if job_id in ended)]:
                self._redis.unlink(*stale)

    def _watch(self, child: ChildProcess, worker: Worker) -> JobError | None:
        """Until the process ends, with what killed it, or the node leaves."""
        settings = self._service.settings
        try:
            child.send((settings, worker))
            while not self._leaving.is_set():
                if isinstance(child.receive(TICK_SECONDS), ChildReady):
                    self.has_worker = True
                enforce_memory_limit(child, settings.max_job_memory_bytes)
        except MemoryLimitExceeded as excess:
            log.warning("worker process ended", cause="It passed MEASUREFIT_MAX_JOB_MEMORY_BYTES.")
            return JobError(code="out_of_memory", message=str(excess))
        except ChildDied as death:
            log.warning("worker process ended" if self.has_worker else "worker process did not start", cause=str(death))
            return JobError(code="interrupted", message=f"The job brought down a worker again and again. {death}")
        finally:
            self.has_worker = False
            child.kill()
        return None


@contextmanager
def open_node(service: Service) -> Iterator[tuple[Node, Runner]]:
    """At the end of the block the node hands its jobs back to the queue, and its rounds to the other workers."""
    node = Node(service)
    node.start()
    repeat(node.sweep, SWEEP_SECONDS, service.closing)
    try:
        with Runner(service, on_cluster, subtasks_on_cluster) as runner:
            yield node, runner
    finally:
        node.leave()
