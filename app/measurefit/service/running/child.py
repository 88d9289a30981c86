"""The life of a runner's child process: warm up, then perform one task after another."""

import errno
import os
import pickle
import threading
import time
from multiprocessing.connection import Connection
from queue import SimpleQueue

import structlog

from measurefit.learn.executor import Cancelled, Monitor
from measurefit.modeling.warm_up import warm_up
from measurefit.problems import InputError
from measurefit.service.errors import Unavailable
from measurefit.service.jobs import JobError, Progress
from measurefit.service.logs import configure_logs
from measurefit.service.running.messages import Assignment, Interrupted, Outcome, Ready, Setup, Stopped, Succeeded
from measurefit.service.running.tasks import Workplace
from measurefit.service.storage import Storage
from measurefit.service.warming import settle

log = structlog.get_logger()

REPORT_SECONDS = 0.05


class _Reporter(Monitor):
    def __init__(self, deadline: float, runner: Connection, inbox: SimpleQueue[bytes]) -> None:
        super().__init__(deadline)
        self._runner, self._inbox = runner, inbox
        self._lock = threading.Lock()
        self._stage, self._reported_at = "", time.monotonic()

    def check(self) -> None:
        # `Stop` is all that a runner says during a task.
        if not self._inbox.empty():
            raise Cancelled

    def report(self, stage: str, fraction: float) -> None:
        with self._lock:
            if stage != self._stage or time.monotonic() >= self._reported_at + REPORT_SECONDS:
                self._stage, self._reported_at = stage, time.monotonic()
                self._runner.send(Progress(stage=stage, fraction=min(max(fraction, 0), 1)))


def work(runner: Connection, inbox: SimpleQueue[bytes]) -> None:
    configure_logs()
    setup: Setup = pickle.loads(inbox.get())
    storage = Storage(setup.settings)
    warm_up()
    settle()
    # Enough for predictions to come first, and not so much that any busy program starves the job.
    os.nice(5)
    runner.send(Ready())
    while True:
        # A `Stop` may have crossed the outcome of its task, and then means nothing.
        if isinstance(assignment := pickle.loads(inbox.get()), Assignment):
            monitor = _Reporter(assignment.deadline, runner, inbox)
            place = Workplace(
                assignment.job_id, setup.settings, storage, assignment.folder, monitor, setup.open_executor
            )
            runner.send(_perform(assignment, place))


def _perform(assignment: Assignment, place: Workplace) -> Outcome:
    try:
        return Succeeded(assignment.task.perform(place))
    except Cancelled:
        return Stopped()
    except InputError as error:
        return JobError(code="invalid_input", message=str(error))
    except Unavailable as error:
        return Interrupted(str(error))
    except MemoryError:
        return JobError(code="out_of_memory", message="The job ran out of memory. Use fewer columns, or more shards.")
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return JobError(code="out_of_disk", message="The job ran out of disk space under MEASUREFIT_DATA_DIR.")
        log.exception("job crashed", job_id=assignment.job_id)
        message = f"The job hit a fault in measurefit ({type(error).__name__}). The service's log has the details."
        return JobError(code="internal", message=message)
