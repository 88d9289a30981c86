"""Paying for imports and compilation before the first job does."""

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
from measurefit.training.pipeline import train
from measurefit.training.problem import Tables
from measurefit.training.request import TrainingRequest
from measurefit.training.sharding import local_executor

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
    random = np.random.default_rng(0)
    numbers, kinds = random.normal(size=(90, 6)).round(3), random.integers(0, 20, 90)
    labels = numbers[:, 0] * (1 + numbers[:, 1]) + kinds % 2 > 1
    lines = (
        ",".join(map(str, [*row, f"k{kind}", label])) for row, kind, label in zip(numbers, kinds, labels, strict=True)
    )
    with TemporaryDirectory(prefix="measurefit-") as scratch:
        raw, typed = Path(scratch, "rows.csv"), Path(scratch, "rows.parquet")
        raw.write_text("\n".join(["a,b,c,d,e,f,kind,label", *lines]))
        tables = Tables(
            StoredTable("rows", ingest([SourceFile(raw, raw.name)], ReadOptions(), Limits(), typed), lambda: typed)
        )
        for fields in REQUESTS:
            request = TrainingRequest.model_validate({"target": "label", "validation": {"folds": 3}} | fields)
            write_model(train(request, tables, Limits(), Monitor(), local_executor(tables, Path(scratch), 1)))
