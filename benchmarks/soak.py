"""Many clients for a long time. It fails on an unexpected status, on anything lost or left behind, and on growth.

`python -m benchmarks.soak embedded|cluster [MINUTES]` runs one setup, and prints its tables.
"""

import json
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import psutil
import psycopg

from benchmarks.soak_clients import Client, expect
from measurefit.limits import MIB
from tests.clusters import Cluster
from tests.servers import Server, eventually

SETUPS, CLIENTS, MINUTES, PERIODS, READINGS = ("embedded", "cluster"), 32, 15, 5, 150
MOST_GROWTH = 0.1
"""Of the second period's median, by the last period's. The first period is spent filling pools and caches."""
SLACK = {"open_files": 10, "database_connections": 4, "redis_connections": 4, "redis_mib": 1, "files_mib": 0.25}
"""What a small figure may move by, beside that."""
MOST_KIB_A_JOB = 8
"""A job's record is kept for ever, so the database alone grows."""


@dataclass
class Setup:
    folder: Path
    api: Server
    cluster: Cluster | None = None

    def files(self) -> list[Path]:
        """Of storage and scratch, without the locks of scratch folders."""
        found = (path for kind in ("storage", "scratch") for path in self.folder.glob(f"**/{kind}/**/*"))
        return [path for path in found if path.is_file() and path.suffix != ".lock"]

    def reading(self) -> dict[str, float]:
        api = psutil.Process(self.api.process.pid)
        nodes = [each for node in self.cluster.nodes for each in node.processes()] if self.cluster else []
        processes = [api, *api.children(), *nodes]
        memory = [(usage := each.memory_info()).rss - usage.shared for each in processes]
        reading = {"api_mib": memory[0] / MIB, "all_mib": sum(memory) / MIB}
        reading["open_files"] = sum(each.num_fds() for each in processes)
        reading["files_mib"] = sum(path.stat().st_size for path in self.files()) / MIB
        if self.cluster is None:
            reading["database_connections"] = sum(file.path.endswith(".db-wal") for file in api.open_files())
            return reading | {"database_mib": (self.api.data_dir / "measurefit.db").stat().st_size / MIB}
        query = "SELECT count(*) - 1, pg_database_size(current_database()) FROM pg_stat_activity "
        with psycopg.connect(self.cluster.settings["database_url"]) as database:
            [(connections, size)] = database.execute(query + "WHERE datname = current_database()")
        redis = self.cluster.redis.client.info()
        reading |= {"database_connections": connections, "database_mib": size / MIB}
        return reading | {"redis_connections": redis["connected_clients"], "redis_mib": redis["used_memory"] / MIB}

    def listed(self, kind: str) -> Iterator[dict]:
        token = ""
        while token is not None:
            page = self.api.client.get(f"/v1/{kind}", params={"page_size": 1000, "page_token": token}).json()
            yield from page["items"]
            token = page["next_page_token"]

    def errors(self) -> list[str]:
        lines = (line for log in self.folder.glob("*.log") for line in log.read_text().splitlines())
        return [line for line in lines if not line.startswith("{") or json.loads(line)["level"] == "error"]


@contextmanager
def started(name: str) -> Iterator[Setup]:
    with TemporaryDirectory() as folder:
        if name == "embedded":
            with Server(folder) as server:
                yield Setup(Path(folder), server)
        else:
            with Cluster(folder, threads=1) as cluster:
                yield Setup(Path(folder), cluster.api, cluster.with_nodes(2))


def press(setup: Setup, clients: list[Client], minutes: float) -> pd.DataFrame:
    """The median readings of each period."""
    stop, readings, start = threading.Event(), [], time.monotonic()
    with ThreadPoolExecutor(len(clients)) as pool:
        runs = [pool.submit(client.run, stop) for client in clients]
        try:
            while not stop.wait(60 * minutes / READINGS) and (done := (time.monotonic() - start) / 60 / minutes) < 1:
                # A process or a file may go while it is being read.
                with suppress(psutil.NoSuchProcess, FileNotFoundError):
                    readings.append({"to_minute": (int(done * PERIODS) + 1) * minutes / PERIODS, **setup.reading()})
        finally:
            stop.set()
    for run in runs:
        run.result()
    return pd.DataFrame(readings).groupby("to_minute").median()


def audit(setup: Setup, clients: list[Client]) -> None:
    for kind in ("datasets", "models"):
        known = sorted(each for client in clients for each in getattr(client, kind))
        expect(sorted(item["id"] for item in setup.listed(kind)) == known, f"The {kind} are not those that were made.")
    jobs = {job: status for client in clients for job, status in client.jobs.items()}
    expect({job["id"]: job["status"] for job in setup.listed("jobs")} == jobs, "The jobs are not as they ended.")
    for client in clients:
        client.delete_everything()
    eventually(lambda: not setup.files() and not (setup.cluster and setup.cluster.leftovers()))
    expect(not (errors := setup.errors()), f"The logs hold errors: {errors[:3]}")


def check_flat(periods: pd.DataFrame, jobs: int) -> None:
    second, last = periods.iloc[1], periods.iloc[-1]
    slack = SLACK | {"database_mib": jobs * (PERIODS - 2) / PERIODS * MOST_KIB_A_JOB / 1024}
    grown = [name for name in periods if last[name] > second[name] * (1 + MOST_GROWTH) + slack.get(name, 0)]
    expect(not grown, f"These have grown: {', '.join(grown)}.\n{periods.to_string()}")


def soak(name: str, minutes: float = MINUTES) -> tuple[dict, list[dict]]:
    """What was done, and the readings."""
    with started(name) as setup:
        clients = [Client(setup.api.url, number) for number in range(CLIENTS)]
        periods = press(setup, clients, minutes)
        counts = sum((client.counts for client in clients), Counter())
        audit(setup, clients)
    check_flat(periods, counts["jobs"])
    kinds = ("calls", "uploads", "jobs", "cancels", "second_tries", "deletions", "predictions")
    readings = [
        {"on": name} | {key: value if key.endswith("_mib") else round(value) for key, value in row.items()}
        for row in periods.reset_index().to_dict("records")
    ]
    return {"on": name} | {kind: counts[kind] for kind in kinds}, readings


def tables() -> dict[str, list[dict]]:
    with ThreadPoolExecutor() as pool:
        work, readings = zip(*pool.map(soak, SETUPS), strict=True)
    return {"soak-work": list(work), "soak": [row for rows in readings for row in rows]}


if __name__ == "__main__":
    work, readings = soak(sys.argv[1], *map(float, sys.argv[2:]))
    print(work, pd.DataFrame(readings).to_string(index=False), sep="\n")
