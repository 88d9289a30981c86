from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from sqlalchemy import update

from measurefit.service.database.schema import jobs
from measurefit.service.errors import Conflict, QueueFull
from measurefit.service.resources.jobs import JobError, Progress
from measurefit.service.runner.leases import MAX_TRIES, Leases

LEASE_SECONDS = 3600
"""So that no lease ends by itself, however slow the machine is."""


@pytest.fixture
def leases(service):
    return Leases(service.database, service.notifications, LEASE_SECONDS)


def let_leases_end(service):
    with service.database.write() as connection:
        connection.execute(update(jobs).values(due_at=jobs.c.due_at - 2 * LEASE_SECONDS))


def test_a_full_queue_refuses_more_and_racing_runners_claim_each_job_once(service, leases, job_request):
    ids = [service.jobs.submit(job_request) for _ in range(40)]
    with pytest.raises(QueueFull, match="MEASUREFIT_MAX_QUEUED_JOBS"):
        service.jobs.submit(job_request)
    with ThreadPoolExecutor(6) as pool:
        claims = pool.map(lambda _: list(iter(leases.claim, None)), range(6))
    assert sorted(claim.job.id for mine in claims for claim in mine) == sorted(ids)


def test_a_renewed_lease_is_kept_and_a_lapsed_one_can_write_nothing(service, leases, job_request):
    job_id = service.jobs.submit(job_request)
    frozen = leases.claim()
    let_leases_end(service)
    assert leases.renew(frozen, Progress(stage="tuning", fraction=0.6))
    assert leases.claim() is None

    let_leases_end(service)
    heir = leases.claim()
    assert not leases.renew(frozen)
    assert not leases.fail(frozen, JobError(code="internal", message="late"))
    assert not leases.succeed(frozen, "mod_late", lambda _: pytest.fail("A stale result was kept."))
    assert leases.renew(heir, Progress(stage="encoding", fraction=0.1))
    job = service.jobs.get(job_id)
    assert (job.status, job.tries, job.progress) == ("running", 2, Progress(stage="encoding", fraction=0.6))


def test_cancelling_fences_the_runner_out_and_frees_the_dataset(service, leases, job_request):
    job_id = service.jobs.submit(job_request)
    claim = leases.claim()
    with pytest.raises(Conflict, match=job_id):
        service.datasets.delete(job_request.dataset_id)
    service.jobs.cancel(job_id)
    assert not leases.succeed(claim, "mod_late", lambda _: None)
    assert not leases.hand_over(claim)
    assert service.jobs.get(job_id).status == "cancelled"
    service.datasets.delete(job_request.dataset_id)


def test_tries_are_bounded_and_a_hand_over_is_not_one(service, leases, job_request):
    job_id = service.jobs.submit(job_request)
    leases.hand_over(leases.claim())
    for _ in range(MAX_TRIES):
        leases.retry(leases.claim(), "The disk hiccuped.")
        let_leases_end(service)
    job = service.jobs.get(job_id)
    assert (job.status, leases.claim()) == ("failed", None)
    assert "The disk hiccuped." in job.error.message


def test_a_later_try_has_the_time_that_the_earlier_ones_left(service, leases, job_request):
    service.jobs.submit(job_request)
    for left in (3600, 2600, 1600, 900):
        claim = leases.claim()
        assert claim.time_left(3600) == pytest.approx(left, abs=50)
        leases.renew(replace(claim, made_at=claim.made_at - 1000))
        let_leases_end(service)


def test_a_result_that_cannot_be_kept_does_not_end_the_job(service, leases, job_request):
    job_id = service.jobs.submit(job_request)
    with pytest.raises(ZeroDivisionError):
        leases.succeed(leases.claim(), "mod_half", lambda _: 1 / 0)
    assert service.jobs.get(job_id).status == "running"
