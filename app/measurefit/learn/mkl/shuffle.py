"""A shuffle for compiled loops. It keeps its own state, so that a fit repeats exactly on any thread."""

from measurefit.arrays import Integers
from measurefit.learn.compiled import compiled


@compiled
def shuffle(order: Integers, count: int, state: int) -> int:
    """Shuffle the first `count` entries by Lehmer's generator, and return its next state."""
    for k in range(count - 1, 0, -1):
        state = state * 48271 % 2147483647
        other = state * (k + 1) >> 31
        order[k], order[other] = order[other], order[k]
    return state
