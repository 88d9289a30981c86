"""Predictions a second and their p99, beside MLServer and MLflow, and while we train.

Every server is one process with a model of the adult table, and gets all of its raw columns in its own usual JSON.
wrk keeps the same number of requests in flight for each. The peers are installed under .tools/ on the first run.
"""

import json
import shutil
import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import pandas as pd

from benchmarks.service import serve, train
from benchmarks.serving_peers import PEERS, tensors
from benchmarks.tables import Table, load

SIZES, CONNECTIONS, SECONDS = (1, 1000), 4, 3
TRAINING_ROWS = 10_000
SCRIPT = """
wrk.method, wrk.headers["Content-Type"], wrk.body = "POST", "application/json", io.open("body.json"):read("*a")
function done(summary, latency)
  local errors = summary.errors
  print(string.format("[%d, %d, %d, %d]", summary.requests, summary.duration, latency:percentile(99),
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
"""


def press(url: str, body: Any, seconds: int = SECONDS) -> dict[str, float]:
    if not shutil.which("wrk"):
        raise SystemExit("This benchmark needs wrk, which Debian and Homebrew have.")
    with TemporaryDirectory() as folder, httpx.Client(trust_env=False) as client:
        for _ in range(20):
            client.post(url, json=body).raise_for_status()
        Path(folder, "body.json").write_text(json.dumps(body, separators=(",", ":")))
        Path(folder, "post.lua").write_text(SCRIPT)
        command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "-spost.lua", url]
        report = subprocess.check_output(command, cwd=folder, text=True)
    requests, microseconds, p99, errors = json.loads(report.splitlines()[-1])
    if errors:
        raise RuntimeError(report)
    return {"requests_a_second": round(requests / microseconds * 1e6, 1), "p99_ms": p99 / 1000}


def adult() -> Table:
    """With missing values as a word, since the protocol's string tensors have no null."""
    table = load("adult", TRAINING_ROWS)
    return Table(table.name, table.X.fillna("unknown"), table.y)


def as_rows(rows: pd.DataFrame) -> dict[str, Any]:
    return {"rows": rows.to_dict("records")}


def against_peers() -> list[dict[str, Any]]:
    """`times_the_faster_peer` is a ratio of requests a second."""
    table, results = adult(), []

    def measure(server: str, url: str, body: Any) -> None:
        results.extend({"server": server, "rows": size, **press(url, body(table.X[:size]))} for size in SIZES)

    for peer in PEERS:
        with peer.serving(table) as url:
            measure(f"{peer.name} {peer.version()}", url, peer.body)
    best = {size: max(row["requests_a_second"] for row in results if row["rows"] == size) for size in SIZES}
    with serve() as client:
        model = train(client, table.csv())
        measure("measurefit", str(client.base_url.join(f"/v1/models/{model}/predict")), as_rows)
        measure("measurefit /v2", str(client.base_url.join(f"/v2/models/{model}/infer")), tensors)
    return [row | {"times_the_faster_peer": round(row["requests_a_second"] / best[row["rows"]], 2)} for row in results]


@contextmanager
def training(client: httpx.Client, content: bytes, algorithm: str) -> Iterator[None]:
    """Whole jobs, upload included, one after another."""
    stop = threading.Event()

    def keep_training() -> None:
        while not stop.is_set():
            train(client, content, algorithm=algorithm, time_limit=SECONDS + 2)

    with ThreadPoolExecutor(1) as pool:
        jobs = pool.submit(keep_training)
        try:
            yield
        finally:
            stop.set()
        jobs.result()


def during_training() -> list[dict[str, Any]]:
    """Requests of one row."""
    table, large = adult(), load("adult").csv()
    with serve() as client:
        url, body = str(client.base_url.join(f"/v1/models/{train(client, table.csv())}/predict")), as_rows(table.X[:1])
        results = [{"training": "nothing", **press(url, body, SECONDS + 2)}]
        for algorithm in ("smlm", "lp_mkl"):
            with training(client, large, algorithm):
                results.append({"training": algorithm, **press(url, body, SECONDS + 2)})
    return [row | {"times_the_idle_p99": round(row["p99_ms"] / results[0]["p99_ms"], 2)} for row in results]


if __name__ == "__main__":
    for benchmark in (against_peers, during_training):
        print(pd.DataFrame(benchmark()).to_string(index=False), end="\n\n", flush=True)
