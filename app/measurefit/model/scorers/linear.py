"""A trained SMLM model, and its terms in the user's own columns and units."""

from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Self

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.encoding.encoder import Encoder
from measurefit.encoding.feature import Feature
from measurefit.learn.shards import Features
from measurefit.learn.smlm.ramps import Ramps
from measurefit.problems import Record


class Term(Record):
    """One part of an SMLM score: `weight` times the value of `term`, in the column's own units."""

    column: str
    term: str
    weight: float
    fill: float | None = None
    """The value that stands for a missing number."""
    other_column: str | None = None
    """The second column of a term that is the product of two."""
    other_fill: float | None = None


@dataclass(frozen=True)
class LinearScorer:
    """intercept + Σ ramp weight · ramp + Σ sparse weight · sparse feature."""

    intercept: float
    ramps: Ramps
    ramp_weights: Floats
    sparse_features: Integers
    """Numbered within the sparse block, ascending."""
    sparse_weights: Floats
    dense_width: int

    def __post_init__(self) -> None:
        if self.ramp_weights.shape != (len(self.ramps),) or self.sparse_weights.shape != self.sparse_features.shape:
            raise ValueError("the weights and the terms differ in number")
        if not 0 <= self.sparse_features.min(initial=0) <= self.sparse_features.max(initial=0) < 2**26:
            raise ValueError("a sparse feature's number is out of range")

    @cached_property
    def _weight_by_sparse_feature(self) -> Floats:
        """With one more, of zero, for all later features."""
        return np.bincount(self.sparse_features, self.sparse_weights, self.sparse_features.max(initial=0) + 2) * 1.0

    @property
    def work_per_row(self) -> int:
        return 2 * len(self.ramps)

    @property
    def holds_training_rows(self) -> bool:
        return False

    def scores(self, features: Features) -> Floats:
        scores: Floats = self.intercept + self.ramp_weights @ self.ramps.values(features.dense)
        if len(self.sparse_features):
            sparse = features.sparse
            parts = self._weight_by_sparse_feature.take(sparse.indices, mode="clip") * sparse.values
            scores += np.bincount(sparse.row_numbers(), parts, len(sparse))
        return scores

    def features_used(self) -> Integers:
        return np.union1d(self.ramps.features[self.ramps.features >= 0], self.sparse_features + self.dense_width)

    def renumbered(self, kept: Integers, dense_width: int) -> Self:
        features = np.where(self.ramps.features < 0, -1, np.searchsorted(kept, self.ramps.features)).astype(np.int32)
        return replace(
            self,
            ramps=Ramps(features, self.ramps.bounds),
            sparse_features=np.searchsorted(kept, self.sparse_features + self.dense_width) - dense_width,
            dense_width=dense_width,
        )

    def rounded(self, encoder: Encoder) -> Self:
        """With each knot at the short decimal that its term shows. Shards had it only to float32's precision."""
        bounds = self.ramps.bounds.copy()
        for term, factor in zip(*np.nonzero(self.ramps.features >= 0), strict=True):
            source = encoder.feature(int(self.ramps.features[term, factor]))
            if np.isfinite(bounds[term, factor, :2]).any():
                bounds[term, factor] = [(source.raw(b) - source.origin) / source.span for b in bounds[term, factor]]
        return replace(self, ramps=Ramps(self.ramps.features, bounds))

    def terms(self, encoder: Encoder) -> tuple[float, list[Term]]:
        """An intercept and terms of raw values that add up to the score."""
        intercept, terms = self.intercept, []
        for features, bounds, weight in zip(self.ramps.features, self.ramps.bounds, self.ramp_weights, strict=True):
            sources = [encoder.feature(int(feature)) for feature in features if feature >= 0]
            phrases = [phrase(source, *bound) for source, bound in zip(sources, bounds, strict=False)]
            weight = float(weight * np.prod([sign / s.span for (_, sign), s in zip(phrases, sources, strict=True)]))
            if np.isinf(bounds[0, :2]).all():
                intercept -= weight * sources[0].origin
            other = {"other_column": sources[1].column, "other_fill": sources[1].fill} if len(sources) > 1 else {}
            text = " * ".join(words for words, _ in phrases)
            terms.append(Term(column=sources[0].column, term=text, weight=weight, fill=sources[0].fill, **other))
        for feature, weight in zip(self.sparse_features, self.sparse_weights, strict=True):
            source = encoder.feature(self.dense_width + int(feature))
            terms.append(Term(column=source.column, term=source.name, weight=float(weight) / source.span))
        return intercept, terms


def phrase(source: Feature, low: float, high: float, origin: float) -> tuple[str, int]:
    """A ramp as a formula that is never negative (or else is the plain column), and the sign that it lost."""
    name, start, end = source.name, source.raw(low), source.raw(high)
    if np.isinf(low) and np.isinf(high):
        return name, 1
    width = float(Decimal(repr(end)) - Decimal(repr(start)))  # 5228.1 - 5191 is 37.1000000000004 in binary
    if origin == low:
        rise = name if start == 0 else f"{name} {'-' if start > 0 else '+'} {abs(start):.15g}"
        return (f"max(0, {rise})" if np.isinf(high) else f"clip({rise}, 0, {width:.15g})"), 1
    fall = f"{end:.15g} - {name}"
    return (f"max(0, {fall})" if np.isinf(low) else f"clip({fall}, 0, {width:.15g})"), -1
