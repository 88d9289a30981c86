import pickle
from dataclasses import replace

import pytest
from sqlalchemy import func, select

from measurefit.model.summary import Goal
from measurefit.service.database.schema import trained_rows
from measurefit.service.resources.evaluations import EvaluationRequest
from measurefit.service.resources.jobs import JobRequest
from measurefit.service.resources.model_cache import ModelCache
from measurefit.service.resources.models import NewModel
from measurefit.tables.schema import ReadOptions, SourceFile
from tests.problems import Workshop
from tests.servers import churn_csv


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return Workshop(tmp_path_factory.mktemp("models")).train(churn_csv(100), params={"C": 10})


def test_the_hashes_of_training_rows_go_with_the_last_model_that_shares_them(service, model):
    def stored():
        with service.database.read() as connection:
            return connection.scalar(select(func.count()).select_from(trained_rows))

    first = service.models.add(replace(NewModel.of(model, service.settings.limits), trained_rows=b"hashes"), {})
    second = service.models.add_operating_point(first, Goal(threshold=0.3)).id
    service.models.delete(first)
    third = service.models.add_operating_point(second, Goal(threshold=0.6)).id
    service.models.delete(second)
    assert (service.models.trained_rows(third), stored()) == (b"hashes", 1)
    service.models.delete(third)
    assert stored() == 0


def test_a_model_with_no_hashes_is_compared_with_its_dataset_while_that_exists(service, model, upload):
    dataset, again = upload(service), EvaluationRequest(dataset_id=upload(service).id)
    model_id = service.models.add(NewModel.of(model, service.settings.limits, dataset_id=dataset.id), {})
    assert service.evaluations.run(model_id, again).trained_rows == 100
    service.datasets.delete(dataset.id)
    assert "training_rows_unknown" in [notice.code for notice in service.evaluations.run(model_id, again).warnings]


def test_a_model_that_does_not_name_its_groups_takes_them_from_its_job(service, model, upload, tmp_path):
    """With three groups in place of 300 rows, an interval is another one."""
    (tmp_path / "fresh.csv").write_text(churn_csv(300, seed=1))
    fresh = service.datasets.create([SourceFile(tmp_path / "fresh.csv", "fresh.csv")], ReadOptions(), None)
    request = JobRequest(dataset_id=upload(service).id, target="churned", validation={"group_column": "plan"})
    validation = model.summary.validation.model_copy(update={"group_column": "plan"})
    naming = replace(model, summary=model.summary.model_copy(update={"validation": validation}))

    def metrics(stored, **origin):
        model_id = service.models.add(NewModel.of(stored, service.settings.limits, **origin), {})
        return service.evaluations.run(model_id, EvaluationRequest(dataset_id=fresh.id)).metrics

    assert metrics(model, job_id=service.jobs.submit(request)) == metrics(naming) != metrics(model)


def test_a_process_that_is_sent_a_model_twice_parses_it_once(service, model):
    ids = [service.models.add(NewModel.of(model, service.settings.limits), {}) for _ in range(2)]
    first, other, again = (pickle.loads(pickle.dumps(service.model_cache.load(each))) for each in [*ids, ids[0]])
    assert (first.id, other.id) == tuple(ids)
    assert again.model is first.model


def test_a_name_stays_cached_although_a_refresh_comes_while_its_model_loads(service, model, monkeypatch):
    model_id = service.models.add(NewModel.of(model, service.settings.limits), {})
    service.aliases.point("prod", model_id)
    cache, read_file = ModelCache(service.database, service.models, service.settings), service.models.file

    def read_after_a_refresh(name):
        cache.refresh()
        return read_file(name)

    monkeypatch.setattr(service.models, "file", read_after_a_refresh)
    assert cache.load("prod") is cache.peek("prod")
