"""What the messages of a chord say."""

from typing import Literal, NamedTuple, TypeAlias

Kind: TypeAlias = Literal["step", "fit", "errand"]
"""What a task's functions take before their argument: the shard, an executor over it, or a `Site`."""


class Round(NamedTuple):
    job_id: str
    desk: str
    number: int
    deadline: float


class Order(NamedTuple):
    """One map task. The shard, and each function with its argument, are named by their digests."""

    position: int
    kind: Kind
    shard: str | None
    calls: list[str]
    alone: bool
    """Set after a worker has died with the round in hand. If it dies again, no other job can have been the cause."""
