"""The public tables, and the splits that we and every rival share."""

import json
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import RepeatedStratifiedKFold

NOISY = [
    *("german_credit", "pima", "titanic", "wpbc", "abalone", "yeast", "oil_spill"),
    *("credit_default", "bank_marketing", "adult", "bird_strikes"),
]
EIGHTEEN = [*NOISY, "liver", "ionosphere", "sonar", "sick", "mammography", "spambase", "satimage"]
WITH_TEXT = ["sms_spam", "reuters"]
FOR_CHOOSING = {
    *("abalone", "asrs_tmc2007", "bird_strikes", "credit_default", "ionosphere", "kdd99_40k", "leukemia"),
    *("mammography", "oil_spill", "pima", "satimage", "sick", "sms_spam", "spambase", "wpbc"),
}
"""Defaults are chosen on these tables, and confirmed on all others."""


def data_folder() -> Path:
    if "MEASUREFIT_BENCH_DATA" not in os.environ:
        raise SystemExit("Set MEASUREFIT_BENCH_DATA to the folder of public tables (docs/benchmarks.md describes it).")
    return Path(os.environ["MEASUREFIT_BENCH_DATA"])


@cache
def manifest() -> dict[str, dict]:
    return {entry["name"]: entry for entry in json.loads((data_folder() / "manifest.json").read_text())}


def plain_tables() -> list[str]:
    """The CSV tables that have no free text."""
    return [name for name, entry in manifest().items() if name not in WITH_TEXT and ".csv" in entry["file"]]


@dataclass(frozen=True)
class Table:
    name: str
    X: pd.DataFrame
    y: np.ndarray
    """1 for the positive class."""

    def take(self, rows: np.ndarray) -> "Table":
        return Table(self.name, self.X.iloc[rows].reset_index(drop=True), self.y[rows])

    def csv(self) -> bytes:
        return self.X.copy().assign(label=self.y).to_csv(index=False).encode()

    def splits(self, folds: int = 5, repeats: int = 1) -> list[tuple["Table", "Table"]]:
        splitter = RepeatedStratifiedKFold(n_splits=folds, n_repeats=repeats, random_state=0)
        return [(self.take(train), self.take(test)) for train, test in splitter.split(self.y, self.y)]


def read_frame(name: str) -> pd.DataFrame:
    """Only an empty cell is missing, and the label stays text."""
    entry = manifest()[name]
    frame = pd.read_csv(data_folder() / entry["file"], keep_default_na=False, na_values=[""], dtype={"label": str})
    return frame.drop(columns=entry["ignore"])


def load(name: str, most_rows: int | None = None) -> Table:
    """Shuffled, since several tables are sorted by class or date."""
    frame = read_frame(name)
    y = (frame.pop("label") == manifest()[name]["positive"]).to_numpy().astype(int)
    return Table(name, frame, y).take(np.random.default_rng(0).permutation(len(y))[:most_rows])
