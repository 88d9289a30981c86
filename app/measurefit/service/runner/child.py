"""A child process of the runner: it warms up, then runs one task after another."""

import os
import pickle
import threading
import time
from multiprocessing.connection import Connection
from queue import SimpleQueue

from measurefit.learn.executor import Cancelled, Monitor
from measurefit.service.logs import configure_logs
from measurefit.service.processes.child_process import NICENESS, ChildReady
from measurefit.service.processes.start_up import finish_warm_up, rare_garbage_collection
from measurefit.service.resources.jobs import Progress
from measurefit.service.runner.context import JobContext
from measurefit.service.runner.failures import failure_of
from measurefit.service.runner.messages import Assignment, Outcome, Setup, Stopped, Succeeded
from measurefit.service.storage import Storage
from measurefit.training.warm_up import warm_up

REPORT_SECONDS = 0.05


class _RunnerMonitor(Monitor):
    """Sends a task's progress to the runner, and cancels the task when the runner says so."""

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


def prepare_to_train() -> None:
    """Load the solvers, and lower this process's priority."""
    configure_logs()
    with rare_garbage_collection():
        warm_up()
    finish_warm_up()
    os.nice(NICENESS)


def work(runner: Connection, inbox: SimpleQueue[bytes]) -> None:
    setup: Setup = pickle.loads(inbox.get())
    prepare_to_train()
    storage = Storage(setup.settings)
    runner.send(ChildReady())
    while True:
        # A `Stop` may have crossed the outcome of its task, and then means nothing.
        if isinstance(assignment := pickle.loads(inbox.get()), Assignment):
            monitor = _RunnerMonitor(assignment.deadline, runner, inbox)
            context = JobContext(
                assignment.job_id,
                setup.settings,
                storage,
                assignment.folder,
                monitor,
                setup.open_executor,
                setup.run_subtasks,
            )
            runner.send(_run_task(assignment, context))


def _run_task(assignment: Assignment, context: JobContext) -> Outcome:
    try:
        return Succeeded(assignment.task.run(context))
    except Cancelled:
        return Stopped()
    except Exception as error:
        return failure_of(error, assignment.job_id)
