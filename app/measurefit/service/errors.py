"""The errors of a call whose input is valid. `api/problems.py` gives each its HTTP status."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class NotFound(Exception):
    """Nothing has this id or name."""


class Conflict(Exception):
    """The call cannot be carried out in the present state. The message says what to change."""


class QueueFull(Exception):
    """Too many jobs are waiting."""


class Unavailable(Exception):
    """The database, the storage or the broker does not answer. The same call may work later."""


class StorageFull(Unavailable):
    """The storage answers, and has no room."""


@contextmanager
def unless_deleted(find: Callable[[], object]) -> Iterator[None]:
    """Report a file that is deleted as it is read as `NotFound`, not as an outage. `find` looks up its row."""
    try:
        yield
    except (Unavailable, OSError):
        find()
        raise
