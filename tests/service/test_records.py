"""Rows that an earlier release wrote, with other fields and laxer checks."""

import json

from sqlalchemy import select, update

from measurefit.service.database.records import restore
from measurefit.service.database.rows import PageRequest
from measurefit.service.database.schema import jobs
from measurefit.service.resources.datasets import Dataset
from measurefit.service.resources.jobs import JobRequest
from measurefit.service.runner.leases import Leases


def test_a_record_keeps_refused_values_drops_lost_fields_and_fills_new_ones(service, upload):
    expected = upload(service).model_dump(mode="json")
    expected["columns"][1]["form"]["case"] = "snake"
    written = json.loads(json.dumps(expected)) | {"since_removed": 1}
    del written["stored_bytes"], written["columns"][0]["unreadable"]
    restored = restore(Dataset, json.dumps(written))
    assert restored.model_dump(mode="json") == expected | {"stored_bytes": None}
    assert restored.created_at.year > 2000
    assert restored.column("plan").top[0].rows == expected["columns"][1]["top"][0]["rows"]


def test_a_request_that_todays_checks_refuse_blocks_neither_the_list_nor_the_queue(service, job_request):
    params = {"lambda": 2, "kernels": [{"type": "rbf"}]}
    old = service.jobs.submit(JobRequest(**job_request.model_dump() | {"algorithm": "lp_mkl", "params": params}))
    with service.database.write() as connection:
        written = json.loads(connection.scalar(select(jobs.c.request)))
        written["validation"]["folds"], written["params"]["kernels"][0]["gamma"] = 500, -1.0
        connection.execute(update(jobs).values(request=json.dumps(written)))
    [listed] = service.jobs.page(PageRequest()).items
    assert listed.request.params.kernels[0].gamma == -1
    assert listed.model_dump(mode="json", by_alias=True)["request"] == written
    assert Leases(service.database, service.notifications, 10).claim().job.id == old
