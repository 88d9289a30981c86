"""The SMLM paper's three protocols on public stand-ins, and the three models that go through them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

import httpx
import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file
from sklearn.model_selection import StratifiedKFold

from benchmarks.rivals import column_encoder
from benchmarks.scoring import best_f1, quality, tuning_quality
from benchmarks.service import describe, predict, run_job, upload
from benchmarks.svm_perf import Encoded, l2_path
from benchmarks.tables import data_folder, load, manifest, read_frame

MEASURES = ("f1", "auroc", "prbep")
OURS = {"exact SMLM": {"smoothing": 0, "basis": "linear"}, "default SMLM": {}}
RIVAL = "L2 SVM"
RIDGES = 10.0 ** np.arange(1, -4, -0.5)
FOLDS, INNER_FOLDS, IMAGE_ROWS = 10, 5, {"optdigits": 3000, "letter": 4000, "mfeat": 1000}


@dataclass
class Split:
    """Rows to train and to test on. Without validation rows, the choices are made on folds of the training rows."""

    name: str
    X: pd.DataFrame
    labels: np.ndarray
    positives: list[str]
    train: np.ndarray
    test: np.ndarray
    validation: np.ndarray | None = None
    uploads: dict[str, str] = field(default_factory=dict)

    def csv(self, rows: np.ndarray) -> bytes:
        return self.X.iloc[rows].copy().assign(label=self.labels[rows]).to_csv(index=False).encode()


def folds_of(labels: np.ndarray, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    return list(StratifiedKFold(count, shuffle=True, random_state=0).split(labels, labels))


def landing_splits() -> Iterator[Split]:
    """A quarter of the 160 rows are positive: at the tables' own rates most folds would have none."""
    birds = load("bird_strikes")
    words, signs = load_svmlight_file(data_folder() / manifest()["asrs_tmc2007"]["file"])
    reports = pd.DataFrame(words.astype(np.int8).toarray()).add_prefix("word")
    for name, X, y in (("bird_strikes", birds.X, birds.y == 1), ("asrs_tmc2007", reports, signs > 0)):
        if "Flight Date" in X:  # the rival reads no dates, so everyone gets the year and the month
            dates = pd.to_datetime(X["Flight Date"]).dt
            X = X.drop(columns="Flight Date").assign(year=dates.year, month=dates.month)
        draw = np.random.default_rng(0).permutation
        rows = draw(np.concatenate([draw(np.flatnonzero(y))[:40], draw(np.flatnonzero(~y))[:120]]))
        labels = np.where(y[rows], "event", "other")
        yield from (Split(name, X.iloc[rows], labels, ["event"], *fold) for fold in folds_of(labels, FOLDS))


def intrusion_splits() -> Iterator[Split]:
    frame = read_frame("kdd99_40k").drop_duplicates()
    labels = frame.pop("label").to_numpy(str)
    folds, classes = folds_of(labels, FOLDS), np.unique(labels).tolist()
    for (others, test), (_, validation) in zip(folds, folds[1:] + folds[:1], strict=True):
        yield Split("kdd99_40k", frame, labels, classes, np.setdiff1d(others, validation), test, validation)


def image_splits() -> Iterator[Split]:
    for name, size in IMAGE_ROWS.items():
        frame = read_frame(name).sample(size, random_state=0)
        labels = ("class " + frame.pop("label")).to_numpy(str)
        first, second, validation, test = (held for _, held in folds_of(labels, 4))
        yield Split(name, frame, labels, np.unique(labels).tolist(), np.union1d(first, second), test, validation)


def ours(client: httpx.Client, split: Split, positive: str, measure: str, params: dict) -> dict:
    for role in {"train", "validation"} - split.uploads.keys():
        if (rows := getattr(split, role)) is not None:
            split.uploads[role] = upload(client, split.csv(rows))
    held = split.uploads.get("validation")
    validation = {"validation_dataset_id": held} if held else {"method": "none"}
    fields = {"positive_label": positive, "measure": measure, "params": params, "validation": validation}
    model = run_job(client, split.uploads["train"], **fields)
    answers, y = predict(client, model, split.csv(split.test)), split.labels[split.test] == positive
    value = quality(measure, y, answers.score.to_numpy(), (answers.label == positive).to_numpy())
    return {"value": value, "terms": len(describe(client, model)["terms"])}


def l2_svm(X: np.ndarray, split: Split, positive: str, measure: str) -> dict:
    """C and the threshold are the best on the pooled held-out scores, as for the other rivals."""
    y = (split.labels == positive).astype(int)

    def path(train: np.ndarray, ridges: np.ndarray) -> np.ndarray:
        return np.array(list(l2_path(Encoded.of(X[train], y[train]), measure, ridges)))

    def scores(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return weights[..., :-1] @ X[rows].T + weights[..., -1:]

    tunings = [(split.train, split.validation)]
    if split.validation is None:
        tunings = [(split.train[train], split.train[held]) for train, held in folds_of(y[split.train], INNER_FOLDS)]
    paths, labels = [path(train, RIDGES) for train, _ in tunings], y[np.concatenate([held for _, held in tunings])]
    pooled = np.hstack([scores(weights, held) for weights, (_, held) in zip(paths, tunings, strict=True)])
    best = int(np.argmax([tuning_quality(measure, labels, each) for each in pooled]))
    weights = (path(split.train, RIDGES[: best + 1]) if split.validation is None else paths[0])[best]
    tested = scores(weights, split.test)
    value = quality(measure, y[split.test], tested, tested > best_f1(labels, pooled[best])[1])
    return {"value": value, "terms": int(np.count_nonzero(weights[:-1]))}


def trial(client: httpx.Client, split: Split, positive: str) -> list[dict]:
    """One class against the rest: each model, trained for each measure and tested on it."""
    X = column_encoder().fit(split.X.iloc[split.train]).transform(split.X)
    return [
        {"table": split.name, "class": positive, "measure": measure, "model": model}
        | (
            ours(client, split, positive, measure, OURS[model])
            if model in OURS
            else l2_svm(X, split, positive, measure)
        )
        for measure, model in product(MEASURES, [*OURS, RIVAL])
    ]
