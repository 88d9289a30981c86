"""Sending one round to the workers: its arguments to the round store, and its tasks as a Celery chord."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

from redis import RedisError

from measurefit.limits import MIB
from measurefit.service.broker import connect
from measurefit_workers.protocol import keys
from measurefit_workers.protocol.celery_app import MAP, REDUCE, create_app
from measurefit_workers.protocol.messages import CallKind, MapMessage, RoundMessage
from measurefit_workers.protocol.round_store import RoundStore
from measurefit_workers.protocol.serialization import Payload
from measurefit_workers.protocol.worker_registry import WorkerInfo

MAX_UNUSED_BLOB_BYTES = 16 * MIB
FIELD_OVERHEAD_BYTES = 100
CHORDS_BETWEEN_CLEANUPS = 256

_shared_app = cache(create_app)


class MapTask(NamedTuple):
    shard: Payload | None
    calls: list[Payload]
    """Each is a function with its argument."""


@dataclass
class ClusterRound:
    number: int
    kind: CallKind
    tasks: Sequence[MapTask]
    combines: list[Payload] | None

    @cached_property
    def blobs(self) -> dict[str, bytes]:
        payloads = list(self.combines or ())
        for task in self.tasks:
            payloads += task.calls if task.shard is None else [task.shard, *task.calls]
        return {digest: data for payload in payloads for digest, data in payload.blobs.items()}


class ChordLauncher:
    """Owns a job's round store. A blob is uploaded once, and stays for as long as rounds go on using it."""

    def __init__(self, broker_url: str, lease_seconds: float, job_id: str, deadline: float) -> None:
        self._app, self._redis = _shared_app(broker_url, lease_seconds), connect(broker_url)
        self._lease_seconds, self._job_id, self._deadline = lease_seconds, job_id, deadline
        self._blob_sizes: dict[str, int] = {}
        self.store, self.chords = self._create_store(), 0

    def launch(self, round: ClusterRound, workers: Sequence[WorkerInfo], isolated: bool) -> None:
        """Send each task to its worker, and the reduce to the last. The reply will come to the store."""
        self._open_round(round)
        self.chords += 1
        if self.chords % CHORDS_BETWEEN_CLEANUPS == 0:
            self._delete_chord_state()
        chord_id = f"{self.store.key}:chord:{self.chords}"
        message = RoundMessage(self._job_id, self.store.key, round.number, self._deadline)
        combines = None if round.combines is None else [combine.digest for combine in round.combines]
        body = self._app.signature(REDUCE, (message, combines), {"worker": workers[-1].name}, task_id=chord_id)
        # `celery.chord` would subscribe to the result of every task, and keep those subscriptions open.
        header: dict[str, Any] = {"chord": body, "group_id": chord_id, "ignore_result": True}
        self._app.backend.set_chord_size(chord_id, len(round.tasks))
        for position, (task, worker) in enumerate(zip(round.tasks, workers, strict=True)):
            calls = [call.digest for call in task.calls]
            work = MapMessage(position, round.kind, task.shard and task.shard.digest, calls, isolated)
            self._app.send_task(MAP, (message, work), {"worker": worker.name}, group_index=position, **header)

    def close_round(self, round: ClusterRound) -> None:
        """Delete its results and, once they take enough room, the blobs that it did not use."""
        unused = self._blob_sizes.keys() - round.blobs.keys()
        evicted = unused if sum(self._blob_sizes[digest] for digest in unused) > MAX_UNUSED_BLOB_BYTES else set()
        for digest in evicted:
            del self._blob_sizes[digest]
        self.store.close_round(round.number, len(round.tasks), evicted)

    def delete_store(self) -> None:
        self.store.delete()
        self._delete_chord_state()

    def _open_round(self, round: ClusterRound) -> None:
        while True:
            new = {digest: data for digest, data in round.blobs.items() if digest not in self._blob_sizes}
            if self.store.open_round(round.number, new):
                self._blob_sizes |= {digest: len(data) + FIELD_OVERHEAD_BYTES for digest, data in new.items()}
                return
            self.delete_store()
            self.store, self._blob_sizes = self._create_store(), {}

    def _create_store(self) -> RoundStore:
        store = RoundStore(self._redis, keys.round_store(self._job_id, secrets.token_hex(6)), self._lease_seconds)
        with suppress(RedisError):  # The next round finds it missing, and creates another.
            store.create()
        return store

    def _delete_chord_state(self) -> None:
        """Celery keeps a key for five minutes after each chord. Whatever it calls that key, it holds the chord's id."""
        if found := list(self._redis.scan_iter(f"*{self.store.key}:chord:*", count=1000)):
            self._redis.unlink(*found)
