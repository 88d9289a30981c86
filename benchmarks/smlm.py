"""Tuned SMLM against L1 logistic regression and LightGBM, in quality and in time."""

import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import httpx
import pandas as pd

from benchmarks import rivals
from benchmarks.scoring import quality
from benchmarks.service import describe, predict, run_job, serve, timed, train, upload, watched_memory
from benchmarks.tables import EIGHTEEN, FOR_CHOOSING, NOISY, Table, data_folder, load, plain_tables

MEASURES = ("f1", "auroc", "prbep")
MOST_ROWS = 10_000
UNMEASURED, LINEAR = {"validation": {"method": "none"}}, {"params": {"basis": "linear"}}
TIMED = (
    *("mfeat", "sick", "abalone", "spambase", "optdigits", "satimage", "bird_strikes", "mammography"),
    *("letter", "credit_default", "kdd99_40k", "bank_marketing", "adult", "shuttle", "skin"),
)


def ours(client: httpx.Client, dataset_id: str, held: Table, measure: str, **fields: object) -> tuple[float, dict]:
    model = run_job(client, dataset_id, measure=measure, **fields)
    answers = predict(client, model, held.csv())
    return quality(measure, held.y, answers.score.to_numpy(), answers.label), describe(client, model)


def theirs(rival: rivals.Rival, held: Table, measure: str) -> float:
    scores = rival.scores(held.X)
    return quality(measure, held.y, scores, scores >= rival.threshold)


def table_quality(client: httpx.Client, name: str) -> dict:
    """Means over five folds, three times over below 2,000 rows."""
    table, trials = load(name, MOST_ROWS), []
    for fitted, held in table.splits(5, 3 if len(table.y) < 2000 and table.X.shape[1] < 1000 else 1):
        dataset_id, trees, trial = upload(client, fitted.csv()), rivals.lightgbm(fitted, "f1"), {}
        for measure, logistic in zip(MEASURES, rivals.liblinear_for_each(fitted, MEASURES), strict=True):
            trial[measure], model = ours(client, dataset_id, held, measure, **UNMEASURED)
            trial[f"{measure} linear"], _ = ours(client, dataset_id, held, measure, **UNMEASURED, **LINEAR)
            trial[f"{measure} terms"] = len(model["terms"])
            trial[f"{measure} L1"], trial[f"{measure} LightGBM"] = (theirs(r, held, measure) for r in (logistic, trees))
        trials.append(trial)
    return {"table": name, "rows": len(table.y), **pd.DataFrame(trials).mean()}


def qualities(names: Iterable[str] | None = None) -> list[dict]:
    # kdd99_40k stands for kdd99_10pct, of which it is a part.
    names = names or [name for name in plain_tables() if name != "kdd99_10pct"]
    with serve() as client:
        return [table_quality(client, name) for name in names]


def by_table(results: list[dict]) -> list[dict]:
    def cell(row: dict, measure: str) -> str:
        return " / ".join(f"{row[measure + who]:.3f}" for who in ("", " L1", " LightGBM"))

    return [
        {"table": row["table"], "rows": row["rows"], "terms (F1)": round(row["f1 terms"])}
        | {measure.upper(): cell(row, measure) for measure in MEASURES}
        for row in results
    ]


def leads(results: list[dict]) -> Iterator[dict]:
    frame = pd.DataFrame(results).set_index("table")
    groups = {
        "all": frame.index,
        "500 rows or more": frame.index[frame.rows >= 500],
        "confirming": [name for name in frame.index if name not in FOR_CHOOSING],
        "the 18": EIGHTEEN,
        "the 11 noisy": NOISY,
    }
    for group, names in groups.items():
        rows = frame[frame.index.isin(names)]
        for measure in MEASURES:
            lead = rows[measure] - rows[f"{measure} L1"]
            yield {
                "tables": f"{group} ({len(rows)})",
                "measure": measure.upper(),
                "mean lead over L1": f"{lead.mean():+.3f}",
                "median": f"{lead.median():+.3f}",
                "worst": f"{lead.min():+.3f} ({lead.idxmin()})",
                "mean lead over LightGBM": f"{(rows[measure] - rows[f'{measure} LightGBM']).mean():+.3f}",
                "median terms": round(rows[f"{measure} terms"].median()),
                "linear basis, mean lead over L1": f"{(rows[f'{measure} linear'] - rows[f'{measure} L1']).mean():+.3f}",
            }


def speed(names: Sequence[str] = TIMED) -> list[dict]:
    """Each side starts from the bytes of the CSV file. The rivals are timed for F1."""

    def rival_seconds(rival: object, content: bytes) -> float:
        def job() -> None:
            frame = pd.read_csv(io.BytesIO(content), keep_default_na=False, na_values=[""])
            rival(Table("", frame.drop(columns="label"), frame.label.to_numpy()), "f1")

        return timed(job, 3)[0]

    peers = {
        "liblinear": rivals.liblinear,
        "skglm": rivals.skglm,
        "LogisticRegressionCV": rivals.logistic_regression_cv,
    }
    rows = []
    with serve() as client, warnings.catch_warnings(action="ignore"):
        for peer in peers.values():  # compiles, and starts worker processes
            peer(load("pima"), "f1")
        for table in map(load, names):
            content = table.csv()
            own = {m.upper(): timed(partial(train, client, content, measure=m), 3)[0] for m in MEASURES}
            own["F1, tuning only"] = timed(partial(train, client, content, **UNMEASURED), 3)[0]
            own["and linear"] = timed(partial(train, client, content, **UNMEASURED, **LINEAR), 3)[0]
            other = {name: rival_seconds(peer, content) for name, peer in peers.items()}
            ratios = {
                "LogisticRegressionCV ÷ F1": other["LogisticRegressionCV"] / own["F1"],
                "fastest ÷ F1": min(other.values()) / own["F1"],
                "fastest ÷ linear": min(other.values()) / own["and linear"],
            }
            rows.append(
                {"table": table.name, "size": f"{len(table.y):,} × {table.X.shape[1]}", **own, **other, **ratios}
            )
    return rows


def large_files(names: Sequence[str] = ("adult", "kdd99_10pct")) -> list[dict]:
    """The three calls on a published file as it is, with no field but the target."""
    rows = []
    for name in names:
        with serve() as client, watched_memory() as readings:
            content = (data_folder() / f"{name}.csv.gz").read_bytes()
            uploading, dataset_id = timed(partial(upload, client, content, f"{name}.csv.gz"))
            training, model_id = timed(partial(run_job, client, dataset_id))
            model = describe(client, model_id)
        heads = list((model["per_class"] or {"": model}).values())
        rows.append(
            {"table": name, "classes": len(model["classes"]), "upload s": uploading, "job s": training}
            | {"peak MiB, all processes": max(readings) // 2**20, "terms": sum(len(head["terms"]) for head in heads)}
            | {"largest duality gap": f"{max(head['solver']['gap'] for head in heads):.0e}"}
            | {m.upper(): "{value:.3f} ({low:.3f}–{high:.3f})".format(**model["metrics"][m]) for m in MEASURES}
        )
    return rows
