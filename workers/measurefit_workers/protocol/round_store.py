"""The arguments and results of a job's rounds: one Redis hash, and a list of replies.

They stay out of Celery's messages, which are slow to carry large values. The hash expires unless the coordinator renews
it. A round is open while the hash has a field of its number. Workers can write nothing for a round that is closed.
"""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_WRITE_IF_OPEN = """if redis.call('hexists', KEYS[1], ARGV[1]) == 1 then
    redis.call('hset', KEYS[1], ARGV[2], ARGV[3])
    return 1
end"""
_REPLY_IF_OPEN = """if redis.call('hexists', KEYS[1], ARGV[1]) == 1 then
    redis.call('rpush', KEYS[2], ARGV[2])
    redis.call('pexpire', KEYS[2], redis.call('pttl', KEYS[1]))
end"""
_OWNER = "owner"


class RoundClosed(Exception):
    """Nobody waits for this round any more."""


class RoundStore:
    def __init__(self, redis: Any, key: str, lease_seconds: float = 0) -> None:
        self._redis, self._lease_ms = redis, int(lease_seconds * 1000)
        self.key, self._replies = key, f"{key}:replies"

    def read(self, round: int, fields: Sequence[str]) -> list[Any]:
        is_open, *values = self._redis.hmget(self.key, [round, *fields])
        if not is_open:
            raise RoundClosed
        return list(values)

    # The coordinator's side.

    def create(self) -> None:
        self._redis.pipeline().hset(self.key, _OWNER, 1).pexpire(self.key, self._lease_ms).execute()

    def renew(self) -> None:
        pipeline = self._redis.pipeline(transaction=False)
        pipeline.pexpire(self.key, self._lease_ms).pexpire(self._replies, self._lease_ms).execute()

    def open_round(self, round: int, blobs: Mapping[str, bytes]) -> bool:
        """False if the store has expired, or Redis has lost it."""
        pipeline = self._redis.pipeline().hexists(self.key, _OWNER).hset(self.key, mapping={str(round): 1, **blobs})
        return bool(pipeline.pexpire(self.key, self._lease_ms).execute()[0])

    def close_round(self, round: int, tasks: int, unused_blobs: Iterable[str]) -> None:
        results = [result_field(round, task) for task in range(tasks)]
        self._redis.hdel(self.key, round, heartbeat_field(round), *results, *unused_blobs)

    def next_reply(self, round: int, seconds: float) -> bytes | None:
        """A round that was launched twice may reply twice, so a reply to another round is skipped."""
        if popped := self._redis.blpop([self._replies], seconds):
            number, _, reply = popped[1].partition(b" ")
            if int(number) == round:
                return bytes(reply)
        return None

    def delete(self) -> None:
        self._redis.unlink(self.key, self._replies)

    # The workers' side.

    def write(self, round: int, field: str, value: bytes) -> None:
        if not self._redis.eval(_WRITE_IF_OPEN, 1, self.key, round, field, value):
            raise RoundClosed

    def heartbeat(self, round: int) -> None:
        self.write(round, heartbeat_field(round), secrets.token_bytes(4))

    def reply(self, round: int, reply: bytes) -> None:
        self._redis.eval(_REPLY_IF_OPEN, 2, self.key, self._replies, round, b"%d %b" % (round, reply))


def result_field(round: int, task: int) -> str:
    return f"{round}:{task}"


def heartbeat_field(round: int) -> str:
    """Its value keeps changing while any worker has a task of the round."""
    return f"{round}:heartbeat"


def isolated_field(round: int, task: int) -> str:
    """It names the worker on which the task has begun to run in isolation."""
    return f"{round}:{task}:isolated"
