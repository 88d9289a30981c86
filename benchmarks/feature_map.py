"""The time of each feature, by each way in. `python -m benchmarks.feature_map [TABLE ...]` prints the tables."""

import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import pandas as pd

from benchmarks.inputs import Input, inputs
from benchmarks.service import run_job, serve, timed, upload
from measurefit import LpMKLClassifier, SMLMClassifier, load_model
from measurefit.model.file import write_model
from tests.clusters import Cluster
from tests.servers import MEASUREFIT, environment

MEASURES = ("f1", "auroc", "prbep", "accuracy", "balanced_accuracy", "fbeta", "precision_at_k", "recall_at_k", "cost")
NUMBERS = {"fbeta": {"beta": 2}, "precision_at_k": {"k": 20}, "recall_at_k": {"k": 20}, "cost": {"miss_cost": 5}}
CLASSES, SMALL_SHARE = 4, 0.1

Times = Iterator[tuple[str, float]]


def seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    return timed(work, repeats)[0]


def table_of(times_of: Callable[[Input], Times], share: float) -> list[dict]:
    rows: dict[str, dict] = defaultdict(dict)
    for each in (shapes := inputs(share)):
        for feature, taken in times_of(each):
            rows[feature][each.name] = float(f"{taken:.2g}")
    return [{"seconds": name} | {each.name: row.get(each.name, "") for each in shapes} for name, row in rows.items()]


def over_http(client: httpx.Client, measures: Sequence[str], each: Input) -> Times:
    def call(method: str, path: str, **parts: Any) -> httpx.Response:
        return client.request(method, path, **parts).raise_for_status()

    def batch(model: str) -> None:
        job = call("POST", f"{model}/batch-predictions", json={"dataset_id": dataset}, headers={"Prefer": "wait=60"})
        call("GET", f"/v1/jobs/{job.json()['id']}/predictions")

    content, models = each.content(), {}
    taken, dataset = timed(partial(upload, client, content, each.filename), 3)
    yield "upload", taken
    for name in measures if each.name in ("small", "large") else measures[:2]:
        taken, model = timed(partial(run_job, client, dataset, measure=name, measure_params=NUMBERS.get(name, {})))
        models.setdefault("SMLM", f"/v1/models/{model}")
        yield f"train SMLM, {name}", taken
    classes = upload(client, each.content(CLASSES), each.filename)
    yield "train SMLM, one-vs-rest", seconds(partial(run_job, client, classes))
    taken, model = timed(partial(run_job, client, dataset, algorithm="lp_mkl"))
    models["Lp-MKL"] = f"/v1/models/{model}"
    yield "train Lp-MKL", taken
    for name, model in models.items():
        predict, export = partial(call, "POST", f"{model}/predict"), partial(call, "GET", f"{model}/export")
        yield f"{name}: predict a row", seconds(partial(predict, json={"rows": [each.first_row()]}), 21)
        yield f"{name}: predict the file", seconds(partial(predict, files={"file": (each.filename, content)}))
        yield f"{name}: batch job", seconds(partial(batch, model))
        yield f"{name}: report", seconds(partial(call, "GET", f"{model}/report"))
        yield f"{name}: export the model", seconds(partial(export, params={"training_rows": True}))
        for form in ("sql", "onnx") if name == "SMLM" else ("onnx",):
            options = {"format": form, "training_rows": True}
            taken, answer = timed(partial(client.get, f"{model}/export", params=options))
            if answer.status_code != 422:  # the format cannot express this kind of column
                answer.raise_for_status()
                yield f"{name}: export {form.upper()}", taken


def run(*command: Any) -> None:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=environment())


def by_commands(each: Input) -> Times:
    with TemporaryDirectory() as folder:
        file, model, out = (Path(folder) / name for name in (each.filename, "model", "out"))
        file.write_bytes(each.content())
        train = partial(run, MEASUREFIT, "train", file, "--target", "label")
        yield "train SMLM, f1", seconds(partial(train, "--out", model))
        if each.name == "small":
            yield "train Lp-MKL", seconds(partial(train, "--out", out, "--algorithm", "lp_mkl"))
        yield "predict the file", seconds(partial(run, MEASUREFIT, "predict", model, file, "--out", out))
        yield "report", seconds(partial(run, MEASUREFIT, "report", model, "--out", out))
        yield "export ONNX", seconds(partial(run, MEASUREFIT, "export", model, "--format", "onnx", "--out", out))


