"""Results that a job has had already, by the digest of what was asked.

Steps and fits are pure and training is deterministic. So a runner that takes a job over asks the same things in the
same order, finds their answers here, and goes on where the last one stopped. Any of it may be lost.
"""

import hashlib
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from redis import RedisError

from measurefit.limits import MIB
from measurefit.service.settings import Settings
from measurefit_workers import keys

KEPT_SECONDS = 24 * 3600
RECENT_BYTES = 32 * MIB
ENTRY_BYTES = 100
"""About what an entry costs beside its result."""


def question(*digests: str) -> str:
    return hashlib.sha256(" ".join([keys.RELEASE, *digests]).encode()).hexdigest()[:32]


class Journal:
    def __init__(self, redis: Any, job_id: str, settings: Settings) -> None:
        self._redis, self._key, self._room = redis, keys.journal(job_id), settings.max_replay_bytes
        # What a job does in its first moments is as quick to do again, so short jobs write nothing.
        self._writes_from = time.monotonic() + settings.lease_seconds / 10
        self._lock = threading.Lock()
        self._sizes: dict[str, int] = {}
        self._recent: dict[str, bytes] = {}
        """In this process, since tuning asks some things again and again."""
        self._recent_bytes = self.replayed = 0
        with suppress(RedisError):
            asked, sizes = self._redis.hkeys(self._key), self._redis.pipeline(transaction=False)
            for each in asked:
                sizes.hstrlen(self._key, each)
            self._sizes = {each.decode(): n + ENTRY_BYTES for each, n in zip(asked, sizes.execute(), strict=True)}
            self._room -= sum(self._sizes.values())
        self._inherited = set(self._sizes)

    def find(self, asked: str) -> bytes | None:
        result = self._recent.get(asked)
        if result is None and asked in self._sizes:
            with suppress(RedisError):
                result = self._redis.hget(self._key, asked)
                self.replayed += result is not None and asked in self._inherited
        return result

    def keep(self, asked: str, result: bytes) -> None:
        size = len(result) + ENTRY_BYTES
        with self._lock:
            self._recent_bytes += size
            if self._recent_bytes > RECENT_BYTES:
                self._recent, self._recent_bytes = {}, size
            self._recent[asked] = result
            if time.monotonic() < self._writes_from or asked in self._sizes or size > self._room:
                return
            self._sizes[asked] = size
            self._room -= size
        with suppress(RedisError):
            self._redis.pipeline().hset(self._key, asked, result).expire(self._key, KEPT_SECONDS).execute()

    def drop(self, asked: Iterable[str]) -> None:
        """Once a fit's result is kept, its rounds are not needed."""
        with self._lock:
            kept = list(self._sizes.keys() & asked)
            self._room += sum(self._sizes.pop(each) for each in kept)
        if kept:
            with suppress(RedisError):
                self._redis.hdel(self._key, *kept)

    def remove(self) -> None:
        with suppress(RedisError):
            self._redis.unlink(self._key)
