"""`make release-fixtures`: what a real service of this version stored, and what it then answered."""

import shutil
import tempfile
import tomllib
from pathlib import Path

from measurefit.service.database.schema import metadata
from measurefit.service.resources.jobs import JobError, JobRequest
from measurefit.service.runner.leases import Leases
from measurefit.service.service import open_service
from measurefit.service.settings import Settings
from tests.manual import ROOT
from tests.releases.calls import answer, without
from tests.releases.dumps import dump, write_json
from tests.releases.samples import FILES, JOBS, ROWS
from tests.releases.shapes import shapes, versions
from tests.servers import Server

UNSTORED = ("id", "created_at", "message", "low", "high", "baselines")
"""In an answer that is worked out afresh, these are new each time, or free to improve."""


def get(url, **params):
    return {"method": "GET", "url": url, "params": params}


def post(url, body=None, **more):
    return {"method": "POST", "url": url, "json": body, **more}


def once(key):
    return {"Idempotency-Key": key}


class Recording:
    def __init__(self):
        self.datasets, self.models, self.stored, self.afresh = {}, {}, [], []

    def fill(self, server):
        client = server.client
        for name, text in FILES.items():
            self.datasets[name] = server.upload(text, name)["id"]
            path = f"/v1/datasets/{self.datasets[name]}"
            self.stored += [get(path), get(f"{path}/rows", page_size=1000)]
        for name, job in JOBS.items():
            model_id = self.run(server, post("/v1/jobs", self.request(job), headers=once(name)))["model_id"]
            self.add_model(name, model_id, job[0])

        first, later = self.models["smlm pairs"]["id"], {"dataset_id": self.datasets["later"]}
        small = self.models["smlm in time"]["id"]
        moving = post(f"/v1/models/{small}/operating-points", {"min_recall": 0.9}, headers=once("moved"))
        self.add_model("operating point", moved := answer(client, moving)["id"], "customers")
        self.stored.append(moving)
        file = client.get(f"/v1/models/{self.models['smlm vectors']['id']}/export").content
        imported = answer(client, post("/v1/models/import", files={"file": file}))
        self.add_model("imported", imported["id"], "vectors")

        for model_id in (first, moved):
            answer(client, {"method": "PUT", "url": "/v1/aliases/churn", "json": {"model_id": model_id}})
        answer(client, post("/v1/aliases/churn/rollback"))
        scoring = post("/v1/models/churn/batch-predictions", later | {"explain": 1}, headers=once("batch"))
        result = self.run(server, scoring)["result"]
        self.stored += [get("/v1/aliases/churn"), *({"method": "GET", "url": result[x]} for x in ("csv", "parquet"))]
        self.afresh += [
            post("/v1/models/churn/evaluations", later),
            post(f"/v1/models/{first}/operating-points", {"alert_rate": 0.2}),
        ]

    def request(self, job):
        return {"dataset_id": self.datasets[job[0]], **job[1]}

    def run(self, server, call):
        job = server.job(answer(server.client, call), wait=100)
        assert job["status"] == "succeeded", job
        self.stored += [get(f"/v1/jobs/{job['id']}"), call]
        return job

    def add_model(self, name, model_id, table):
        self.models[name] = {"id": model_id, "rows": ROWS[table]}
        path = f"/v1/models/{model_id}"
        self.stored += [get(path), get(f"{path}/report")]
        self.afresh.append(post(f"{path}/predict", {"rows": ROWS[table]}, params={"explain": 2}))

    def submit(self, service):
        return service.jobs.submit(JobRequest(**self.request(JOBS["smlm pairs"])))

    def end_two_jobs_early(self, service):
        cancelled, failed = service.jobs.cancel(self.submit(service)).id, self.submit(service)
        leases = Leases(service.database, service.notifications, seconds=60)
        assert leases.fail(leases.claim(), JobError(code="out_of_memory", message="The job ran out of memory."))
        self.stored += [get(f"/v1/jobs/{job_id}") for job_id in (cancelled, failed)]

    def answers(self, client):
        for model in self.models.values():
            call = post(f"/v1/models/{model['id']}/predict", {"rows": model["rows"]})
            model["predictions"] = answer(client, call)["predictions"]
        return [
            *([call, answer(client, call)] for call in self.stored),
            *([call, without(answer(client, call), *UNSTORED)] for call in self.afresh),
        ]


def write(scratch, folder):
    recording = Recording()
    with Server(scratch) as server:
        recording.fill(server)
    with_no_runner = Settings.model_construct(data_dir=server.data_dir)
    with open_service(with_no_runner) as service:
        recording.end_two_jobs_early(service)
    # The answers come from a copy, because asking adds to what is stored.
    shutil.copytree(server.data_dir, scratch / "copy" / "data")
    with Server(scratch / "copy") as copy:
        calls = recording.answers(copy.client)
    with open_service(with_no_runner) as service:
        queued = recording.submit(service)
    dump(server.data_dir, metadata, folder)
    write_json(folder / "answers.json.gz", {"calls": calls, "models": recording.models, "queued_job": queued})
    write_json(folder / "shapes.json.gz", {"versions": versions(), "shapes": shapes()})


if __name__ == "__main__":
    target = Path(__file__).with_name(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"])
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch), Path(scratch) / "release")
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(Path(scratch) / "release", target)
