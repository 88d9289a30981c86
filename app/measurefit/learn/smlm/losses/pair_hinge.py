"""AUROC's loss: the mean over (positive, negative) pairs of h(1 − (t₊ − t₋)), with the row hinge's h.

No pair is listed and no row is sorted. One round puts the scores on a grid of μ/256, the pairs are summed between
nodes, and a second round reads each row's derivative off the grid. Because h is convex, the grid's value is above
the true one (by at most μ/2^18) and its plane is below the true loss, so the duality gap stays a proof.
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
from measurefit.learn.smlm.objective import Gradient, LossEvaluation, scored_classes


class GridDerivatives(NamedTuple):
    rows: BinaryProblem
    model: Linear
    spacing: float
    nodes: tuple[Integers, Integers]
    """For the positives and for the negatives, as are the derivatives at the nodes."""
    derivatives: tuple[Floats, Floats]

    def located(self, shard: Shard) -> Iterator[tuple[Integers, Floats, Integers]]:
        """For each class: its rows with a derivative, those derivatives, and the place of the node below each."""
        for side, scored in enumerate(scored_classes(shard, self.rows, self.model)):
            scores = scored.scores - (side == 0)
            derivatives, places = interpolate(scores, 1 / self.spacing, self.nodes[side], self.derivatives[side])
            active = np.flatnonzero(derivatives)
            yield scored.rows[active], derivatives[active], places[active]

    def by_class(self, shard: Shard) -> list[tuple[Integers, Floats]]:
        return [(rows, derivatives) for rows, derivatives, _ in self.located(shard)]


class Totals(NamedTuple):
    gradient: Floats
    gram: Floats
    up_sums: Floats
    down_sums: Floats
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

    def row_prices(self) -> tuple[float, float]:
        return 2 / self.positives, 2 / self.negatives

    def best_constant(self) -> float:
        return 0.0

    def grids(self, executor: Executor, rows: BinaryProblem, model: Linear) -> tuple[Grid, Grid]:
        return executor.map_reduce(shard_grids, (self.spacing, rows, model), merge_both)

    def value(self, executor: Executor, rows: BinaryProblem, model: Linear) -> float:
        up, down = self.grids(executor, rows, model)
        return meet(*up, *down)[1] * self.smoothing / self.pairs

    def value_of(self, positives: Floats, negatives: Floats) -> float:
        up, down = grid_of(positives - 1, self.spacing), grid_of(negatives, self.spacing)
        return meet(*up, *down)[1] * self.smoothing / self.pairs

    def derivatives(self, executor: Executor, rows: BinaryProblem, model: Linear) -> GridDerivatives:
        up, down = self.grids(executor, rows, model)
        return self.on_grids(rows, model, up, down, meet(*up, *down)[0])

    def on_grids(self, rows: BinaryProblem, model: Linear, up: Grid, down: Grid, up_slopes: Floats) -> GridDerivatives:
        derivatives = -up_slopes / self.pairs, meet(*mirrored(down), *mirrored(up))[0][::-1] / self.pairs
        return GridDerivatives(rows, model, self.spacing, (up.nodes, down.nodes), derivatives)

    def survey(
        self, executor: Executor, rows: BinaryProblem, basis: Basis, model: Linear, sampling: Sampling | None
    ) -> LossEvaluation:
        up, down = self.grids(executor, rows, model)
        up_slopes, value, sharp, squares = meet(*up, *down)
        bins, curvature = bins_of(up, down, self.smoothing), 1 / (self.smoothing * self.pairs)
        derivatives = self.on_grids(rows, model, up, down, up_slopes)
        totals = executor.map_reduce(shard_totals, (derivatives, bins, curvature, basis, sampling), add)
        hessian = None
        if sampling is not None:
            hessian = totals.gram + curvature * pair_hessian(*bins, totals.up_sums, totals.down_sums)
        slopes = Gradient(totals.gradient, float(up.masses @ up_slopes) / self.pairs, squares / self.pairs)
        unit = self.smoothing / self.pairs
        return LossEvaluation(value * unit, sharp * unit, slopes, slopes, hessian, totals.importance)


def mirrored(grid: Grid) -> Grid:
    return Grid(-grid.nodes[::-1], grid.masses[::-1].copy())


def shard_grids(shard: Shard, argument: tuple[float, BinaryProblem, Linear]) -> tuple[Grid, Grid]:
    spacing, rows, model = argument
    up, down = scored_classes(shard, rows, model)
    return grid_of(up.scores - 1, spacing), grid_of(down.scores, spacing)


def merge_both(results: Sequence[tuple[Grid, Grid]]) -> tuple[Grid, Grid]:
    return merge([up for up, _ in results]), merge([down for _, down in results])


def shard_totals(
    shard: Shard, argument: tuple[GridDerivatives, tuple[Bins, Bins], float, Basis, Sampling | None]
) -> Totals:
    grid, both_bins, curvature, basis, sampling = argument
    gradient, importance, sample = np.zeros(len(basis)), 0.0, []
    sums: list[Floats] = [np.empty(0), np.empty(0)]
    for side, ((members, derivatives, places), bins) in enumerate(zip(grid.located(shard), both_bins, strict=True)):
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
        products = gram(shard, basis, sampling, members, weights)
    return Totals(gradient, products, sums[0], sums[1], importance)


@compiled
def meet(low: Integers, low_masses: Floats, high: Integers, high_masses: Floats) -> tuple[Floats, float, float, float]:
    """Sums over the pairs of two grids, with u = clip(½ + (high − low)/band, 0, 1).

    Returns Σu for each low node, then over all pairs Σh and Σhinge (both in units of μ) and Σu². It walks down the low
    nodes and keeps every sum relative to the present one, so nothing large is ever subtracted.
    """
    slopes, value, sharp, squares = np.empty(len(low)), 0.0, 0.0, 0.0
    entered = left = passed = len(high)  # the band holds high[entered:left]; high[passed:] are above the low node
    band = band_u = band_u2 = straight = straight_h = above = above_hinge = 0.0
    for i in range(len(low) - 1, -1, -1):
        before = low[min(i + 1, len(low) - 1)]
        shift = (before - low[i]) / NODES_PER_BAND
        straight_h += straight * shift
        above_hinge += above * shift
        while left > 0 and high[left - 1] - low[i] >= NODES_PER_BAND // 2:
            left -= 1
            mass = high_masses[left]
            straight += mass
            straight_h += mass * (high[left] - low[i]) / NODES_PER_BAND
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
        slopes[i] = straight + band_u
        value += low_masses[i] * (straight_h + band_u2 / 2)
        sharp += low_masses[i] * above_hinge
        squares += low_masses[i] * (straight + band_u2)
    return slopes, value, sharp, squares
