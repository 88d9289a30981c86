import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from measurefit_workers.coordinator.lockstep import FITS_AT_ONCE, Lockstep
from measurefit_workers.protocol.worker_registry import WorkerInfo, place_tasks
from measurefit_workers.worker.scheduler import CoreScheduler


def test_tasks_are_shared_out_by_threads():
    workers = (WorkerInfo("a", 1), WorkerInfo("b", 1), WorkerInfo("c", 2))
    assert Counter(place_tasks("job", 64, workers)) == dict(zip(workers, [16, 16, 32], strict=True))


def test_most_tasks_stay_where_they_are_when_a_worker_goes():
    workers = tuple(WorkerInfo(f"worker {index}", 8) for index in range(16))
    before, after = place_tasks("job", 64, workers), place_tasks("job", 64, workers[1:])
    assert sum(old == new for old, new in zip(before, after, strict=True)) > 48


def test_fits_share_rounds_and_each_gets_its_own_answers():
    sizes = []

    def square_all(requests):
        sizes.append(len(requests))
        return [request**2 for request in requests]

    lockstep = Lockstep(square_all)
    fits = [partial(lambda count: sum(map(lockstep.submit, range(count))), count) for count in range(20)]
    assert lockstep.run(fits) == [sum(index**2 for index in range(count)) for count in range(20)]
    assert sizes[0] == max(sizes) == FITS_AT_ONCE


@pytest.mark.parametrize("failing", ["fit", "round"])
def test_a_failure_stops_every_fit(failing):
    lockstep = Lockstep(lambda requests: [1 / (each if failing == "round" else 1) and each for each in requests])

    def fit(count):
        while 1 / lockstep.submit(count):
            count -= 1

    with pytest.raises(ZeroDivisionError):
        lockstep.run([partial(fit, count) for count in (10**9, 3, *[10**9] * 10)])


@pytest.mark.parametrize(
    ("job", "isolated", "waits"), [("new", False, False), ("old", False, True), ("new", True, True)]
)
def test_a_new_job_does_not_wait_for_a_busy_core_unless_it_must_run_in_isolation(job, isolated, waits):
    scheduler, started = CoreScheduler(1), threading.Event()

    def task():
        with scheduler.core(job, isolated=isolated):
            started.set()

    with ThreadPoolExecutor(1) as pool, scheduler.core("old"):
        pool.submit(task)
        assert started.wait(0.2 if waits else 30) != waits
    assert started.is_set()
