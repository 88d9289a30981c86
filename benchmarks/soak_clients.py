"""One client of the soak. It remembers what it was told, and fails on any answer that contradicts it."""

import gzip
import io
import random
import threading
from collections import Counter
from typing import Any

import httpx
import numpy as np
import pandas as pd

from benchmarks.serving_peers import tensors
from tests.servers import churn_csv

MEAN_PAUSE_SECONDS, MOST_DATASETS, MOST_MODELS = 2.0, 3, 2
JOBS = [
    {"params": {"C": 10}, "validation": {"folds": 2}},
    {"params": {"C": 10, "basis": "linear"}, "validation": {"method": "none"}, "shards": 2},
    {"algorithm": "lp_mkl", "params": {"C": 1}, "validation": {"method": "holdout"}},
]
PROBE = churn_csv(5, seed=1)
ROWS = pd.read_csv(io.StringIO(PROBE)).drop(columns="churned")


class Fault(Exception):
    """The service has failed a call, or lost something."""


def expect(holds: object, what: str) -> None:
    if not holds:
        raise Fault(what)


class Client:
    def __init__(self, url: str, number: int) -> None:
        self._http, self._draw = httpx.Client(base_url=url, timeout=600, trust_env=False), random.Random(number)
        self._alias, self._aliased = f"client-{number}", ""
        self.counts: Counter[str] = Counter()
        self.datasets: dict[str, pd.DataFrame] = {}
        self.models: dict[str, list[float]] = {}
        """Each one's first scores of the probe's rows."""
        self.jobs: dict[str, str] = {}
        """The status that each ended with."""

    def run(self, stop: threading.Event) -> None:
        weights = {self.predict: 20, self.upload: 4, self.browse: 3, self.train: 2, self.cancel: 1, self.misread: 1}
        weights |= {self.score_dataset: 1, self.evaluate: 1, self.move_alias: 1}
        try:
            self.upload()
            self.train()
            while not stop.wait(self._draw.expovariate(1 / MEAN_PAUSE_SECONDS)):
                self._draw.choices([*weights], [*weights.values()])[0]()
        finally:
            stop.set()

    def call(self, method: str, path: str, *statuses: int, **options: Any) -> httpx.Response:
        self.counts["calls"] += 1
        answer = self._http.request(method, path, **options)
        expect(answer.status_code in statuses, f"{method} {path} gave {answer.status_code}: {answer.text[:300]}")
        return answer

    def upload(self) -> None:
        text = churn_csv(self._draw.randint(100, 300), self._draw.getrandbits(32))
        frame = pd.read_csv(io.StringIO(text))
        file = self._draw.choice([text.encode(), gzip.compress(text.encode()), frame.to_parquet()])
        request = {"files": {"file": ("table", file)}, "headers": {"Idempotency-Key": str(self._draw.random())}}
        ids = {self.call("POST", "/v1/datasets", 201, **request).json()["id"] for _ in range(self._draw.randint(1, 2))}
        expect(len(ids) == 1, "An upload that was sent twice made two datasets.")
        self.datasets[ids.pop()] = frame
        self.counts["uploads"] += 1
        if len(self.datasets) > MOST_DATASETS:
            self._delete_dataset(next(iter(self.datasets)))

    def misread(self) -> None:
        self.call("POST", "/v1/datasets", 422, files={"file": ("cut.gz", gzip.compress(PROBE.encode())[:-20])})

    def browse(self) -> None:
        """Among the datasets of all clients, any of which may be deleted meanwhile."""
        for dataset in self.call("GET", "/v1/datasets", 200).json()["items"][-3:]:
            self.call("GET", f"/v1/datasets/{dataset['id']}/rows", 200, 404)
        for path in ("/v1/jobs", "/metrics"):
            self.call("GET", path, 200)

    def train(self) -> None:
        self._keep_model(self._wait(self._submit(self._draw.choice(JOBS)), "succeeded"))

    def cancel(self) -> None:
        """A tuned job or a batch prediction, while it is queued, as it runs, or just too late."""
        job = self._submit({}) if self._draw.random() < 0.7 else self._submit_batch()
        self.call("GET", f"/v1/jobs/{job['id']}", 200, headers={"Prefer": f"wait={self._draw.random():.2f}"})
        job = self._wait(self.call("POST", f"/v1/jobs/{job['id']}/cancel", 200).json(), "cancelled", "succeeded")
        self.counts["cancels"] += job["status"] == "cancelled"
        if job["kind"] == "training" and job["status"] == "succeeded":
            self._keep_model(job)

    def predict(self) -> None:
        model, way = self._any(self.models), self._draw.choice(["rows", "rows", "file", "tensors"])
        if way == "tensors":
            scores = self.call("POST", f"/v2/models/{model}/infer", 200, json=tensors(ROWS)).json()["outputs"][2][
                "data"
            ]
        else:
            scores = self._scores(model, PROBE if way == "file" else None)
        expect(np.allclose(scores, self.models[model], rtol=0, atol=1e-9), f"The scores of {model} have changed.")
        self.counts["predictions"] += 1

    def score_dataset(self) -> None:
        job = self._wait(self._submit_batch(), "succeeded")
        found = pd.read_csv(io.BytesIO(self.call("GET", job["result"]["csv"], 200).content)).score
        expected = self._scores(job["model_id"], self.datasets[job["request"]["dataset_id"]].to_csv(index=False))
        expect(np.allclose(found, expected, rtol=0, atol=1e-9), f"The predictions of {job['id']} are wrong.")

    def evaluate(self) -> None:
        dataset, path = self._any(self.datasets), f"/v1/models/{self._any(self.models)}/evaluations"
        rows = self.call("POST", path, 200, json={"dataset_id": dataset}).json()["rows"]
        expect(rows == len(self.datasets[dataset]), f"An evaluation lost rows of {dataset}.")

    def move_alias(self) -> None:
        self._aliased = self._any(self.models)
        self.call("PUT", f"/v1/aliases/{self._alias}", 200, json={"model_id": self._aliased})
        expect(self._scores(self._alias) == self.models[self._aliased], f"{self._alias} did not move.")

    def delete_everything(self) -> None:
        for model in [*self.models]:
            self._delete_model(model)
        for dataset in [*self.datasets]:
            self._delete_dataset(dataset)
        self._http.close()

    def _any(self, ids: dict[str, Any]) -> str:
        return self._draw.choice([*ids])

    def _scores(self, model: str, file: str | None = None) -> list[float]:
        body = {"files": {"file": ("rows.csv", file)}} if file else {"json": {"rows": ROWS.to_dict("records")}}
        answer = self.call("POST", f"/v1/models/{model}/predict", 200, **body).json()
        return [each["score"] for each in answer["predictions"]]

    def _submit(self, fields: dict[str, Any]) -> dict:
        request = {"dataset_id": self._any(self.datasets), "target": "churned", **fields}
        return self.call("POST", "/v1/jobs", 202, json=request).json()

    def _submit_batch(self) -> dict:
        path = f"/v1/models/{self._any(self.models)}/batch-predictions"
        return self.call("POST", path, 202, json={"dataset_id": self._any(self.datasets)}).json()

    def _wait(self, job: dict, *statuses: str) -> dict:
        job = self.call("GET", f"/v1/jobs/{job['id']}", 200, headers={"Prefer": "wait=500"}).json()
        expect(job["status"] in statuses, f"{job['id']} is {job['status']}: {job['error']}")
        self.jobs[job["id"]] = job["status"]
        self.counts.update(jobs=1, second_tries=job["tries"] > 1)
        return job

    def _keep_model(self, job: dict) -> None:
        self.models[job["model_id"]] = self._scores(job["model_id"])
        if len(self.models) > MOST_MODELS:
            self._delete_model(next(iter(self.models)))

    def _delete_model(self, model: str) -> None:
        expect(self._scores(model) == self.models.pop(model), f"The scores of {model} have changed.")
        if model == self._aliased:
            self.call("DELETE", f"/v1/models/{model}", 409)
            self.call("DELETE", f"/v1/aliases/{self._alias}", 204)
        self.call("DELETE", f"/v1/models/{model}", 204)
        self.call("POST", f"/v1/models/{model}/predict", 404, json={"rows": []})
        self.counts["deletions"] += 1

    def _delete_dataset(self, dataset: str) -> None:
        rows = self.call("GET", f"/v1/datasets/{dataset}/rows", 200, params={"page_size": 1000}).json()["items"]
        expect(rows == self.datasets.pop(dataset).to_dict("records"), f"The rows of {dataset} have changed.")
        self.call("DELETE", f"/v1/datasets/{dataset}", 204)
        self.counts["deletions"] += 1
