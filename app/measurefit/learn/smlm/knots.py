"""Where number features bend: at quantiles of a mixture that is half positive rows and half negative ones.

A rare class often lies in a tail of the table, where plain quantiles would put no knot. Since labels place the knots,
each fit finds its own, on its own rows.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.compiled import compiled
from measurefit.learn.executor import Executor, concatenate
from measurefit.learn.shards import BinaryProblem, Shard, inside
from measurefit.learn.smlm import loops
from measurefit.learn.smlm.basis import Basis
from measurefit.learn.smlm.ramps import Ramps
from measurefit.privacy import FEWEST_ROWS, neighbours, roundest

Shape = Literal["linear", "hinges", "segments"]
KNOT_SHARES = np.array([0.2, 0.4, 0.6, 0.8])
FLOAT32_ERROR = 2.0**-23
MAX_BENT, MAX_PAIRED = 200, 50
"""Other features stay straight lines, or join no pair. Screening for pairs is quadratic in their number."""
SAMPLE_ROWS, MIN_SAMPLE_ROWS, SAMPLE_CELLS = 1_000, 100, 2**19
"""Of each class."""


class ClassRows(NamedTuple):
    positives: Floats
    """Rows × features, as are the negatives."""
    negatives: Floats


class Units(NamedTuple):
    """For each dense feature, what turns it back into the table's own number: feature · span + origin."""

    origins: Floats
    spans: Floats


class Extremes(NamedTuple):
    values: Floats
    """Features × 2: the least value and the greatest."""
    rows: int

    @classmethod
    def of(cls, executor: Executor, parts: tuple[int, ...]) -> "Extremes":
        shards = executor.map_reduce(shard_extremes, parts, list)
        values = np.hstack([shard.values for shard in shards if shard.rows])
        return cls(np.column_stack([values.min(axis=1), values.max(axis=1)]), sum(shard.rows for shard in shards))


