"""The results of a job's steps and fits, kept in Redis so that another runner can resume the job.

Steps and fits are pure and training is deterministic. So a runner that takes a job over makes the same calls, finds
their results here, and goes on where the last one stopped. Any entry may be lost.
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
from measurefit_workers.protocol import keys

EXPIRY_SECONDS = 24 * 3600
LOCAL_CACHE_BYTES = 32 * MIB
ENTRY_OVERHEAD_BYTES = 100


def journal_key(*digests: str) -> str:
    return hashlib.sha256(" ".join([keys.RELEASE, *digests]).encode()).hexdigest()[:32]


class ReplayJournal:
    def __init__(self, redis: Any, job_id: str, settings: Settings) -> None:
        self._redis, self._hash = redis, keys.journal(job_id)
        # What a job does in its first moments is as quick to do again, so short jobs write nothing.
        self._writes_from = time.monotonic() + settings.lease_seconds / 10
        self._lock = threading.Lock()
        self._sizes: dict[str, int] = {}
        with suppress(RedisError):
            for key, result in redis.hscan_iter(self._hash):
                self._sizes[key.decode()] = len(result) + ENTRY_OVERHEAD_BYTES
        self._inherited = set(self._sizes)
        self._free_bytes = settings.max_replay_bytes - sum(self._sizes.values())
        self._cache: dict[str, bytes] = {}
        """Recent results, in this process, since tuning repeats some calls again and again."""
        self._cache_bytes = self.replayed = 0

    def find(self, key: str) -> bytes | None:
        result = self._cache.get(key)
        if result is None and key in self._sizes:
            with suppress(RedisError):
                result = self._redis.hget(self._hash, key)
                self.replayed += result is not None and key in self._inherited
        return result

    def record(self, key: str, result: bytes) -> None:
        size = len(result) + ENTRY_OVERHEAD_BYTES
        with self._lock:
            self._cache_bytes += size
            if self._cache_bytes > LOCAL_CACHE_BYTES:
                self._cache, self._cache_bytes = {}, size
            self._cache[key] = result
            if time.monotonic() < self._writes_from or key in self._sizes or size > self._free_bytes:
                return
            self._sizes[key] = size
            self._free_bytes -= size
        with suppress(RedisError):
            self._redis.pipeline().hset(self._hash, key, result).expire(self._hash, EXPIRY_SECONDS).execute()

    def drop(self, unwanted: Iterable[str]) -> None:
        with self._lock:
            stored = list(self._sizes.keys() & unwanted)
            self._free_bytes += sum(self._sizes.pop(key) for key in stored)
        if stored:
            with suppress(RedisError):
                self._redis.hdel(self._hash, *stored)

    def delete(self) -> None:
        with suppress(RedisError):
            self._redis.unlink(self._hash)
