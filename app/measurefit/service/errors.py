"""Why the service turns down a call whose input is sound."""


class NotFound(Exception):
    """Nothing has this id or name."""


class Conflict(Exception):
    """The call cannot be carried out in the present state. The message says what to change."""


class QueueFull(Exception):
    """Too many jobs are waiting."""


class Unavailable(Exception):
    """The database, the storage or the broker does not answer. The same call may work later."""
