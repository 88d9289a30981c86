"""measurefit demo"""

import csv
import io
import json
import logging
import shlex
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
from sklearn.datasets import load_breast_cancer

from measurefit.commands.console import progress_bar, show_model, stderr, stdout
from measurefit.commands.serve import listen, open_server, url_of
from measurefit.model.algorithms import ALGORITHMS
from measurefit.problems import InputError
from measurefit.service.logs import configure_logs
from measurefit.service.resources.models import ModelRecord
from measurefit.service.settings import Settings

FILE, TARGET = "biopsies.csv", "diagnosis"
USUAL_URL = "localhost:8000"


def demo() -> None:
    configure_logs(logging.WARNING)
    new_row, *rows = _biopsies()
    stdout.print("Breast Cancer Wisconsin (Wolberg, Street and Mangasarian), as scikit-learn ships it.")
    with _temporary_service() as client:
        _show_call("1. Upload the table", f"-F file=@{FILE} {USUAL_URL}/v1/datasets")
        dataset = _json_of(client.post("/v1/datasets", files={"file": (FILE, _as_csv(rows))}))
        stdout.print(f"{dataset['id']}: {dataset['rows']} rows, {len(dataset['columns'])} columns")
        for algorithm in ALGORITHMS:
            request = {"dataset_id": dataset["id"], "target": TARGET, "measure": "f1", "algorithm": algorithm}
            _predict(client, _train(client, request), new_row)
    stdout.print(f"\nFor a table of your own, run `measurefit serve` and open http://{USUAL_URL}/docs")


def _train(client: httpx.Client, request: dict[str, str]) -> ModelRecord:
    _show_call(f"2. Train {request['algorithm']}", f"{USUAL_URL}/v1/jobs -H 'Prefer: wait=120'", request)
    start = time.perf_counter()
    job = _json_of(client.post("/v1/jobs", json=request))
    with progress_bar("queued") as show, client.stream("GET", f"/v1/jobs/{job['id']}/events") as events:
        for line in events.iter_lines():
            if line.startswith("data: "):
                job = json.loads(line.removeprefix("data: "))
                show(job["progress"]["stage"], job["progress"]["fraction"])
        if job["status"] != "succeeded":
            raise InputError(f"The demo's job did not succeed: {job['error']}")
    stdout.print(f"{job['model_id']}: tuned and validated in {time.perf_counter() - start:.2f} s")
    model = ModelRecord.model_validate(_json_of(client.get(f"/v1/models/{job['model_id']}")))
    show_model(model)
    return model


def _predict(client: httpx.Client, model: ModelRecord, row: dict[str, Any]) -> None:
    path, body = f"/v1/models/{model.id}/predict", {"rows": [{name: row[name] for name in model.columns_used}]}
    _show_call(f"3. Predict a row that it has not seen, which is {row[TARGET]}", USUAL_URL + path, body)
    stdout.print(json.dumps(_json_of(client.post(path, json=body))["predictions"]))


@contextmanager
def _temporary_service() -> Iterator[httpx.Client]:
    with TemporaryDirectory(prefix="measurefit-") as folder:
        # Built without the environment, which may name a real database.
        settings = Settings.model_construct(data_dir=Path(folder))
        with listen("127.0.0.1", 0, settings) as listener, open_server(settings) as server:
            client = httpx.Client(base_url=url_of(listener), timeout=None, trust_env=False)
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            try:
                stderr.print("Starting the service. The first start compiles the solvers, and is slow.")
                with stderr.status("Waiting"):
                    while client.get("/readyz").is_error:
                        time.sleep(0.1)
                yield client
            finally:
                client.close()
                server.should_exit = True
                thread.join()


def _biopsies() -> list[dict[str, Any]]:
    data = load_breast_cancer()
    names = [name.replace(" ", "_") for name in data.feature_names]
    return [
        {**dict(zip(names, values, strict=True)), TARGET: str(data.target_names[label])}
        for values, label in zip(data.data.tolist(), data.target, strict=True)
    ]


def _as_csv(rows: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _show_call(step: str, arguments: str, body: object = None) -> None:
    stdout.print(f"\n{step}", style="bold")
    stdout.print(f"$ curl {arguments}{f' --json {shlex.quote(json.dumps(body))}' if body else ''}", style="cyan")


def _json_of(response: httpx.Response) -> Any:
    if response.is_error:
        raise InputError(response.json()["detail"])
    return response.json()
