"""Reading speed and memory against `pandas.read_csv`, and how they grow with rows and columns.

Each reading runs once in a fresh process, on a generated file in the page cache. It is timed after its imports and
after reading a tiny table, as the service does when it starts.
Ours types the columns, profiles them and writes Parquet; pandas only reads. The upload is the same work through
a fresh server, with the client on the same machine.
The server's peak is of the API's process and its reader's together.
"""

import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from measurefit.limits import Limits
from measurefit.tables.dataset.ingest import ingest
from measurefit.tables.schema import ReadOptions, SourceFile

SHAPES = [(950_000, 20), (9_500_000, 20), (200, 1_000), (200, 10_000), (200, 100_000)]
"""Rows and columns. The second is a file of 1 GB."""


def write_table(path: Path, rows: int, columns: int) -> None:
    """Of each five columns, two hold decimals, one decimals with missing values, one integers and one words."""
    rng = np.random.default_rng(0)
    words = pa.array(["basic", "plus", "premium", "family", "trial", "student"])
    kinds: list[Callable[[int], Any]] = [
        lambda n: pa.array(rng.normal(size=n).round(3)),
        lambda n: pa.array(rng.lognormal(3, 1, n).round(2)),
        lambda n: pa.array(rng.random(n).round(2), mask=rng.random(n) < 0.05),
        lambda n: pa.array(rng.integers(0, 1000, n)),
        lambda n: words.take(rng.integers(0, len(words), n)),
    ]
    with path.open("wb") as file:
        file.write((",".join(f"c{position}" for position in range(columns)) + "\n").encode())
        for start in range(0, rows, 250_000):
            run = min(250_000, rows - start)
            table = pa.table({str(position): kinds[position % 5](run) for position in range(columns)})
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False, quoting_style="none"))


def _peak_mib(process: int | str = "self") -> float:
    """From Linux's own count, because `ru_maxrss` starts at the parent's size."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) / 1024


def _ours(path: Path) -> int:
    return ingest([SourceFile(path, path.name)], ReadOptions(), Limits(), path.with_suffix(".parquet")).rows


def _pandas(path: Path) -> int:
    import pandas as pd

    return len(pd.read_csv(path))


def _timed(read: Callable[[Path], int], path: Path) -> tuple[float, float, int]:
    write_table(tiny := path.with_name("tiny.csv"), 10, 5)
    read(tiny)
    start = time.perf_counter()
    rows = read(path)
    return time.perf_counter() - start, _peak_mib(), rows


def _uploaded(path: Path) -> tuple[float, float]:
    from benchmarks.service import upload
    from tests.servers import Server

    with Server(path.parent) as server, path.open("rb") as file:
        server.wait_for_spare()
        processes = [server.process, *server.children("request_child")]
        with ThreadPoolExecutor(1) as pool:
            start, peaks = time.perf_counter(), {}
            sent = pool.submit(upload, server.client, iter(lambda: file.read(2**20), b""))
            # A reader that is left holding much memory ends with its upload, so it is measured as it goes.
            while not wait([sent], 0.05).done or not peaks:
                with suppress(OSError, IndexError):
                    peaks |= {each.pid: _peak_mib(each.pid) for each in processes}
            sent.result()
            return time.perf_counter() - start, sum(peaks.values())


def _in_fresh_process(read: Callable[[Path], int], path: Path) -> tuple[float, float, int]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_timed, read, path).result()


def measure(rows: int, columns: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        write_table(path, rows, columns)
        seconds, peak, rows_read = _in_fresh_process(_ours, path)
        path.with_suffix(".parquet").unlink()
        pandas_seconds, pandas_peak, pandas_rows = _in_fresh_process(_pandas, path)
        upload_seconds, server_peak = _uploaded(path)
        if not rows == rows_read == pandas_rows:
            raise RuntimeError(f"Wrote {rows} rows, and read {rows_read} here and {pandas_rows} with pandas.")
        return {
            "rows": rows,
            "columns": columns,
            "megabytes": round(path.stat().st_size / 1e6),
            "seconds": round(seconds, 2),
            "upload_seconds": round(upload_seconds, 2),
            "pandas_seconds": round(pandas_seconds, 2),
            "speed_ratio": round(pandas_seconds / upload_seconds, 2),
            "peak_mib": round(peak),
            "server_peak_mib": round(server_peak),
            "pandas_peak_mib": round(pandas_peak),
        }


def run() -> list[dict[str, Any]]:
    return [measure(rows, columns) for rows, columns in SHAPES]


if __name__ == "__main__":
    for row in run():
        print(row)
