"""AUROC's loss: the mean over (positive, negative) pairs of h(1 − (t₊ − t₋)), with the row hinge's h.

No pair is listed and no row is sorted. One round puts the scores on a grid of μ/256, the pairs are summed between
nodes, and a second round reads each row's derivative off the grid. Because h is convex, the grid's value is above
the true one (by at most μ/2^18) and its tangent is below the true loss, so the duality gap stays a proof.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.compiled import compiled
from measurefit.learn.executor import Executor, add
from measurefit.learn.shards import BinaryProblem, Shard
from measurefit.learn.smlm.basis import Basis, Linear
from measurefit.learn.smlm.curvature import Sampling, draw, gram, group_sums
from measurefit.learn.smlm.losses.pair_bins import NODES_PER_BAND, Bins, bins_of, pair_hessian
from measurefit.learn.smlm.losses.score_grid import Grid, grid_of, interpolate, merge
from measurefit.learn.smlm.objective import LossEvaluation, Tangent, scored_classes


class GridDerivatives(NamedTuple):
    problem: BinaryProblem
    model: Linear
    spacing: float
    nodes: tuple[Integers, Integers]
    """For the positives and for the negatives, as are the derivatives at the nodes."""
    derivatives: tuple[Floats, Floats]

    def located(self, shard: Shard) -> Iterator[tuple[Integers, Floats, Integers]]:
        """For each class: its rows with a derivative, those derivatives, and the place of the node below each."""
        for side, scored in enumerate(scored_classes(shard, self.problem, self.model)):
            scores = scored.scores - (side == 0)
            derivatives, places = interpolate(scores, 1 / self.spacing, self.nodes[side], self.derivatives[side])
            active = np.flatnonzero(derivatives)
            yield scored.rows[active], derivatives[active], places[active]

    def by_class(self, shard: Shard) -> list[tuple[Integers, Floats]]:
        return [(rows, derivatives) for rows, derivatives, _ in self.located(shard)]


class PairHingeSums(NamedTuple):
    gradient: Floats
    gram: Floats
    positive_sums: Floats
    """Bins × terms: the sampled rows' terms, summed in each bin."""
    negative_sums: Floats
    importance: float


@dataclass(frozen=True)
class PairHinge:
    """Positive scores are lowered by the margin before they meet the grid, so a pair's hinge is h(t₋ − t₊)."""

    positives: int
    negatives: int
    smoothing: float
    has_intercept: ClassVar[bool] = False

    @property
    def spacing(self) -> float:
        return self.smoothing / NODES_PER_BAND

    @property
    def pairs(self) -> float:
        return float(self.positives) * self.negatives

    def smoothed(self, smoothing: float) -> Self:
        return replace(self, smoothing=smoothing)

    def curvature_weights(self) -> tuple[float, float]:
        return 2 / self.positives, 2 / self.negatives

    def best_constant(self) -> float:
        return 0.0

    def grids(self, executor: Executor, problem: BinaryProblem, model: Linear) -> tuple[Grid, Grid]:
        return executor.map_reduce(shard_grids, (self.spacing, problem, model), merge_class_grids)

    def value(self, executor: Executor, problem: BinaryProblem, model: Linear) -> float:
        positive, negative = self.grids(executor, problem, model)
        return sum_pairs(*positive, *negative)[1] * self.smoothing / self.pairs

    def value_of(self, positives: Floats, negatives: Floats) -> float:
        positive, negative = grid_of(positives - 1, self.spacing), grid_of(negatives, self.spacing)
        return sum_pairs(*positive, *negative)[1] * self.smoothing / self.pairs

    def derivatives(self, executor: Executor, problem: BinaryProblem, model: Linear) -> GridDerivatives:
        positive, negative = self.grids(executor, problem, model)
        return self.on_grids(problem, model, positive, negative, sum_pairs(*positive, *negative)[0])

    def on_grids(
        self, problem: BinaryProblem, model: Linear, positive: Grid, negative: Grid, positive_duals: Floats
    ) -> GridDerivatives:
        negative_duals = sum_pairs(*mirrored(negative), *mirrored(positive))[0][::-1]
        derivatives = -positive_duals / self.pairs, negative_duals / self.pairs
        return GridDerivatives(problem, model, self.spacing, (positive.nodes, negative.nodes), derivatives)

    def evaluate(
        self, executor: Executor, problem: BinaryProblem, basis: Basis, model: Linear, sampling: Sampling | None
    ) -> LossEvaluation:
        positive, negative = self.grids(executor, problem, model)
        positive_duals, value, exact, dual_squares = sum_pairs(*positive, *negative)
        bins, curvature = bins_of(positive, negative, self.smoothing), 1 / (self.smoothing * self.pairs)
        derivatives = self.on_grids(problem, model, positive, negative, positive_duals)
        sums = executor.map_reduce(shard_sums, (derivatives, bins, curvature, basis, sampling), add)
        hessian = None
        if sampling is not None:
            hessian = sums.gram + curvature * pair_hessian(*bins, sums.positive_sums, sums.negative_sums)
        dual_sum = float(positive.masses @ positive_duals)
        tangent = Tangent(sums.gradient, dual_sum / self.pairs, dual_squares / self.pairs)
        unit = self.smoothing / self.pairs
        return LossEvaluation(value * unit, exact * unit, tangent, tangent, hessian, sums.importance)