def in_python(each: Input) -> Times:
    if each.name == "text":  # the estimators take matrices
        return
    X, y = each.X, each.labels()
    taken, model = timed(partial(SMLMClassifier().fit, X, y))
    yield "fit SMLM, f1", taken
    yield "fit SMLM, auroc", seconds(partial(SMLMClassifier("auroc").fit, X, y))
    yield "fit SMLM, one-vs-rest", seconds(partial(SMLMClassifier().fit, X, each.labels(CLASSES)))
    taken, kernels = timed(partial(LpMKLClassifier().fit, X, y))
    yield "fit Lp-MKL", taken
    for name, fitted in (("SMLM", model), ("Lp-MKL", kernels)):
        yield f"{name}: predict a row", seconds(partial(fitted.predict, X[:1]), 21)
        yield f"{name}: predict all rows", seconds(partial(fitted.predict, X), 3)
    with TemporaryDirectory() as folder:
        (path := Path(folder) / "model").write_bytes(write_model(model.model_))
        yield "load_model", seconds(partial(load_model, path), 3)


def start_up() -> list[dict]:
    """Seconds from launching a new process until it is done or, for the server, ready for jobs. Compiled code is
    already on disk, as it is on every start but the first."""
    commands = {
        "measurefit --help": (MEASUREFIT, "--help"),
        "from measurefit import load_model": (sys.executable, "-c", "from measurefit import load_model"),
        "from measurefit import SMLMClassifier": (sys.executable, "-c", "from measurefit import SMLMClassifier"),
    }
    times = {name: seconds(partial(run, *command)) for name, command in commands.items()}
    with ExitStack() as stack:
        times["measurefit serve"] = seconds(lambda: stack.enter_context(serve(settled=False)))
    return [{"start-up": name, "seconds": round(taken, 2)} for name, taken in times.items()]


def embedded(share: float = 1.0) -> list[dict]:
    """Seconds over HTTP on the embedded service, with default settings, so a job is tuned and measured on folds. The
    inputs are small (1,000 × 10), large (50,000 × 20), wide (200 × 1,000), sparse (3,000 × 10,000, as LIBSVM) and
    text (2,000 notes of 30 words), and one-vs-rest has four classes. Uploads and single rows are medians, the rest
    are single runs, and an empty cell was not run, or is an export that the format cannot express."""
    with serve() as client:
        return table_of(partial(over_http, client, MEASURES), share)


def cluster(share: float = 1.0) -> list[dict]:
    """The same on a cluster of Postgres, Redis and one worker with both cores. It needs the settings of the cluster
    tests, and is empty without them."""
    if not {"MEASUREFIT_TEST_CLUSTER", "MEASUREFIT_TEST_DATABASE_URL"} <= os.environ.keys():
        return []
    with TemporaryDirectory() as folder, Cluster(folder) as running:
        return table_of(partial(over_http, running.with_nodes(1).api.client, ["f1"]), share)


def command_line(share: float = 1.0) -> list[dict]:
    """The same inputs through `measurefit`. Each time is of a new process, so it includes the imports."""
    return table_of(by_commands, share)


def python(share: float = 1.0) -> list[dict]:
    """The same inputs as data frames and a sparse matrix, through the estimators, in a process that has fitted
    before. An estimator tunes, but does not measure itself on held-out rows as a job does."""
    table_of(in_python, SMALL_SHARE)
    return table_of(in_python, share)


TABLES = [start_up, embedded, cluster, command_line, python]

if __name__ == "__main__":
    for table in TABLES:
        if table.__name__ in sys.argv or len(sys.argv) == 1:
            print(f"\n{table.__name__}\n{pd.DataFrame(table()).to_string(index=False)}", flush=True)
