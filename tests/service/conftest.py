from contextlib import ExitStack

import pytest

from measurefit.service.resources.jobs import JobRequest
from measurefit.service.service import open_service
from measurefit.service.settings import Settings
from measurefit.tables.schema import ReadOptions, SourceFile
from tests.servers import churn_csv, postgres_database


@pytest.fixture(params=["sqlite", "postgres"])
def settings(request, tmp_path):
    """An empty database of each kind. Nothing comes from the environment."""
    with ExitStack() as stack:
        url = stack.enter_context(postgres_database()) if request.param == "postgres" else None
        yield Settings.model_construct(data_dir=tmp_path / "data", database_url=url, max_queued_jobs=40)


@pytest.fixture
def service(settings):
    with open_service(settings) as opened:
        yield opened


@pytest.fixture
def upload(tmp_path):
    def to(service, rows=100):
        (tmp_path / "churn.csv").write_text(churn_csv(rows))
        return service.datasets.create([SourceFile(tmp_path / "churn.csv", "churn.csv")], ReadOptions(), None)

    return to


@pytest.fixture
def job_request(service, upload):
    return JobRequest(dataset_id=upload(service).id, target="churned")
