"""Launching a job's rounds as chords, and launching them again until they answer."""

import secrets
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple, Self

import structlog
from celery import chord, group
from kombu.exceptions import OperationalError
from redis import RedisError

from measurefit.learn.executor import Monitor
from measurefit.limits import MIB
from measurefit.service.broker import OUTAGES, connect
from measurefit.service.errors import Unavailable
from measurefit.service.runner.context import JobContext
from measurefit.service.runner.failures import RemoteFailure
from measurefit_workers import keys
from measurefit_workers.app import MAP, REDUCE, create_app
from measurefit_workers.desk import Closed, Desk, alone_field, pulse_field, result_field
from measurefit_workers.orders import Kind, Order, Round
from measurefit_workers.roster import Roster, Worker, placement
from measurefit_workers.wire import Parcel, Wire

log = structlog.get_logger()

TICK_SECONDS = 0.1
ROSTER_SECONDS = 0.25
MAX_LAUNCHES = 8
MAX_KILLS = 2
SPARE_PIECE_BYTES = 16 * MIB

_app = cache(create_app)
_placed = lru_cache(64)(placement)


class Work(NamedTuple):
    """What one map task does."""

    shard: Parcel | None
    calls: list[Parcel]


@dataclass
class _Attempts:
    """How a round has fared so far."""

    lost: int = 0
    alone: bool = False
    kills: int = 0
    """The workers that it has brought down by itself."""


class _Lost(Exception):
    """A launch will not answer."""

    def __init__(self, cause: str, dead: Sequence[Worker] = ()) -> None:
        super().__init__(cause)
        self.dead = dead


