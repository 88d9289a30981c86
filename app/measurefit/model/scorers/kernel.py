"""A trained Lp-MKL model over encoded features. The model file stores these fields: see docs/lp-mkl.md."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from measurefit.arrays import Floats, Integers, SparseRows
from measurefit.learn.mkl.formulas import FORMULAS, HUGE, MIN_EXPONENT
from measurefit.learn.shards import Features

CHUNK_ENTRIES = 2**17


@dataclass(frozen=True)
class Slopes:
    """Σ weight·x[feature]: all linear kernels."""

    features: Integers
    """Sorted."""
    weights: Floats

    def __post_init__(self) -> None:
        require(is_sorted(self.features) and are_numbers(self.weights, self.features.shape), "slopes")

    def scores(self, features: Features) -> Floats:
        first, block = len(features.dense), features.sparse
        numbers = np.searchsorted(self.features, first)
        scores: Floats = self.weights[:numbers] @ features.dense[self.features[:numbers]].clip(-HUGE, HUGE)
        if numbers < len(self.features):
            places, found = find(block.indices + first, self.features)
            products = self.weights[places] * block.values[found].clip(-HUGE, HUGE)
            scores += np.bincount(block.row_numbers()[found], products, len(block))
        return scores


@dataclass(frozen=True)
class Bumps:
    """Σ weight·exp(−gamma·(x[feature] − knot)²): all additive kernels."""

    features: Integers
    knots: Floats
    gammas: Floats
    weights: Floats

    def __post_init__(self) -> None:
        aligned = all(are_numbers(array, self.features.shape) for array in (self.knots, self.gammas, self.weights))
        require(are_indices(self.features) and aligned and bool((self.gammas >= 0).all()), "bumps")

    @cached_property
    def _distinct(self) -> tuple[Integers, Integers]:
        return np.unique(self.features, return_inverse=True)

    def scores(self, features: Features) -> Floats:
        distinct, places = self._distinct
        values = read_dense(features, distinct).take(places, axis=1)
        values -= self.knots
        values *= values
        scores: Floats = decayed(values, self.gammas, values) @ self.weights
        return scores


@dataclass(frozen=True)
class Curve:
    """Σ weight·k(x, row), where k is one of `FORMULAS`."""

    kind: str
    gamma: float
    degree: int
    coef0: float
    weights: Floats

    def __post_init__(self) -> None:
        require(0 <= self.gamma <= 1e30 and 1 <= self.degree <= 10 and 0 <= self.coef0 <= 1e30, "kernels")
        if self.kind not in FORMULAS:
            raise ValueError(f"it has a {self.kind!r} kernel, which may be of a later release")

    @property
    def of_distance(self) -> bool:
        return FORMULAS[self.kind].of_distance

    def at(self, between: Any) -> Any:
        """k, of squared distances or of inner products."""
        return FORMULAS[self.kind].curve(self.gamma * between, self.degree, self.coef0)


@dataclass(frozen=True)
class Support:
    """Support rows or landmarks as one view of the features sees them, and the kernels that share that view."""

    dense_features: Integers
    """Sorted."""
    origin: Floats
    """Taken from each of `dense_features`. It has been taken from `dense` already."""
    dense: Floats
    """Features × rows."""
    sparse_features: Integers
    """The view's other features. Sorted."""
    sparse: SparseRows
    """Its indices are positions in `sparse_features`."""
    curves: list[Curve]

    def __post_init__(self) -> None:
        block, width = self.sparse, len(self.dense_features)
        require(is_sorted(self.dense_features) and is_sorted(self.sparse_features), "features")
        require(are_indices(block.indices) and are_indices(block.starts) and len(block.starts) > 0, "rows")
        require(block.starts[0] == 0 and block.starts[-1] == len(block.indices), "rows")
        require(bool((np.diff(block.starts) >= 0).all() and (block.indices < len(self.sparse_features)).all()), "rows")
        require(are_numbers(block.values, block.indices.shape) and are_numbers(self.dense, (width, len(block))), "rows")
        require(are_numbers(self.origin, (width,)), "features")
        require(all(are_numbers(curve.weights, (len(block),)) for curve in self.curves), "kernels")

    @cached_property
    def rows_and_squares(self) -> tuple[Floats, Floats]:
        """The dense part in float64, and each row's squared length."""
        dense, block = self.dense.astype(np.float64), self.sparse
        sparse = np.bincount(block.row_numbers(), block.values.astype(np.float64) ** 2, len(block))
        return dense, (dense * dense).sum(axis=0) + sparse

    @cached_property
    def postings(self) -> SparseRows:
        """The sparse part, transposed."""
        block, order = self.sparse, np.argsort(self.sparse.indices, kind="stable")
        starts = np.searchsorted(block.indices[order], np.arange(len(self.sparse_features) + 1))
        return SparseRows(starts, block.row_numbers()[order], block.values[order].astype(np.float64), len(block))

    def products_and_distances(self, features: Features) -> tuple[Floats, Floats]:
        """Inner products and squared distances, both as the features' rows × the support rows."""
        (rows, row_squares), dense = self.rows_and_squares, read_dense(features, self.dense_features) - self.origin
        products, squares = dense @ rows, (dense * dense).sum(axis=1)
        if len(self.sparse_features):
            places, found = find(features.sparse.indices + len(features.dense), self.sparse_features)
            owners, values = features.sparse.row_numbers()[found], features.sparse.values[found].clip(-HUGE, HUGE)
            squares += np.bincount(owners, values.astype(np.float64) ** 2, len(dense))
            matches = self.postings.take(places)
            lengths = np.diff(matches.starts)
            cells = np.repeat(owners * len(row_squares), lengths) + matches.indices
            shared = np.bincount(cells, np.repeat(values, lengths) * matches.values, products.size)
            products += shared.reshape(products.shape)
        return products, np.maximum(squares[:, None] + row_squares - 2 * products, 0)

    def scores(self, features: Features) -> Floats:
        products, distances = self.products_and_distances(features)
        scores, kernel, gamma = np.zeros(len(features)), np.empty_like(distances), None
        for curve in self.curves:
            if curve.kind != "rbf":
                scores += curve.at(distances if curve.of_distance else products) @ curve.weights
                continue
            if gamma is not None and curve.gamma == 4 * gamma:  # the fourth power of the last kernel
                np.square(np.square(np.maximum(kernel, 1e-20, out=kernel), out=kernel), out=kernel)
            else:
                decayed(distances, curve.gamma, kernel)
            scores, gamma = scores + kernel @ curve.weights, curve.gamma
        return scores


