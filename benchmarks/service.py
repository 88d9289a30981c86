"""A real server, and the three calls."""

import io
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import pandas as pd
import psutil

from tests.servers import Server


@contextmanager
def serve(*, settled: bool = True, **settings: Any) -> Iterator[httpx.Client]:
    """A client of a fresh embedded service that is ready for jobs. One that is `settled` has its spare process too."""
    with TemporaryDirectory() as folder, Server(folder, **settings) as server:
        server.client.timeout = None
        if settled:
            server.wait_for_spare()
        yield server.client


def upload(client: httpx.Client, content: Any, filename: str = "table.csv") -> str:
    return client.post("/v1/datasets", params={"filename": filename}, content=content).raise_for_status().json()["id"]


def run_job(client: httpx.Client, dataset_id: str, **fields: Any) -> str:
    """The id of the model."""
    request, wait = {"dataset_id": dataset_id, "target": "label", **fields}, {"Prefer": "wait=60"}
    job = client.post("/v1/jobs", json=request, headers=wait).raise_for_status().json()
    while job["status"] in ("queued", "running"):
        job = client.get(f"/v1/jobs/{job['id']}", headers=wait).raise_for_status().json()
    if job["status"] != "succeeded":
        raise RuntimeError(job["error"])
    return job["model_id"]


def train(client: httpx.Client, content: Any, filename: str = "table.csv", **fields: Any) -> str:
    """The whole job, upload included."""
    return run_job(client, upload(client, content, filename), **fields)


def describe(client: httpx.Client, model_id: str) -> dict:
    return client.get(f"/v1/models/{model_id}").raise_for_status().json()


def predict(client: httpx.Client, model_id: str, content: bytes) -> pd.DataFrame:
    path, headers = f"/v1/models/{model_id}/predict", {"Accept": "text/csv"}
    answer = client.post(path, files={"file": ("rows.csv", content)}, headers=headers).raise_for_status()
    return pd.read_csv(io.BytesIO(answer.content))


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The median seconds, and the last result. Work that takes over two seconds is not repeated."""
    seconds = []
    while len(seconds) < repeats and sum(seconds) < 2:
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return sorted(seconds)[len(seconds) // 2], result


@contextmanager
def watched_memory() -> Iterator[list[int]]:
    """Readings of the resident memory of this process's children, added up."""
    readings, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.1):
            children = (child.as_dict(["memory_info"])["memory_info"] for child in psutil.Process().children(True))
            readings.append(sum(memory.rss for memory in children if memory))

    (thread := threading.Thread(target=watch)).start()
    try:
        yield readings
    finally:
        done.set()
        thread.join()
