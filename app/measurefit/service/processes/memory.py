"""Holding a child process to MEASUREFIT_MAX_JOB_MEMORY_BYTES."""

import psutil

from measurefit.service.processes.child_process import ChildProcess


class MemoryLimitExceeded(Exception):
    """A child was killed for its size. The message is for the user."""


def resident_bytes(child: ChildProcess) -> int:
    """The child's memory, without memory-mapped files: the system can take those back."""
    try:
        usage = psutil.Process(child.pid).memory_info()
    except psutil.NoSuchProcess:
        return 0
    return int(usage.rss - getattr(usage, "shared", 0))


def enforce_memory_limit(child: ChildProcess, max_bytes: int, work: str = "job") -> None:
    """Kill a child that is past the limit, and raise. Call it on every tick of a wait for the child's `work`."""
    if resident_bytes(child) > max_bytes:
        child.kill()
        raise MemoryLimitExceeded(
            f"The {work} needed more than the {max_bytes:,} bytes of memory that a {work} may use. "
            "MEASUREFIT_MAX_JOB_MEMORY_BYTES raises the limit."
        )
