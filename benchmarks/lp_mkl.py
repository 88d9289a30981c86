"""Lp-MKL against its targets.

A whole job is timed over HTTP, upload included, on four fifths of a table, and judged on the last fifth.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import httpx
import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score

from benchmarks.kernel_rivals import grid_svc, kloft_loop, nystroem_svc, one_svc, usual_gamma
from benchmarks.rivals import Rival, column_encoder
from benchmarks.scoring import quality
from benchmarks.service import describe, predict, run_job, serve, timed, train, upload, watched_memory
from benchmarks.tables import Table, load, read_frame
from measurefit import LpMKLClassifier

MIDDLE = ("mfeat", "sick", "abalone", "spambase", "optdigits", "satimage", "mammography", "letter", "shuttle")
MOST_ROWS = 12_000
"""For the grid search's sake. Four fifths of so many are just too many for our whole kernels."""
LARGE = {"adult": None, "bank_marketing": None, "credit_default": None, "shuttle": 30_000}
"""The most rows of each. LinearSVC is slow on shuttle's rare class."""
PLAIN = {"algorithm": "lp_mkl", "measure": "accuracy"}


def judged(y: np.ndarray, scores: Any, flagged: Any, prefix: str = "") -> dict:
    figures = {measure: quality(measure, y, scores, flagged) for measure in ("f1", "auroc")}
    return {prefix + name: value for name, value in (figures | {"accuracy": accuracy_score(y, flagged)}).items()}


def ours(client: httpx.Client, split: tuple[Table, Table], repeats: int = 3, **fields: Any) -> dict:
    fitted, held = split
    seconds, model = timed(partial(train, client, fitted.csv(), **{"algorithm": "lp_mkl"} | fields), repeats)
    answers = predict(client, model, held.csv())
    row = {"table": fitted.name, "rows": len(fitted.y), "path": describe(client, model)["solver"]["name"]}
    return row | {"seconds": seconds} | judged(held.y, answers.score, answers.label)


def theirs(rival: Callable[[Table], Rival], split: tuple[Table, Table]) -> dict:
    fitted, held = split
    seconds, model = timed(partial(rival, fitted))
    scores = model.scores(held.X)
    return {"rival seconds": seconds} | judged(held.y, scores, scores > model.threshold, "rival ")


def race(rival: Callable[[Table], Rival], tables: Sequence[Table], **fields: Any) -> list[dict]:
    with serve() as client:
        rows = [ours(client, split := table.splits()[0], **fields) | theirs(rival, split) for table in tables]
    return [row | {"speed-up": row["rival seconds"] / row["seconds"]} for row in rows]


def against_grid_search(names: Sequence[str] = MIDDLE) -> list[dict]:
    return race(grid_svc, [load(name, MOST_ROWS) for name in names])


def against_nystroem(names: Iterable[str] = LARGE) -> list[dict]:
    return race(nystroem_svc, [load(name, LARGE.get(name)) for name in names])


def adult_at_fixed_cost() -> list[dict]:
    return race(one_svc, [load("adult")], **PLAIN, params={"C": 1})


def letter_halves() -> list[dict]:
    """A–M against N–Z. The SVC's settings are the best that a grid search finds."""
    frame = read_frame("letter")
    table = Table("letter", frame.drop(columns="label"), (frame.label <= "M").to_numpy(int))
    return race(partial(one_svc, C=10, gamma=0.25), [table], **PLAIN)


def against_kloft_loop(names: Sequence[str] = ("sick", "spambase", "satimage")) -> list[dict]:
    """Seven Gaussians, with their build. Our time is the estimator's, so it includes three folds for a threshold."""
    rows = []
    for name in names:
        table = load(name, 3000)
        X = column_encoder().fit_transform(table.X)
        gammas = [usual_gamma(X) * 2.0**power for power in range(-3, 4)]
        for p in (1.1, 2.0):
            kernels = [{"type": "rbf", "gamma": gamma} for gamma in gammas]
            model = LpMKLClassifier(C=1, p=p, kernels=kernels, class_weight=None, scale=False)
            seconds, _ = timed(partial(model.fit, X, table.y), 3)
            rival_seconds, objective = timed(partial(kloft_loop, X, table.y, gammas, 1, p))
            rows.append(
                {"table": name, "p": p, "seconds": seconds, "rival seconds": rival_seconds}
                | {"objective": model.summary_.solver.objective, "rival objective": objective}
                | {"speed-up": rival_seconds / seconds}
            )
    return rows


def noisy_views() -> list[dict]:
    """mfeat's ten digits, with a Gaussian on each of its six views and on 18 views of noise."""
    frame = read_frame("mfeat")
    noise = np.random.default_rng(0).normal(size=(len(frame), 18 * 20)).round(3)
    names = [f"noise{view}_{column}" for view in range(18) for column in range(20)]
    X = pd.concat([frame.drop(columns="label"), pd.DataFrame(noise, columns=names)], axis=1)
    views = X.columns.groupby(X.columns.str.rsplit("_", n=1).str[0])
    kernels = [{"type": "rbf", "name": name, "columns": list(columns)} for name, columns in views.items()]
    fitted, held = Table("mfeat", X, frame.label.to_numpy(int)).splits()[0]
    rows = []
    with serve() as client:
        dataset = upload(client, fitted.csv())
        for weights, params in (("learned", {}), ("equal", {"p": 1e6})):
            seconds, model = timed(partial(run_job, client, dataset, **PLAIN, params=params | {"kernels": kernels}))
            summary = describe(client, model)
            found = pd.DataFrame(kernel for each in summary["per_class"].values() for kernel in each["kernels"])
            means = found.groupby("name").weight.mean()
            is_noise = means.index.str.startswith("noise")
            rows.append(
                {"weights": weights, "seconds": seconds, "own accuracy": summary["metrics"]["accuracy"]["value"]}
                | {"accuracy": accuracy_score(held.y, predict(client, model, held.csv()).label)}
                | {"least real θ": means[~is_noise].min(), "most noise θ": means[is_noise].max()}
            )
    return rows


def kdd99_memory() -> list[dict]:
    content = load("kdd99_10pct").csv()
    with serve() as client, watched_memory() as readings:
        seconds, model = timed(partial(train, client, content, algorithm="lp_mkl"))
        summary = describe(client, model)
    row = {"rows": summary["rows"], "path": summary["solver"]["name"], "seconds": seconds}
    return [row | {"GiB": max(readings) / 2**30, "own f1": summary["metrics"]["f1"]["value"]}]


def growth(sizes: Sequence[int] = (100_000, 300_000, 1_000_000)) -> list[dict]:
    """Twenty columns with a curved, noisy boundary, at a fixed C."""
    rows = []
    with serve() as client:
        for size in sizes:
            random = np.random.default_rng(0)
            X = random.normal(size=(20, size)).round(3)
            y = X[0] * X[1] + np.sin(2 * X[2]) + X[3] + 0.7 * random.normal(size=size) > 1
            content = pd.DataFrame(X.T).add_prefix("x").assign(label=y).to_parquet()
            seconds, model = timed(partial(train, client, content, "t.parquet", algorithm="lp_mkl", params={"C": 0.3}))
            summary = describe(client, model)
            rows.append(
                {"rows": size, "seconds": seconds, "µs a row": 1e6 * seconds / size}
                | {"landmarks": summary["params"]["landmarks"], "own auroc": summary["metrics"]["auroc"]["value"]}
                | {"converged": summary["solver"]["converged"]}
            )
    return rows
