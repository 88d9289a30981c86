"""An executor for a runner's child that runs into the trouble which its dataset's row count asks for."""

import errno
import os
import time

from measurefit.service.runner.embedded import on_threads

DEAF, OBEDIENT, GREEDY, CRASHING, DISK_FULL = range(101, 106)
LARGE_AND_OBEDIENT = 500_001


def troubled(tables, context):
    trouble = tables.train.info.rows
    context.monitor.report(f"process {os.getpid()}", 0.5)
    while trouble in (DEAF, OBEDIENT, LARGE_AND_OBEDIENT):
        time.sleep(0.01)
        if trouble != DEAF:
            context.monitor.check()
    if trouble == GREEDY:
        hoard = b"x" * context.settings.max_job_memory_bytes
        time.sleep(len(hoard))
    if trouble == CRASHING:
        os._exit(7)
    if trouble == DISK_FULL:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    return on_threads(tables, context)
