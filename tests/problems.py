"""Small learning problems and jobs for tests."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from measurefit.arrays import SparseRows
from measurefit.learn.executor import Monitor
from measurefit.learn.shards import Features, Shard
from measurefit.learn.threads import ThreadExecutor
from measurefit.limits import Limits
from measurefit.tables.dataset.ingest import ingest
from measurefit.tables.dataset.stored import StoredTable
from measurefit.tables.schema import ReadOptions, SourceFile
from measurefit.training.pipeline import train
from measurefit.training.problem import Tables
from measurefit.training.request import TrainingRequest
from measurefit.training.sharding import local_executor


def noisy_problem(rows, dense, sparse=0, seed=0, share=0.3):
    """A matrix that float32 holds exactly, whose last `sparse` columns are mostly zero, and 0/1 labels."""
    random = np.random.default_rng(seed)
    X = np.hstack([random.normal(size=(rows, dense)), random.random((rows, sparse)) < 0.2]).astype(np.float32)
    signal = X @ random.normal(size=X.shape[1]) + random.normal(size=rows)
    return X.astype(float), (signal > np.quantile(signal, 1 - share)).astype(np.int16)


def features_of(X, sparse=0):
    dense = X.shape[1] - sparse
    block = csr_array(X[:, dense:].astype(np.float32))
    rows = SparseRows(block.indptr.astype(np.int64), block.indices.astype(np.int32), block.data, sparse)
    return Features(np.ascontiguousarray(X[:, :dense].T, np.float32), rows)


def executor_of(X, y, sparse=0, shards=1):
    pieces = np.array_split(np.arange(len(y)), shards)
    return ThreadExecutor(
        [Shard(features_of(X[r], sparse), y[r], np.zeros(len(r), np.int8), int(r[0])) for r in pieces]
    )


def churn(rows=600, seed=0):
    """A table with a bend, a category, gaps and a useless column."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "tenure": random.integers(1, 72, rows).astype(float),
            "charge": random.normal(70, 25, rows).round(2),
            "plan": random.choice(["basic", "plus", "max"], rows),
            "noise": random.normal(size=rows).round(3),
        }
    )
    logit = -2.5 + 0.2 * np.maximum(20 - frame.tenure, 0) + 0.04 * (frame.charge - 70) + 1.5 * (frame.plan == "basic")
    frame["churned"] = np.where(random.random(rows) < 1 / (1 + np.exp(-logit)), "yes", "no")
    frame.loc[random.random(rows) < 0.05, "charge"] = np.nan
    return frame


class Workshop:
    """Uploads tables and trains on them, as the service does."""

    def __init__(self, folder):
        self.folder, self.count = folder, 0

    def table(self, content, suffix="csv"):
        self.count += 1
        raw, typed = self.folder / f"{self.count}.{suffix}", self.folder / f"{self.count}.typed"
        if isinstance(content, pd.DataFrame):
            content.to_csv(raw, index=False)
        elif isinstance(content, str):
            raw.write_text(content)
        else:
            raw = content
        return StoredTable(raw.name, ingest([SourceFile(raw, raw.name)], ReadOptions(), Limits(), typed), lambda: typed)

    def train(self, content, target="churned", *, suffix="csv", monitor=None, threads=1, held=(), **fields):
        tables = Tables(self.table(content, suffix), *(None if each is None else self.table(each) for each in held))
        request = TrainingRequest.model_validate({"target": target} | fields)
        executor = local_executor(tables, self.folder / f"shards{self.count}", threads)
        return train(request, tables, Limits(), monitor or Monitor(), executor)


def codes(model):
    return {notice.code for notice in model.summary.warnings}


def logins(as_of, rows=800, seed=0):
    """Customers who churn when their last login is long before `as_of`."""
    random = np.random.default_rng(seed)
    days = random.integers(0, 120, rows)
    churned = np.where(days + random.normal(0, 20, rows) > 80, "yes", "no")
    dates = (pd.Timestamp(as_of) - pd.to_timedelta(days, "D")).strftime("%Y-%m-%d")
    return pd.DataFrame({"last_login": dates, "spend": random.gamma(3, 20, rows).round(2), "churned": churned})