class Rounds:
    """One round at a time. While Redis is down, or no worker is up, a round waits."""

    def __init__(self, place: JobContext, monitor: Monitor) -> None:
        assert place.settings.broker_url is not None
        self._job_id, self._monitor, self._lease = place.job_id, monitor, place.settings.lease_seconds
        self._app, self.redis = _app(place.settings.broker_url), connect(place.settings.broker_url)
        self._roster, self.wire = Roster(self.redis), Wire(monitor.deadline)
        self._desk: Desk | None = None
        self._stored: dict[str, int] = {}
        """The size of each piece that is on the desk."""
        self._stale_fields: list[str] = []
        self._stale_keys: list[bytes] = []
        self._number = self._chords = 0
        self._workers: tuple[Worker, ...] = ()
        self._workers_at = 0.0
        self._leaving = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._renew, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        with suppress(RedisError):
            self._clear_desk()
            self._forget_chords()
        log.info("rounds ran", job_id=self._job_id, rounds=self._number, chords=self._chords)

    def threads(self) -> int:
        """Of all the workers together."""
        with suppress(RedisError):
            self._alive()
        return sum(worker.threads for worker in self._workers) or 1

    def run(self, kind: Kind, works: Sequence[Work], combines: list[Parcel] | None = None) -> list[bytes]:
        """Packed results: of each call in order, or with `combines`, of each one on its call's results by task."""
        self._number += 1
        number, attempts = self._number, _Attempts()
        while True:
            self._monitor.check()
            try:
                if (reply := self._attempt(kind, works, combines, attempts)) is not None:
                    break
            except (*OUTAGES, OperationalError):
                time.sleep(TICK_SECONDS)
            except RedisError as error:
                raise Unavailable(f"The broker refused the job's data: {str(error)[-200:]}") from error
        self._stale_fields += [str(number), pulse_field(number), *(result_field(number, i) for i in range(len(works)))]
        if not isinstance(results := self.wire.unpack(reply), list):
            raise RemoteFailure(results)
        return results

    def _attempt(
        self, kind: Kind, works: Sequence[Work], combines: list[Parcel] | None, attempts: _Attempts
    ) -> bytes | None:
        try:
            return self._wait(self._launch(kind, works, combines, attempts.alone))
        except _Lost as loss:
            log.warning("round lost", job_id=self._job_id, round=self._number, cause=str(loss))
            attempts.lost += 1
            for worker in loss.dead:
                if cause := self._roster.cause_of_death(worker):
                    attempts.alone = True
                    attempts.kills += self._was_alone_on(worker, len(works))
                    if attempts.kills >= MAX_KILLS:
                        raise RemoteFailure(cause) from None
            if attempts.lost >= MAX_LAUNCHES:
                raise Unavailable(f"A round was launched {attempts.lost} times in vain. {loss}") from None
            return None

    def _launch(self, kind: Kind, works: Sequence[Work], combines: list[Parcel] | None, alone: bool) -> list[Worker]:
        while not (workers := self._alive()):
            time.sleep(TICK_SECONDS)
            self._monitor.check()
        parcels = [*(combines or ()), *(each for work in works for each in (work.shard, *work.calls) if each)]
        desk = self._open_round({digest: data for parcel in parcels for digest, data in parcel.pieces.items()})
        self._forget_chords()
        self._chords += 1
        chord_id, placed = f"{desk.key}:{self._chords}", _placed(self._job_id, len(works), workers)
        self._stale_keys += self._app.backend.keys_of_chord(chord_id)
        round = Round(self._job_id, desk.key, self._number, self._monitor.deadline)

        def task(name: str, argument: Any, worker: Worker) -> Any:
            return self._app.signature(name, (round, argument), {"worker": worker.name})

        orders = (
            Order(position, kind, shard and shard.digest, [call.digest for call in calls], alone)
            for position, (shard, calls) in enumerate(works)
        )
        maps = [task(MAP, order, worker) for order, worker in zip(orders, placed, strict=True)]
        body = task(REDUCE, combines and [each.digest for each in combines], placed[-1])
        header = group(maps, app=self._app, task_id=chord_id)
        # `apply_async` would copy every signature first, and give the chord an id of its own.
        chord(header, body, app=self._app).run(header, body, ())
        return placed

    def _open_round(self, pieces: dict[str, bytes]) -> Desk:
        while True:
            if self._desk is None:
                desk = Desk(self.redis, keys.desk(self._job_id, secrets.token_hex(6)), self._lease)
                desk.create()
                self._desk, self._stored = desk, {}
            spare = self._stored.keys() - pieces.keys()
            if sum(self._stored[digest] for digest in spare) + 100 * len(spare) > SPARE_PIECE_BYTES:
                self._stale_fields += spare
                self._stored = {digest: size for digest, size in self._stored.items() if digest in pieces}
            new = {digest: data for digest, data in pieces.items() if digest not in self._stored}
            if self._desk.open_round(self._number, new, self._stale_fields):
                self._stale_fields = []
                self._stored |= {digest: len(data) for digest, data in new.items()}
                return self._desk
            self._clear_desk()

    def _wait(self, placed: list[Worker]) -> bytes:
        assert self._desk is not None
        pulse, pulse_at = None, time.monotonic()
        while (reply := self._desk.next_reply(self._number, TICK_SECONDS)) is None:
            self._monitor.check()
            try:
                [latest] = self._desk.read(self._number, [pulse_field(self._number)])
            except Closed:
                raise _Lost("The broker lost the job's data.") from None
            if dead := set(placed).difference(self._alive()):
                raise _Lost("A worker was lost.", list(dead))
            # A task may take any time, so the deadline is for a sign that some worker has one in hand.
            if latest != pulse:
                pulse, pulse_at = latest, time.monotonic()
            elif time.monotonic() > pulse_at + self._lease:
                raise _Lost("No worker took up its tasks.")
        return reply

    def _was_alone_on(self, worker: Worker, tasks: int) -> bool:
        """Whether a task had the worker to itself, and had not finished, when the worker died."""
        assert self._desk is not None
        with suppress(Closed):
            where, results = (
                self._desk.read(self._number, [field(self._number, task) for task in range(tasks)])
                for field in (alone_field, result_field)
            )
            return (worker.name.encode(), None) in zip(where, results, strict=True)
        return False

    def _alive(self) -> tuple[Worker, ...]:
        if time.monotonic() > self._workers_at + ROSTER_SECONDS:
            self._workers, self._workers_at = tuple(self._roster.alive()), time.monotonic()
        return self._workers

    def _renew(self) -> None:
        while not self._leaving.wait(self._lease / 10):
            if desk := self._desk:
                with suppress(RedisError):
                    desk.renew()

    def _clear_desk(self) -> None:
        if self._desk is not None:
            self._desk.remove()
        self._desk = None

    def _forget_chords(self) -> None:
        if self._stale_keys:
            self.redis.unlink(*self._stale_keys)
            self._stale_keys = []
