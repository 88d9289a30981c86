"""Sharing a worker's cores between the tasks of several jobs."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

NEW_JOB_SECONDS = 10.0


@dataclass(eq=False)
class _CoreRequest:
    job_id: str
    isolated: bool
    granted: threading.Event


class CoreScheduler:
    """First come, first served. A job that has had little time here goes at once, so large ones cannot starve it."""

    def __init__(self, cores: int) -> None:
        self._cores, self._lock = cores, threading.Lock()
        self._waiting: list[_CoreRequest] = []
        self._running: list[_CoreRequest] = []
        self._seconds_used: dict[str, float] = {}

    @contextmanager
    def core(self, job_id: str, *, isolated: bool = False) -> Iterator[None]:
        """Wait for a core, and hold it. A task that is `isolated` shares the worker with no other job."""
        request = _CoreRequest(job_id, isolated, threading.Event())
        with self._lock:
            self._waiting.append(request)
            self._admit()
        request.granted.wait()
        started = time.monotonic()
        try:
            yield
        finally:
            with self._lock:
                self._running.remove(request)
                self._seconds_used[job_id] = self._seconds_used.get(job_id, 0) + time.monotonic() - started
                self._admit()

    def forget(self, job_id: str) -> None:
        self._seconds_used.pop(job_id, None)

    def _admit(self) -> None:
        running = Counter(request.job_id for request in self._running)
        isolated_job = next((request.job_id for request in (*self._running, *self._waiting) if request.isolated), None)
        for request in [*self._waiting]:
            is_excluded = isolated_job is not None and {*running, request.job_id} != {isolated_job}
            is_new = self._seconds_used.get(request.job_id, 0) < NEW_JOB_SECONDS
            has_room = is_new or len(self._running) < self._cores
            if has_room and not is_excluded and running[request.job_id] < self._cores:
                self._waiting.remove(request)
                self._running.append(request)
                running[request.job_id] += 1
                request.granted.set()
