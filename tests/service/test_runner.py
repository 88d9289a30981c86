import os

import psutil
import pytest

from measurefit.limits import MIB
from measurefit.service.resources.jobs import BatchRequest, JobRequest
from measurefit.service.runner.leases import Leases
from measurefit.service.runner.runner import Runner
from measurefit.service.service import open_service
from measurefit.service.settings import Settings
from tests.servers import FIRST_START_SECONDS, eventually
from tests.service import troubled


@pytest.fixture(scope="module")
def service(tmp_path_factory, pytestconfig):
    """With one runner, which must come through every test's trouble."""
    settings = Settings.model_construct(data_dir=tmp_path_factory.mktemp("runner"), max_job_memory_bytes=700 * MIB)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(pytestconfig.rootpath), prepend=os.pathsep)
        patch.setenv("OPENBLAS_NUM_THREADS", "1")  # As the command does.
        patch.setattr("measurefit.service.runner.leases.RETRY_PAUSE_SECONDS", 0.1)
        with open_service(settings) as opened, Runner(opened, troubled.troubled):
            yield opened


@pytest.fixture
def submit(service, upload):
    return lambda rows: service.jobs.submit(JobRequest(dataset_id=upload(service, rows).id, target="churned"))


def ended(service, job_id):
    eventually(lambda: service.jobs.get(job_id).ended, FIRST_START_SECONDS)
    return service.jobs.get(job_id)


def process_of(service, job_id):
    eventually(lambda: service.jobs.get(job_id).progress.fraction > 0, FIRST_START_SECONDS)
    return psutil.Process(int(service.jobs.get(job_id).progress.stage.split()[1]))


def test_large_jobs_leave_a_slot_for_small_ones_and_a_cancelled_one_keeps_its_warm_process(service, submit):
    first = submit(troubled.LARGE_AND_OBEDIENT)
    second = service.jobs.submit(service.jobs.get(first).request)
    process = process_of(service, first)
    assert process.nice() > psutil.Process().nice()
    assert ended(service, submit(100)).status == "succeeded"
    assert service.jobs.get(second).status == "queued"
    service.jobs.cancel(first)
    assert process_of(service, second) == process
    service.jobs.cancel(second)


def test_long_jobs_on_small_tables_do_not_starve_a_short_one(service, submit, monkeypatch):
    monkeypatch.setattr("measurefit.service.runner.runner.SMALL_JOB_SECONDS", 0.2)
    first = submit(troubled.OBEDIENT)
    process_of(service, first)
    second = submit(troubled.OBEDIENT)
    process_of(service, second)
    assert ended(service, submit(100)).status == "succeeded"
    assert sorted(service.jobs.get(job_id).status for job_id in (first, second)) == ["queued", "running"]
    for job_id in (first, second):
        service.jobs.cancel(job_id)


def test_a_batch_prediction_that_is_cancelled_as_it_ends_leaves_no_file(service, submit, monkeypatch):
    trained, succeed, stored = ended(service, submit(100)), Leases.succeed, []

    def cancel_first(leases, claim, *result):
        stored.extend(service.storage.folder.glob("predictions/*"))
        service.jobs.cancel(claim.job.id)
        return succeed(leases, claim, *result)

    monkeypatch.setattr(Leases, "succeed", cancel_first)
    job_id = service.batch_predictions.submit(trained.model_id, BatchRequest(dataset_id=trained.request.dataset_id))
    assert ended(service, job_id).status == "cancelled"
    [file] = stored
    eventually(lambda: not file.exists())


def test_a_cancelled_job_that_does_not_listen_is_killed(service, submit):
    job_id = submit(troubled.DEAF)
    process = process_of(service, job_id)
    service.jobs.cancel(job_id)
    eventually(lambda: not process.is_running())
    assert service.jobs.get(job_id).status == "cancelled"


@pytest.mark.parametrize(
    ("trouble", "code", "tries", "cause"),
    [
        (troubled.DISK_FULL, "out_of_disk", 1, "disk"),
        (troubled.GREEDY, "out_of_memory", 1, "MEASUREFIT_MAX_JOB_MEMORY_BYTES"),
        (troubled.CRASHING, "interrupted", 3, "status 7"),
    ],
)
def test_a_job_in_trouble_fails_alone_and_with_the_cause(service, submit, trouble, code, tries, cause):
    job = ended(service, submit(trouble))
    assert (job.status, job.error.code, job.tries) == ("failed", code, tries)
    assert cause in job.error.message
    assert ended(service, submit(100)).status == "succeeded"
