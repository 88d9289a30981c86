"""The cluster at scale: time, memory, speed-up, the cost of a round, and a projection from them.

    python -m benchmarks.cluster [ROWS ...]

It needs Linux, two cores, redis-server, and the MEASUREFIT_TEST_CLUSTER and MEASUREFIT_TEST_DATABASE_URL of the tests.
Five million rows take about 12 GB of temporary disk.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.service import describe, run_job, upload
from measurefit.training.sharding import shards_by_size
from tests.clusters import Cluster
from tests.servers import MEASUREFIT, Server

SIZES, COLUMNS, CHUNK_ROWS = (500_000, 5_000_000), 100, 50_000
ONE, TWO = "1 one-core worker", "2 one-core workers"


def write_table(path: Path, rows: int) -> None:
    """Gaussian columns, ten of which decide a rare class, with noise."""
    random, names = np.random.default_rng(0), [*(f"x{index}" for index in range(COLUMNS)), "label"]
    with pq.ParquetWriter(path, pa.schema([(name, pa.float32()) for name in names]), use_dictionary=False) as writer:
        for start in range(0, rows, CHUNK_ROWS):
            x = random.standard_normal((COLUMNS, min(CHUNK_ROWS, rows - start)), np.float32)
            latent = np.linspace(1, 0.1, 10) @ x[:10] + random.normal(size=x.shape[1])
            writer.write_table(pa.table([*x, (latent > 3.6).astype(np.float32)], names))


def uploaded(cluster: Cluster, rows: int) -> str:
    path = cluster.folder / "table.parquet"
    write_table(path, rows)
    cluster.api.client.timeout = None
    with path.open("rb") as file:
        dataset_id = upload(cluster.api.client, iter(lambda: file.read(2**20), b""), path.name)
    path.unlink()
    return dataset_id


@contextmanager
def watched(processes: Sequence[psutil.Process], row: dict) -> Iterator[None]:
    """Note the seconds, and the most memory of its own (mapped files aside) that any one process held."""
    done, peaks = threading.Event(), [0]

    def sample() -> None:
        while not done.wait(0.05):
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    usage = process.memory_info()
                    peaks.append(usage.rss - usage.shared)

    threading.Thread(target=sample, daemon=True).start()
    start = time.perf_counter()
    try:
        yield
    finally:
        done.set()
    row |= {"seconds": time.perf_counter() - start, "peak_mib": max(peaks) / 2**20}


def add_one_core_worker(cluster: Cluster) -> None:
    core = sorted(os.sched_getaffinity(0))[len(cluster.nodes)]
    cluster.add_node(
        command=["taskset", "-c", str(core), MEASUREFIT, "worker", "--concurrency", "1"]
    ).wait_until_ready()


def cpu_meter(processes: Sequence[psutil.Process]) -> Callable[[], float]:
    def total() -> float:
        used = 0.0
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                used += sum(process.cpu_times()[:2])
        return used

    before = total()
    return lambda: total() - before


def cluster_job(cluster: Cluster, dataset_id: str, **fields: object) -> dict:
    row: dict = {}
    runner: dict = {}
    client, computing = cluster.api.client, [node.celery_process() for node in cluster.nodes]
    running = [process for node in cluster.nodes for process in node.processes() if process not in computing]
    runner_cpu, worker_cpu = cpu_meter(running), cpu_meter(computing)
    redis_cpu = cpu_meter([psutil.Process(cluster.redis.process.pid)])
    with watched([*computing, *running], row), watched(running, runner):
        model_id = run_job(client, dataset_id, **fields)
    model = describe(client, model_id)
    [event] = cluster.events("rounds ran", {"id": model["job_id"]})
    cpu = {"runner_cpu": runner_cpu(), "worker_cpu": worker_cpu(), "redis_cpu": redis_cpu()}
    return (
        row | {"f1": model["metrics"]["f1"]["value"], "rounds": event["rounds"], "runner_mib": runner["peak_mib"]} | cpu
    )


def scale(rows: int) -> list[dict]:
    """The default job (tuned, F1) on one stored table: embedded on two threads, then on one and on two workers."""
    with TemporaryDirectory() as folder, Cluster(folder) as cluster:
        results = [{"on": "upload, with writing the file"}, {"on": "embedded, 2 threads"}]
        with watched([psutil.Process(cluster.api.process.pid), *cluster.api.children()], results[0]):
            dataset_id = uploaded(cluster, rows)
        os.sync()
        with Server(folder, **cluster.settings | {"broker_url": "", "threads": 2}) as server:
            server.wait_for_spare()
            with watched(server.children(), results[1]):
                model_id = run_job(server.client, dataset_id)
            results[1]["f1"] = describe(server.client, model_id)["metrics"]["f1"]["value"]
        for name in (ONE, TWO):
            add_one_core_worker(cluster)
            results.append({"on": name} | cluster_job(cluster, dataset_id))
    return [{"rows": rows} | row for row in results]


def round_costs(shard_counts: Sequence[int] = (2, 8, 32)) -> list[dict]:
    """Milliseconds a round, of a single fit on a table so small that its rows cost next to nothing."""
    fields = {"params": {"C": 10, "basis": "linear", "solver": "fista", "tol": 0.3}, "validation": {"fraction": 0.2}}
    with TemporaryDirectory() as folder, Cluster(folder) as cluster:
        dataset_id = uploaded(cluster, 2000)
        add_one_core_worker(cluster)
        add_one_core_worker(cluster)
        jobs = [cluster_job(cluster, dataset_id, shards=shards, time_limit=4, **fields) for shards in shard_counts]
    costs = {"wall_ms": "seconds", "runner_ms": "runner_cpu", "worker_ms": "worker_cpu", "redis_ms": "redis_cpu"}
    return [
        {"shards": shards, "rounds": job["rounds"]}
        | {name: 1000 * job[of] / job["rounds"] for name, of in costs.items()}
        for shards, job in zip(shard_counts, jobs, strict=True)
    ]


def projection(results: list[dict], costs: list[dict]) -> list[dict]:
    """Not measured: straight lines through the one-worker runs and the round costs, for one-core workers.

    It keeps the count of rounds of the largest run, and takes it that shards fit in the page cache and that the
    network is free. The runner's time and the workers' are added, as a round waits for both.
    """
    runs = sorted((row for row in results if row["on"] == ONE), key=lambda row: row["rows"])
    largest, rounds = runs[-1], runs[-1]["rounds"]

    def line(rows: list[dict], x: str, y: str, at: float) -> float:
        return float(np.polyval(np.polyfit([row[x] for row in rows], [row[y] for row in rows], 1), at))

    def chords(part: str, rows: int) -> float:
        return rounds * line(costs, "shards", f"{part}_ms", shards_by_size(rows, rows * COLUMNS)) / 1000

    def on_rows(part: str, rows: int) -> float:
        return (largest[f"{part}_cpu"] - chords(part, largest["rows"])) * rows / largest["rows"]

    projected = []
    for rows in (10**8, 10**9):
        for workers in (8, 32, 256):
            seconds = {
                "workers_s": (on_rows("worker", rows) + chords("worker", rows)) / workers,
                "runner_rows_s": on_rows("runner", rows),
                "runner_chords_s": chords("runner", rows),
            }
            projected.append(
                {"rows": rows, "workers": workers, "projected_s": sum(seconds.values()), **seconds}
                | {"largest_part": max(seconds, key=seconds.__getitem__)}
                | {"runner_gib": max(line(runs, "rows", "runner_mib", rows), largest["runner_mib"]) / 1024}
            )
    return projected


def main() -> None:
    def show(title: str, rows: list[dict]) -> list[dict]:
        print(f"\n{title}\n{pd.DataFrame(rows).round(3).to_string(index=False, na_rep='')}", flush=True)
        return rows

    sizes, results = [int(rows) for rows in sys.argv[1:]] or SIZES, []
    for rows in sizes:
        results += show(f"{rows:,} rows × {COLUMNS} columns", scale(rows))
        embedded, one, two = (row["seconds"] for row in results[-3:])
        print(f"Two workers are {one / two:.2f}x as fast as one, and take {two / embedded:.2f}x the embedded time.")
    if len(sizes) > 1:
        costs = show("The cost of a round", round_costs())
        show("A projection, not a measurement", projection(results, costs))


if __name__ == "__main__":
    main()
