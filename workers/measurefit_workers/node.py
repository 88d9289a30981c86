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
from measurefit_workers.coordinator.executor import on_cluster, subtasks_on_cluster
from measurefit_workers.protocol import keys
from measurefit_workers.protocol.worker_registry import WorkerInfo, WorkerRegistry

log = structlog.get_logger()

TICK_SECONDS = 0.1
RESTART_SECONDS = 0.2
SWEEP_SECONDS = 2.0


class Node(threading.Thread):
    def __init__(self, service: Service) -> None:
        super().__init__(daemon=True)
        assert service.settings.broker_url is not None
        self._service, self._redis = service, connect(service.settings.broker_url)
        self._registry = WorkerRegistry(self._redis, service.settings.lease_seconds)
        self._leaving = threading.Event()
        self.has_worker = False

    def leave(self) -> None:
        self._leaving.set()
        self.join()

    def run(self) -> None:
        host = re.sub(r"[^A-Za-z0-9.-]", "-", socket.gethostname())
        while not self._leaving.is_set():
            worker, cause = WorkerInfo(f"{secrets.token_hex(4)}@{host}", self._service.settings.threads), None
            try:
                with self._service.scratch.folder() as folder:
                    cause = self._supervise(ChildProcess(folder, "measurefit_workers.worker.process"), worker)
            except OSError:
                log.exception("worker process did not start")
            with suppress(RedisError):
                self._registry.remove(worker, cause)
            self._leaving.wait(RESTART_SECONDS)

    def sweep(self) -> None:
        """Delete the Redis keys of jobs that have ended."""
        with suppress(RedisError):
            found = self._redis.scan_iter(keys.JOB_PATTERN, count=1000)
            job_ids = {key: match[1].decode() for key in found if (match := keys.JOB_ID.search(key))}
            ended = self._service.jobs.ended_among(set(job_ids.values())) if job_ids else set()
            if stale := [key for key, job_id in job_ids.items() if job_id in ended]:
                self._redis.unlink(*stale)

    def _supervise(self, child: ChildProcess, worker: WorkerInfo) -> JobError | None:
        """Wait until the process ends, and return what killed it, or until the node leaves."""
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