def mirrored(grid: Grid) -> Grid:
    return Grid(-grid.nodes[::-1], grid.masses[::-1].copy())


def shard_grids(shard: Shard, argument: tuple[float, BinaryProblem, Linear]) -> tuple[Grid, Grid]:
    spacing, problem, model = argument
    positive, negative = scored_classes(shard, problem, model)
    return grid_of(positive.scores - 1, spacing), grid_of(negative.scores, spacing)


def merge_class_grids(results: Sequence[tuple[Grid, Grid]]) -> tuple[Grid, Grid]:
    return merge([positive for positive, _ in results]), merge([negative for _, negative in results])


def shard_sums(
    shard: Shard, argument: tuple[GridDerivatives, tuple[Bins, Bins], float, Basis, Sampling | None]
) -> PairHingeSums:
    grid, class_bins, curvature, basis, sampling = argument
    gradient, importance, sample = np.zeros(len(basis)), 0.0, []
    sums: list[Floats] = [np.empty(0), np.empty(0)]
    for side, ((members, derivatives, places), bins) in enumerate(zip(grid.located(shard), class_bins, strict=True)):
        gradient += basis.sums(shard.features, members, derivatives)
        groups = bins.of_node[places]
        curvatures = np.append(curvature * bins.partners, 0.0)[groups]
        drawn = draw(shard, basis, members, curvatures, sampling)
        importance += drawn.importance
        if sampling is not None:
            members, groups = members[drawn.places], groups[drawn.places]
            sample.append((members, drawn.weights * curvatures[drawn.places]))
            sums[side] = group_sums(shard, basis, sampling.terms, members, drawn.weights, groups, len(bins.places))
    products: Floats = np.empty(0)
    if sampling is not None:
        members, weights = map(np.concatenate, zip(*sample, strict=True))
        products = gram(shard, basis, sampling.terms, members, weights, sampling.dtype)
    return PairHingeSums(gradient, products, sums[0], sums[1], importance)


@compiled
def sum_pairs(
    low: Integers, low_masses: Floats, high: Integers, high_masses: Floats
) -> tuple[Floats, float, float, float]:
    """Sums over the pairs of two grids, with u = clip(½ + (high − low)/band, 0, 1).

    Returns Σu for each low node, then over all pairs Σh and Σhinge (both in units of μ) and Σu². It walks down the low
    nodes and keeps every sum relative to the present one, so nothing large is ever subtracted.
    """
    duals, value, exact, dual_squares = np.empty(len(low)), 0.0, 0.0, 0.0
    entered = left = passed = len(high)  # the band holds high[entered:left]; high[passed:] are above the low node
    band = band_u = band_u2 = linear = linear_h = above = above_hinge = 0.0
    for i in range(len(low) - 1, -1, -1):
        before = low[min(i + 1, len(low) - 1)]
        shift = (before - low[i]) / NODES_PER_BAND
        linear_h += linear * shift
        above_hinge += above * shift
        while left > 0 and high[left - 1] - low[i] >= NODES_PER_BAND // 2:
            left -= 1
            mass = high_masses[left]
            linear += mass
            linear_h += mass * (high[left] - low[i]) / NODES_PER_BAND
            if left >= entered:
                u = 0.5 + (high[left] - before) / NODES_PER_BAND
                band, band_u, band_u2 = band - mass, band_u - mass * u, band_u2 - mass * u * u
        if left <= entered:
            entered, band, band_u, band_u2 = left, 0.0, 0.0, 0.0
        band_u2 += shift * (2 * band_u + shift * band)
        band_u += shift * band
        while entered > 0 and high[entered - 1] - low[i] > -NODES_PER_BAND // 2:
            entered -= 1
            mass, u = high_masses[entered], 0.5 + (high[entered] - low[i]) / NODES_PER_BAND
            band, band_u, band_u2 = band + mass, band_u + mass * u, band_u2 + mass * u * u
        while passed > 0 and high[passed - 1] > low[i]:
            passed -= 1
            above += high_masses[passed]
            above_hinge += high_masses[passed] * (high[passed] - low[i]) / NODES_PER_BAND
        duals[i] = linear + band_u
        value += low_masses[i] * (linear_h + band_u2 / 2)
        exact += low_masses[i] * above_hinge
        dual_squares += low_masses[i] * (linear + band_u2)
    return duals, value, exact, dual_squares
