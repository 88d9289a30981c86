"""The better of our two algorithms, by their own validation, against a tuned LightGBM."""

from collections.abc import Iterable

import httpx
import pandas as pd

from benchmarks.rivals import lightgbm
from benchmarks.service import serve, upload
from benchmarks.smlm import MOST_ROWS, ours, theirs
from benchmarks.tables import EIGHTEEN, FOR_CHOOSING, Table, load

MEASURE = "auroc"


def trial(client: httpx.Client, fitted: Table, held: Table) -> dict:
    dataset_id = upload(client, fitted.csv())
    smlm, lp_mkl = (ours(client, dataset_id, held, MEASURE, algorithm=name) for name in ("smlm", "lp_mkl"))
    picked, _ = max(smlm, lp_mkl, key=lambda result: result[1]["metrics"][MEASURE]["value"])
    trees = theirs(lightgbm(fitted, MEASURE, tune=True), held, MEASURE)
    return {"SMLM": smlm[0], "Lp-MKL": lp_mkl[0], "picked": picked, "tuned LightGBM": trees, "lead": picked - trees}


def better_of_both(names: Iterable[str] = EIGHTEEN) -> list[dict]:
    """Each table's mean over three folds, then the means over tables."""
    with serve() as client:
        means = {
            name: pd.DataFrame(trial(client, *split) for split in load(name, MOST_ROWS).splits(3)).mean()
            for name in names
        }
    tables = pd.DataFrame(means).T
    means["mean"] = tables.mean()
    means["mean, confirming"] = tables.loc[[name for name in tables.index if name not in FOR_CHOOSING]].mean()
    return [{"table": name, **row} for name, row in means.items()]
