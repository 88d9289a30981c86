"""Synthetic inputs of different shapes, each as a file, as a matrix and as JSON."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import dump_svmlight_file


@dataclass(frozen=True)
class Input:
    name: str
    X: Any
    """A data frame, or a sparse matrix."""
    latent: np.ndarray

    @property
    def filename(self) -> str:
        return "table.svm" if sparse.issparse(self.X) else "table.csv"

    def labels(self, classes: int = 2) -> np.ndarray:
        """Of two classes, one has a fifth of the rows. More are equal."""
        shares = [0.8] if classes == 2 else np.arange(1, classes) / classes
        return np.digitize(self.latent, np.quantile(self.latent, shares))

    def content(self, classes: int = 2) -> bytes:
        if not sparse.issparse(self.X):
            return self.X.assign(label=self.labels(classes)).to_csv(index=False).encode()
        dump_svmlight_file(self.X, self.labels(classes), file := io.BytesIO(), zero_based=False)
        return file.getvalue()

    def first_row(self) -> dict:
        if sparse.issparse(self.X):
            return {"features": {str(index + 1): 1 for index in self.X[:1].indices}}
        return self.X.head(1).to_dict("records")[0]


def numbers(name: str, rows: int, columns: int) -> Input:
    """Gaussian columns, five of which decide the class, with a bend and noise."""
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns)).round(3)
    latent = X[:, :4] @ [1, 0.8, 0.6, 0.4] + np.abs(X[:, 4]) + 0.7 * random.normal(size=rows)
    return Input(name, pd.DataFrame(X).add_prefix("x"), latent)


def words(name: str, rows: int, vocabulary: int, *, as_text: bool) -> Input:
    """Thirty words a row, with Zipf's frequencies. The hundred commonest decide the class."""
    random, chances = np.random.default_rng(0), 1 / np.arange(5, vocabulary + 5)
    drawn = random.choice(vocabulary, (rows, 30), p=chances / chances.sum()).astype(np.int32)
    X = sparse.csr_matrix((np.ones(drawn.size), (np.arange(rows).repeat(30), drawn.ravel()))).sign()
    latent = X[:, :100] @ random.normal(size=100) + random.normal(size=rows)
    if as_text:
        X = pd.DataFrame({"note": [" ".join(f"word{word}" for word in row) for row in drawn]})
    return Input(name, X, latent)


def inputs(share: float = 1.0) -> list[Input]:
    return [
        numbers("small", max(int(1000 * share), 100), 10),
        numbers("large", int(50_000 * share), 20),
        numbers("wide", 200, int(1000 * share)),
        words("sparse", int(3000 * share), 10_000, as_text=False),
        words("text", int(2000 * share), 5000, as_text=True),
    ]
