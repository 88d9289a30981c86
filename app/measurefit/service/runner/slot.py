"""A slot runs one job at a time. It is a thread that claims jobs, and a warm child process that does the work."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

import structlog

from measurefit.limits import GIB
from measurefit.service.database.notifications import QUEUE_GREW, job_ended
from measurefit.service.errors import Unavailable
from measurefit.service.processes.child_process import ChildDied, ChildProcess, ChildReady
from measurefit.service.processes.memory import resident_bytes
from measurefit.service.resources.jobs import Job, JobError, Kind
from measurefit.service.runner.batch_prediction import BatchPredictionTask
from measurefit.service.runner.failures import failure_of
from measurefit.service.runner.leases import MAX_TRIES, Claim, Leases
from measurefit.service.runner.messages import Assignment, Interrupted, Outcome, Setup, Stopped, Succeeded
from measurefit.service.runner.supervision import TICK_SECONDS, Supervision
from measurefit.service.runner.tasks import Task
from measurefit.service.runner.training import TrainingTask
from measurefit.service.service import Service

log = structlog.get_logger()

POLL_SECONDS = 1.0
MAX_IDLE_BYTES = GIB
"""Allocators hold on to what a large job has freed, so a child that is left with more than this is replaced."""

PREPARE_TASK: dict[Kind, Callable[[Job, Service], Task]] = {
    "training": TrainingTask.prepare,
    "batch_prediction": BatchPredictionTask.prepare,
}


class Slot(threading.Thread):
    def __init__(self, service: Service, setup: Setup) -> None:
        super().__init__(daemon=True)
        self._service, self._setup = service, setup
        self._leases = Leases(service.database, service.notifications, service.settings.lease_seconds)
        self._stopping, self._wake = threading.Event(), threading.Event()
        self.warmed, self.idle = threading.Event(), False
        self.on_busy: Callable[[], None] = lambda: None

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()

    def run(self) -> None:
        with self._service.notifications.listening(QUEUE_GREW, self._wake.set):
            while not self._stopping.is_set():
                try:
                    self._run_child()
                except ChildDied as death:
                    log.error("job process did not start", cause=str(death))
                    self._stopping.wait(POLL_SECONDS)
                except Exception:
                    # The slot must go on. A job that it held is claimed again when its lease ends.
                    log.exception("runner failed")
                    self._stopping.wait(POLL_SECONDS)

    def _run_child(self) -> None:
        """Start a child process, and run jobs in it for as long as it is fit for them."""
        with self._service.scratch.folder() as folder:
            child = ChildProcess(folder, "measurefit.service.runner.child")
            try:
                if self._await_warm_up(child):
                    self._run_jobs(child)
            finally:
                self.idle = False
                child.kill()

    def _await_warm_up(self, child: ChildProcess) -> bool:
        """False if the slot is stopped first."""
        child.send(self._setup)
        while not isinstance(child.receive(TICK_SECONDS), ChildReady):
            if self._stopping.is_set():
                return False
        self.warmed.set()
        log.info("job process ready")
        return True

    def _run_jobs(self, child: ChildProcess) -> None:
        while child.alive and not self._stopping.is_set():
            self.idle = True
            if claim := self._next_claim():
                self.idle = False
                self.on_busy()
                with ExitStack() as cleanup:
                    self._save_outcome(claim, self._try_job(claim, child, cleanup))
                if child.alive and resident_bytes(child) > MAX_IDLE_BYTES:
                    return

    def _claim(self) -> Claim | None:
        return self._leases.claim()

    def _must_hand_over(self, claim: Claim) -> bool:
        return self._stopping.is_set()

    def _next_claim(self) -> Claim | None:
        try:
            claim = self._claim()
        except Unavailable:
            claim = None
        if claim is None:
            self._wake.wait(POLL_SECONDS)
            self._wake.clear()
        return claim

    def _try_job(self, claim: Claim, child: ChildProcess, cleanup: ExitStack) -> Outcome:
        job, service = claim.job, self._service
        if job.tries > MAX_TRIES:
            return Interrupted("The process that ran it was lost each time.")
        supervision = Supervision(child, self._leases, claim, service.settings.max_job_memory_bytes)
        try:
            with (
                service.notifications.listening(job_ended(job.id), supervision.cancelled.set),
                service.scratch.folder() as folder,
            ):
                task = PREPARE_TASK[job.kind](job, service)
                cleanup.callback(task.clean_up, service)
                deadline = time.time() + self._time_limit_of_try(claim, task.time_limit)
                assignment = Assignment(job.id, task, folder, deadline)
                return supervision.run(assignment, lambda: self._must_hand_over(claim))
        except Exception as error:
            return failure_of(error, job.id)

    def _time_limit_of_try(self, claim: Claim, time_limit: float) -> float:
        """On a cluster a try goes on where the last one stopped. On one machine it starts from nothing."""
        return time_limit if self._service.settings.broker_url is None else claim.time_left(time_limit)

    def _save_outcome(self, claim: Claim, outcome: Outcome) -> None:
        """Write the outcome, waiting out a database outage so that finished work is not thrown away."""
        while True:
            try:
                held = self._write_outcome(claim, outcome)
            except Unavailable:
                if self._stopping.wait(POLL_SECONDS):
                    return
            else:
                ending = outcome.code if isinstance(outcome, JobError) else type(outcome).__name__.lower()
                log.info("job ran", job_id=claim.job.id, tries=claim.job.tries, outcome=ending if held else "withdrawn")
                return

    def _write_outcome(self, claim: Claim, outcome: Outcome) -> bool:
        match outcome:
            case Succeeded(result):
                return self._leases.succeed(claim, result.model_id, result.save)
            case JobError():
                return self._leases.fail(claim, outcome)
            case Interrupted(cause):
                return self._leases.retry(claim, cause)
            case Stopped():
                return self._leases.hand_over(claim)
