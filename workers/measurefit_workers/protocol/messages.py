"""The arguments of a chord's tasks. They only refer to data in the round store."""

from typing import Literal, NamedTuple, TypeAlias

CallKind: TypeAlias = Literal["step", "fit", "subtask"]
"""What a task's functions take before their argument: the shard, an executor over it, or a `SubtaskContext`."""


class RoundMessage(NamedTuple):
    job_id: str
    store_key: str
    number: int
    deadline: float


class MapMessage(NamedTuple):
    """One map task. The shard, and each function with its argument, are named by their digests."""

    position: int
    kind: CallKind
    shard: str | None
    calls: list[str]
    isolated: bool
    """Run with no other job on the worker. Set after a worker has died in the round, to learn if this job did it."""
