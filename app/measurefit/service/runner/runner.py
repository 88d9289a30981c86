"""Takes jobs from the database and runs each in a warm child process, so that no job can take the service down."""

import time
from collections.abc import Sequence
from typing import Self

from measurefit.service.errors import Unavailable
from measurefit.service.runner.context import ChooseExecutor, RunSubtasks
from measurefit.service.runner.embedded import on_threads, subtasks_on_threads
from measurefit.service.runner.leases import Claim
from measurefit.service.runner.messages import Setup
from measurefit.service.runner.slot import Slot
from measurefit.service.runner.supervision import TICK_SECONDS
from measurefit.service.service import Service

SMALL_JOB_SECONDS = 10.0


class Runner:
    """Runs jobs inside its `with` block, and hands unfinished ones back to the queue at the end of it.

    It has `settings.job_slots` slots for any job, and a spare one so that large jobs cannot starve small ones.
    """

    def __init__(
        self,
        service: Service,
        open_executor: ChooseExecutor = on_threads,
        run_subtasks: RunSubtasks = subtasks_on_threads,
    ) -> None:
        setup = Setup(service.settings, open_executor, run_subtasks)
        self._regular = [Slot(service, setup) for _ in range(service.settings.job_slots)]
        self._slots = [*self._regular, _SpareSlot(service, setup, self._regular)]

    def __enter__(self) -> Self:
        for slot in self._slots:
            slot.start()
        return self

    def __exit__(self, *_: object) -> None:
        for slot in self._slots:
            slot.stop()
        for slot in self._slots:
            slot.join()

    @property
    def is_warm(self) -> bool:
        return all(slot.warmed.is_set() for slot in self._slots)

    def check(self) -> None:
        if not any(slot.warmed.is_set() for slot in self._regular):
            raise Unavailable("The solvers are being loaded; the first start compiles them. Jobs wait until then.")


class _SpareSlot(Slot):
    """Takes small jobs while the regular slots are busy.

    A table's size does not tell how long its job will take. One that runs long here while another small job waits
    goes back to the queue as a large job, and so ends no later than if there were no spare slot.
    """

    def __init__(self, service: Service, setup: Setup, regular: Sequence[Slot]) -> None:
        super().__init__(service, setup)
        self._regular = regular
        self._claimed_at = 0.0
        for slot in regular:
            slot.on_busy = self._wake.set

    def run(self) -> None:
        # It is not needed before another slot has a job, and would take a core from that one's start.
        while not self._regular[0].warmed.wait(TICK_SECONDS):
            if self._stopping.is_set():
                return
        super().run()

    def _claim(self) -> Claim | None:
        self._claimed_at = time.monotonic()
        return None if any(slot.idle for slot in self._regular) else self._leases.claim(small_only=True)

    def _must_hand_over(self, claim: Claim) -> bool:
        is_long = time.monotonic() > self._claimed_at + SMALL_JOB_SECONDS
        return super()._must_hand_over(claim) or (is_long and self._leases.demote_if_blocking(claim))