@dataclass(frozen=True)
class ClassSamples:
    """How the values of the features that best part the classes are spread in each of them."""

    features: Integers
    """Ascending."""
    positives: Floats
    """Features × a sample of rows, each feature sorted. So are the negatives and the mixture."""
    negatives: Floats
    mixture: Floats
    positive_share: float
    units: Units

    @classmethod
    def of(
        cls, executor: Executor, problem: BinaryProblem, counts: tuple[int, int], features: Integers, units: Units
    ) -> Self:
        size = min(max(SAMPLE_CELLS // max(len(features), 1), MIN_SAMPLE_ROWS), SAMPLE_ROWS)
        chances = size / counts[0], size / counts[1]
        classes = executor.map_reduce(shard_classes, (problem, features, *chances), concatenate)
        positives, negatives = (np.ascontiguousarray(sample.T) for sample in classes)
        positives.sort()
        negatives.sort()
        picks = min(max(positives.shape[1], negatives.shape[1]), size // 2)
        shares = (np.arange(picks) + 0.5) / picks
        mixture = np.hstack([sample[:, (shares * sample.shape[1]).astype(int)] for sample in (positives, negatives)])
        mixture.sort()
        return cls(features, positives, negatives, mixture, counts[0] / sum(counts), units).strongest(MAX_BENT)

    def strongest(self, count: int) -> Self:
        """The `count` features that best separate the classes."""
        cuts = self.mixture.take((np.linspace(0.1, 0.9, 9) * self.mixture.shape[1]).astype(int), axis=1)
        kept = np.sort(np.argsort(-separations(self.positives, self.negatives, cuts), kind="stable")[:count])
        samples = self.positives[kept], self.negatives[kept], self.mixture[kept]
        return type(self)(self.features[kept], *samples, self.positive_share, self.units)

    def rounded(self, values: Floats) -> Floats:
        """Features × k values of the sample, each moved to the roundest number, in the table's units, among its
        neighbours there. It reads better, and is no longer the value of one row."""
        pooled = np.sort(np.hstack([self.positives, self.negatives]), kind="stable")
        ranks = np.array([row.searchsorted(wanted) for row, wanted in zip(pooled, values.astype("f"), strict=True)])
        # A value that enough rows share has only itself for neighbours.
        ranks = ranks.reshape(values.shape) + FEWEST_ROWS // 2
        low, high = (end.astype(float) for end in neighbours(pooled, np.full(len(pooled), pooled.shape[1]), ranks))
        origins, spans = (each[self.features, None] for each in self.units)
        low, high = low - np.abs(low) * FLOAT32_ERROR, high + np.abs(high) * FLOAT32_ERROR
        encoded = (roundest(low * spans + origins, high * spans + origins) - origins) / spans
        return np.where(np.isnan(values), np.nan, encoded.astype(np.float32)).astype(float)

    def knots(self) -> Floats:
        """Features × 4, ascending, distinct and inside the feature's range, padded with NaN."""
        knots = np.sort(self.rounded(inner_quantiles(self.mixture, KNOT_SHARES)), axis=1)
        knots[:, 1:][knots[:, 1:] == knots[:, :-1]] = np.nan
        knots[(knots <= self.mixture[:, :1]) | (knots >= self.mixture[:, -1:])] = np.nan
        return np.sort(knots, axis=1)

    def bent(self, lines: Basis, shape: Shape, extremes: Extremes) -> Basis:
        """The `lines`, and standardised bends at the knots."""
        bends, share = bends_at(self.knots(), shape), self.positive_share
        (positive_means, positive_variances), (negative_means, negative_variances) = (
            loops.ramp_moments(sample, bends.features, bends.bounds) for sample in (self.positives, self.negatives)
        )
        means = share * positive_means + (1 - share) * negative_means
        between = share * (positive_means - negative_means) ** 2
        variances = share * positive_variances + (1 - share) * (negative_variances + between)
        # The sample can miss an outlier, which would then outweigh every other row.
        bends = self.renumbered(bends)
        furthest = np.abs(bends.values(extremes.values) - means[:, None]).max(axis=1)
        scales = 1 / np.sqrt(np.maximum(variances, furthest**2 / extremes.rows).clip(min=1e-300))
        centres = means if lines.centred else np.zeros_like(means)
        basis = lines.extended(bends, centres, scales, 1 + ((means - centres) * scales) ** 2)
        return basis.with_ramps(np.argsort(basis.ramps.features[:, 0], kind="stable"))

    def conditions(self) -> Ramps:
        """What pair terms are made of: a ramp over the lower half of a feature's values, and one over the upper."""
        paired = self.strongest(MAX_PAIRED)
        ordered = paired.mixture
        tail = ordered.shape[1] // 50
        middle = inner_quantiles(ordered, np.array([0.5]))[:, 0]
        # The outer 2% are cut off, unless that leaves nothing, as in a feature that is nearly always the same.
        low, high = ordered[:, tail].astype(float), ordered[:, -1 - tail].astype(float)
        low, high = np.where(low < high, low, ordered[:, 0]), np.where(low < high, high, ordered[:, -1])
        middle = np.clip(np.where(np.isnan(middle), low, middle), low, high)
        ends = np.sort(paired.rounded(np.column_stack([low, middle, high])), axis=1)
        lows, highs = ends[:, :2], ends[:, 1:]
        places, halves = np.nonzero(lows < highs)
        lows, highs = lows[places, halves], highs[places, halves]
        return Ramps.single(paired.features[places], lows, highs, lows)

    def renumbered(self, ramps: Ramps) -> Ramps:
        """Ramps on rows of the samples, as ramps on the features."""
        return Ramps.single(self.features[ramps.features[:, 0]], *ramps.bounds[:, 0].T)


def shard_extremes(shard: Shard, parts: tuple[int, ...]) -> Extremes:
    dense, rows = shard.features.dense, len(shard.members(parts))
    counted = rows == len(shard) or inside(shard.parts, parts)
    ends = dense.min(axis=1, initial=np.inf, where=counted), dense.max(axis=1, initial=-np.inf, where=counted)
    return Extremes(np.column_stack(ends).astype(float), rows)


def shard_classes(shard: Shard, argument: tuple[BinaryProblem, Integers, float, float]) -> ClassRows:
    """Each class's rows, drawn at its own chance."""
    problem, features, *chances = argument
    classes = zip(loops.split_rows(shard.members(problem.parts), shard.labels, problem.positive), chances, strict=True)
    drawn = (members[loops.row_uniforms(members, shard.first_row) < chance] for members, chance in classes)
    return ClassRows(*(shard.features.dense.take(members, axis=1)[features].T for members in drawn))


def inner_quantiles(ordered: Floats, shares: Floats) -> Floats:
    """For each sorted feature, values at these shares of those strictly inside its range; NaN where none is."""
    first = (ordered == ordered[:, :1]).sum(axis=1, keepdims=True)
    inner = ordered.shape[1] - first - (ordered == ordered[:, -1:]).sum(axis=1, keepdims=True)
    places = np.clip(first + (shares * inner).astype(np.int64), 0, ordered.shape[1] - 1)
    return np.where(inner > 0, np.take_along_axis(ordered, places, axis=1), np.nan).astype(float)


def bends_at(knots: Floats, shape: Shape) -> Ramps:
    infinite = np.full((len(knots), 1), np.inf)
    if shape == "hinges":
        every = np.broadcast_to(infinite, knots.shape)
        low, high = np.hstack([knots, -every]), np.hstack([every, knots])
    else:
        low = np.hstack([np.where(np.isnan(knots[:, :1]), np.nan, -infinite), knots])
        high = np.hstack([np.where(np.isnan(knots), np.inf, knots), infinite])
    places, slots = np.nonzero(~np.isnan(low) & ~np.isnan(high))
    low, high = low[places, slots], high[places, slots]
    return Ramps.single(places, low, high, np.where(np.isfinite(low), low, high))


@compiled
def separations(positives: Floats, negatives: Floats, cuts: Floats) -> Floats:
    """For each sorted feature, how much more of one class than of the other lies in some range between its cuts."""
    out = np.empty(len(cuts))
    for j in range(len(cuts)):
        pos, neg = positives[j], negatives[j]
        least = most = 0.0
        for cut in cuts[j]:
            below = np.searchsorted(pos, cut) / len(pos) - np.searchsorted(neg, cut) / len(neg)
            through = np.searchsorted(pos, cut, "right") / len(pos) - np.searchsorted(neg, cut, "right") / len(neg)
            least, most = min(least, below, through), max(most, below, through)
        out[j] = most - least
    return out
