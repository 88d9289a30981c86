"""Where a job's runner and its workers leave things for each other: one Redis hash, and a list of replies.

Messages only say where to look, since Celery is slow to carry large ones. The hash expires unless its runner renews
it. A round is open while the hash has a field of its number; workers drop a round that is not, and can write nothing.
"""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from measurefit_workers import keys

_WRITE = """if redis.call('hexists', KEYS[1], ARGV[1]) == 1 then
    redis.call('hset', KEYS[1], ARGV[2], ARGV[3])
    return 1
end"""
_REPLY = """if redis.call('hexists', KEYS[1], ARGV[1]) == 1 then
    redis.call('rpush', KEYS[2], ARGV[2])
    redis.call('pexpire', KEYS[2], redis.call('pttl', KEYS[1]))
end"""
_OWNER = "owner"


class Closed(Exception):
    """Nobody waits for this round any more."""


class Desk:
    def __init__(self, redis: Any, key: str, seconds: float = 0) -> None:
        self._redis, self.key, self._milliseconds = redis, key, int(seconds * 1000)

    # The runner's side.

    def create(self) -> None:
        self._redis.pipeline().hset(self.key, _OWNER, 1).pexpire(self.key, self._milliseconds).execute()

    def renew(self) -> None:
        pipeline = self._redis.pipeline(transaction=False).pexpire(self.key, self._milliseconds)
        pipeline.pexpire(keys.replies(self.key), self._milliseconds).execute()

    def open_round(self, round: int, pieces: Mapping[str, bytes], stale: Iterable[str]) -> bool:
        """Store the round's new pieces, and drop stale fields. False if the desk has been lost."""
        pipeline = self._redis.pipeline().hexists(self.key, _OWNER).hset(self.key, mapping={str(round): 1, **pieces})
        pipeline.pexpire(self.key, self._milliseconds)
        if stale := list(stale):
            pipeline.hdel(self.key, *stale)
        return bool(pipeline.execute()[0])

    def next_reply(self, round: int, seconds: float) -> bytes | None:
        """A round that was launched twice may answer twice, so a reply to another round is passed over."""
        if popped := self._redis.blpop([keys.replies(self.key)], seconds):
            number, _, reply = popped[1].partition(b" ")
            if int(number) == round:
                return bytes(reply)
        return None

    def remove(self) -> None:
        self._redis.unlink(self.key, keys.replies(self.key))

    # Both sides.

    def read(self, round: int, fields: Sequence[str] = ()) -> list[Any]:
        is_open, *values = self._redis.hmget(self.key, [round, *fields])
        if not is_open:
            raise Closed
        return list(values)

    # The workers' side.

    def write(self, round: int, field: str, value: bytes) -> None:
        if not self._redis.eval(_WRITE, 1, self.key, round, field, value):
            raise Closed

    def beat(self, round: int) -> None:
        """Show that a task of the round is still in hand."""
        self.write(round, pulse_field(round), secrets.token_bytes(4))

    def reply(self, round: int, reply: bytes) -> None:
        self._redis.eval(_REPLY, 2, self.key, keys.replies(self.key), round, b"%d %b" % (round, reply))


def result_field(round: int, task: int) -> str:
    return f"{round}:{task}"


def pulse_field(round: int) -> str:
    return f"{round}:pulse"


def alone_field(round: int, task: int) -> str:
    """It names the worker on which the task has begun to run alone."""
    return f"{round}:{task}:alone"
