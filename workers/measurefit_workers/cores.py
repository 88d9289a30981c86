"""Which of a worker's tasks run now."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

YOUNG_SECONDS = 10.0


@dataclass(eq=False)
class _Turn:
    job_id: str
    alone: bool
    has_come: threading.Event


class Cores:
    """First come, first served. A job that has had little time here goes at once, so large ones cannot starve it."""

    def __init__(self, count: int) -> None:
        self._count, self._lock = count, threading.Lock()
        self._waiting: list[_Turn] = []
        self._running: list[_Turn] = []
        self._seconds: dict[str, float] = {}

    @contextmanager
    def held(self, job_id: str, *, alone: bool = False) -> Iterator[None]:
        """A task that runs `alone` shares the worker with no other job."""
        turn = _Turn(job_id, alone, threading.Event())
        with self._lock:
            self._waiting.append(turn)
            self._admit()
        turn.has_come.wait()
        started = time.monotonic()
        try:
            yield
        finally:
            with self._lock:
                self._running.remove(turn)
                self._seconds[job_id] = self._seconds.get(job_id, 0) + time.monotonic() - started
                self._admit()

    def forget(self, job_id: str) -> None:
        self._seconds.pop(job_id, None)

    def _admit(self) -> None:
        running = Counter(turn.job_id for turn in self._running)
        owner = next((turn.job_id for turn in (*self._running, *self._waiting) if turn.alone), None)
        for turn in [*self._waiting]:
            is_barred = owner is not None and {*running, turn.job_id} != {owner}
            has_room = len(self._running) < self._count or self._seconds.get(turn.job_id, 0) < YOUNG_SECONDS
            if has_room and not is_barred and running[turn.job_id] < self._count:
                self._waiting.remove(turn)
                self._running.append(turn)
                running[turn.job_id] += 1
                turn.has_come.set()