@dataclass(frozen=True)
class KernelScorer:
    """The score is the sum of the intercept, the slopes, the bumps and each support's curves."""

    intercept: float
    slopes: Slopes
    bumps: Bumps
    supports: list[Support]

    def __post_init__(self) -> None:
        require(bool(np.isfinite(self.intercept)), "intercept")

    @property
    def work_per_row(self) -> int:
        return len(self.bumps.knots) + sum(len(support.sparse) for support in self.supports)

    @property
    def holds_training_rows(self) -> bool:
        """A linear kernel comes down to a weight for each feature. Any other compares a row with training rows."""
        return bool(self.supports or len(self.bumps.knots))

    def scores(self, features: Features) -> Floats:
        scores = self.slopes.scores(features) + self.intercept
        size = max(8, CHUNK_ENTRIES // max(1, len(self.bumps.knots), *(len(part.sparse) for part in self.supports)))
        parts: list[Support | Bumps] = [*self.supports, *([self.bumps] if len(self.bumps.knots) else [])]
        for start in range(0, len(features), size):
            stop = min(start + size, len(features))
            chunk = features if len(features) <= size else features.take(np.arange(start, stop))
            scores[start:stop] += sum(part.scores(chunk) for part in parts)
        return scores

    def features_used(self) -> Integers:
        viewed = [features for part in self.supports for features in (part.dense_features, part.sparse_features)]
        return np.unique(np.concatenate([self.slopes.features, self.bumps.features, *viewed]))

    def renumbered(self, kept: Integers, dense_width: int) -> Self:
        def moved(features: Integers) -> Integers:
            return np.searchsorted(kept, features)

        return replace(
            self,
            slopes=replace(self.slopes, features=moved(self.slopes.features)),
            bumps=replace(self.bumps, features=moved(self.bumps.features)),
            supports=[
                replace(part, dense_features=moved(part.dense_features), sparse_features=moved(part.sparse_features))
                for part in self.supports
            ],
        )


def decayed(squares: Floats, gamma: float | Floats, out: Floats) -> Floats:
    """exp(−gamma·squares)."""
    np.multiply(squares, -gamma, out=out)
    np.exp(np.maximum(out, MIN_EXPONENT, out=out), out=out)
    return out


def find(entries: Integers, known: Integers) -> tuple[Integers, Integers]:
    """Of the entries that are among the sorted `known`: their places there, and their own positions."""
    places = np.searchsorted(known, entries)
    found = np.flatnonzero(known.take(places, mode="clip") == entries)
    return places[found], found


def read_dense(features: Features, wanted: Integers) -> Floats:
    """Rows × these sorted features, in float64."""
    first, block = len(features.dense), features.sparse
    numbers = np.searchsorted(wanted, first)
    values = np.zeros((len(features), len(wanted)))
    values[:, :numbers] = features.dense[wanted[:numbers]].T
    if numbers < len(wanted):
        places, found = find(block.indices + first, wanted)
        values[block.row_numbers()[found], places] = block.values[found]
    return values.clip(-HUGE, HUGE)


def are_indices(array: Integers) -> bool:
    return array.ndim == 1 and array.dtype.kind == "i" and bool((array >= 0).all())


def is_sorted(array: Integers) -> bool:
    return are_indices(array) and bool((np.diff(array) > 0).all())


def are_numbers(array: Floats, shape: tuple[int, ...]) -> bool:
    return array.shape == shape and array.dtype.kind == "f" and bool(np.isfinite(array).all())


def require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"The kernel model's {what} are damaged: their shapes or values do not fit together.")
