"""Supervision of one try at a job: renewing its lease, recording its progress, and stopping or killing its child."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from measurefit.service.errors import Unavailable
from measurefit.service.processes.child_process import ChildDied, ChildProcess
from measurefit.service.processes.memory import enforce_memory_limit
from measurefit.service.resources.jobs import JobError, Progress
from measurefit.service.runner.leases import Claim, Leases
from measurefit.service.runner.messages import Assignment, Interrupted, Outcome, Stop, Stopped

TICK_SECONDS = 0.1
HEARTBEATS_PER_LEASE = 10
PROGRESS_SECONDS = 0.25
"""Between two writes within a stage. Each one holds up the predictions of the same process."""
STOP_GRACE_SECONDS = 0.7
"""How long a child has to stop by itself. One that is inside a long compiled loop is then killed."""
MIN_OVERRUN_SECONDS = 600
"""A job keeps to its time limit by itself. One that is past it by this and by the limit again is stuck."""


class Supervision:
    def __init__(self, child: ChildProcess, leases: Leases, claim: Claim, max_memory: int) -> None:
        self._child, self._leases, self._claim, self._max_memory = child, leases, claim, max_memory
        self._pending_progress: Progress | None = None
        self._stage, self._renewed_at = "", time.monotonic()
        self.cancelled = threading.Event()

    def run(self, assignment: Assignment, must_hand_over: Callable[[], bool]) -> Outcome:
        """Return the task's outcome, or raise `MemoryLimitExceeded`. The child is then either idle or dead."""
        stuck_at = assignment.deadline + max(MIN_OVERRUN_SECONDS, assignment.task.time_limit)
        try:
            self._child.send(assignment)
            while (outcome := self._receive_outcome(TICK_SECONDS)) is None:
                if self.cancelled.is_set() or not self._may_continue(must_hand_over):
                    return self._stop()
                enforce_memory_limit(self._child, self._max_memory)
                if time.time() > stuck_at:
                    self._child.kill()
                    message = "The job had no model long after its time_limit. Raise the limit."
                    return JobError(code="overdue", message=message)
        except ChildDied as death:
            return Interrupted(str(death))
        return outcome

    def _receive_outcome(self, seconds: float) -> Outcome | None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            message = self._child.receive(left)
            if isinstance(message, Progress):
                self._pending_progress = message
            elif isinstance(message, Outcome):
                return message
        return None

    def _may_continue(self, must_hand_over: Callable[[], bool]) -> bool:
        try:
            return not must_hand_over() and self._renew_lease_if_due()
        except Unavailable:
            # Work goes on through an outage. The fencing token decides afterwards whether it still counts.
            return True

    def _renew_lease_if_due(self) -> bool:
        pause = self._leases.seconds / HEARTBEATS_PER_LEASE
        if self._pending_progress is not None:
            pause = min(pause, PROGRESS_SECONDS) if self._pending_progress.stage == self._stage else 0
            self._stage = self._pending_progress.stage
        if time.monotonic() < self._renewed_at + pause:
            return True
        progress, self._pending_progress, self._renewed_at = self._pending_progress, None, time.monotonic()
        return self._leases.renew(self._claim, progress)

    def _stop(self) -> Outcome:
        with suppress(ChildDied):
            self._child.send(Stop())
            if (outcome := self._receive_outcome(STOP_GRACE_SECONDS)) is not None:
                return outcome
        self._child.kill()
        return Stopped()
