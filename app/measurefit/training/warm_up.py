"""Warm-up: small trainings that import the solvers and load or compile their loops, so that no job waits for that."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from measurefit.learn.executor import Monitor
from measurefit.limits import Limits
from measurefit.model.file import write_model
from measurefit.tables.dataset.ingest import ingest
from measurefit.tables.dataset.stored import StoredTable
from measurefit.tables.schema import ReadOptions, SourceFile
from measurefit.training.problem import Tables
from measurefit.training.request import TrainingRequest

REQUESTS: list[dict[str, Any]] = [
    {"measure": "f1"},
    {"params": {"C": 1e4, "ridge": 1000, "tol": 0.5}},
    {"measure": "auroc", "params": {"C": 1, "tol": 0.5}},
    {"measure": "f1", "params": {"C": 1, "smoothing": 0, "tol": 0.9}, "validation": {"method": "none"}},
    {"algorithm": "lp_mkl", "params": {"C": 1}},
    {"algorithm": "lp_mkl", "params": {"C": 1, "landmarks": 8}},
]
"""Between them they run every compiled loop. Every start pays for them, so they stop early."""


def warm_up() -> None:
    # A process that only reads tables uses this module too, and should not import the solvers.
    from measurefit.training.pipeline import train
    from measurefit.training.sharding import local_executor

    with temporary_tables(_random_csv()) as (tables, folder):
        for fields in REQUESTS:
            request = TrainingRequest.model_validate({"target": "label", "validation": {"folds": 3}} | fields)
            write_model(train(request, tables, Limits(), Monitor(), local_executor(tables, folder, 1)))


@contextmanager
def temporary_tables(csv: str) -> Iterator[tuple[Tables, Path]]:
    """Ingest the text as a training table. Yields it, and the temporary folder that holds it."""
    with TemporaryDirectory(prefix="measurefit-") as folder:
        raw, parquet = Path(folder, "rows.csv"), Path(folder, "rows.parquet")
        raw.write_text(csv)
        info = ingest([SourceFile(raw, raw.name)], ReadOptions(), Limits(), parquet)
        yield Tables(StoredTable("rows", info, lambda: parquet)), Path(folder)


def _random_csv() -> str:
    random = np.random.default_rng(0)
    numbers, kinds = random.normal(size=(90, 6)).round(3), random.integers(0, 20, 90)
    labels = numbers[:, 0] * (1 + numbers[:, 1]) + kinds % 2 > 1
    rows = ([*row, f"k{kind}", label] for row, kind, label in zip(numbers, kinds, labels, strict=True))
    return "\n".join(["a,b,c,d,e,f,kind,label", *(",".join(map(str, row)) for row in rows)])
