"""What a worker knows of the jobs that send it tasks, and when it forgets them."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from measurefit.learn.executor import Cancelled, Monitor
from measurefit.limits import MIB
from measurefit_workers import keys
from measurefit_workers.desk import Closed, Desk
from measurefit_workers.orders import Round
from measurefit_workers.wire import Wire

PIECE_CACHE_BYTES = 32 * MIB
ENDED_SECONDS = 1.0
"""For this long after a job's keys have gone, its runner may be putting them back after a restart of Redis."""
HANDOVER_SECONDS = 60.0
"""For this long a job that has a journal but no runner keeps its shards."""


@dataclass
class _Guest:
    """A job."""

    desk: str
    pieces: dict[str, Any] = field(default_factory=dict)
    piece_bytes: int = 0
    absences: int = 0


class Visit(Monitor):
    """The tasks of one round that are in hand."""

    def __init__(self, redis: Any, round: Round, guest: _Guest) -> None:
        super().__init__(round.deadline)
        self.round, self.desk, self.wire = round, Desk(redis, round.desk), Wire(round.deadline)
        self.tasks = 0
        self.closed_at: float | None = None
        self.locks: dict[int, threading.Lock] = defaultdict(threading.Lock)
        """By task: one that is delivered again waits for the first, and then finds its result."""
        self._guest = guest

    def check(self) -> None:
        if self.closed_at is not None:
            raise Cancelled

    def values(self, digests: Sequence[str]) -> list[Any]:
        guest = self._guest
        if guest.piece_bytes > PIECE_CACHE_BYTES:
            guest.pieces, guest.piece_bytes = {}, 0
        known = guest.pieces
        if missing := [digest for digest in digests if digest not in known]:
            for digest, data in zip(missing, self.desk.read(self.round.number, missing), strict=True):
                known[digest] = self.wire.unpack(data, lambda inner: self.values([inner])[0])
                guest.piece_bytes += len(data)
        return [known[digest] for digest in digests]


class Visits:
    def __init__(self, redis: Any) -> None:
        self._redis, self._lock = redis, threading.Lock()
        self._guests: dict[str, _Guest] = {}
        self._visits: dict[Round, Visit] = {}

    @contextmanager
    def visit(self, round: Round) -> Iterator[Visit]:
        with self._lock:
            if (visit := self._visits.get(round)) is None:
                # Pieces hold the deadline of the try that sent them.
                if (guest := self._guests.get(round.job_id)) is None or guest.desk != round.desk:
                    guest = self._guests[round.job_id] = _Guest(round.desk)
                visit = self._visits[round] = Visit(self._redis, round, guest)
            visit.tasks += 1
        try:
            yield visit
        finally:
            with self._lock:
                visit.tasks -= 1
                if not visit.tasks:
                    del self._visits[round]

    def beat(self) -> None:
        """Show that the open rounds are in hand, and stop the tasks of the others."""
        for visit in self._visits.copy().values():
            try:
                visit.desk.beat(visit.round.number)
            except Closed:
                visit.closed_at = visit.closed_at or time.monotonic()

    def only_unwanted(self, seconds: float) -> bool:
        """Whether a task has gone on for so long since its round closed, and no job that goes on has anything here."""
        closed = [visit.closed_at for visit in self._visits.copy().values()]
        overdue = any(moment is not None and moment < time.monotonic() - seconds for moment in closed)
        return overdue and all(closed) and all(guest.absences for guest in self._guests.copy().values())

    def departed(self, tick: float) -> list[str]:
        """Forget the jobs that have ended, and name them. Call it every `tick` seconds while Redis answers."""
        guests, asking = self._guests.copy(), self._redis.pipeline(transaction=False)
        for job_id, guest in guests.items():
            asking.exists(guest.desk).exists(keys.journal(job_id))
        answers, gone = asking.execute(), []
        with self._lock:
            busy = {round.job_id for round in self._visits}
            for (job_id, guest), runs, may_resume in zip(guests.items(), answers[::2], answers[1::2], strict=True):
                guest.absences = 0 if runs else guest.absences + 1
                has_left = guest.absences * tick > (HANDOVER_SECONDS if may_resume else ENDED_SECONDS)
                if has_left and job_id not in busy and self._guests[job_id] is guest:
                    del self._guests[job_id]
                    gone.append(job_id)
        return gone
