"""Dual coordinate ascent on explicit features φ, with θ updated after every sweep.

It minimises P(w) + Σ C_i·h(1 − y_i·w·φ_i), for the smoothed hinge h. With θ at its best, the penalty P is
½(Σ ‖w_m‖^r)^(2/r) + ½b², where r = 2p/(p + 1) and b is the intercept. With v = Σβyφ and w = θ·v, the dual of the exact
hinge is Σβ − ½‖(‖v_m‖²)‖_q − ½(Σβy)². It stops when the duality gap is at most `tol` of the objective, or a target.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.compiled import compiled
from measurefit.learn.mkl.norms import conjugate, dual_weights, norm, primal_weights
from measurefit.learn.mkl.nystrom import MappedRows
from measurefit.learn.mkl.problem import SolverSettings, never_cancelled
from measurefit.learn.mkl.shuffle import shuffle

MAX_SWEEPS = 100


@dataclass(frozen=True)
class BlockPenalty:
    blocks: Integers
    """The kernel of each feature. The intercept is one past the last."""
    settings: SolverSettings

    def squares(self, vector: Floats) -> Floats:
        return np.asarray(np.bincount(self.blocks, vector * vector), np.float64)

    def primal(self, w: Floats) -> float:
        squares = self.squares(w)
        return (norm(squares[:-1], self.settings.p / (self.settings.p + 1)) + float(squares[-1])) / 2

    def dual(self, v: Floats) -> float:
        squares = self.squares(v)
        return (norm(squares[:-1], conjugate(self.settings.p)) + self.settings.constant * float(squares[-1])) / 2

    def theta(self, w: Floats) -> Floats:
        return primal_weights(self.squares(w)[:-1], self.settings.p)


class MappedProblem(NamedTuple):
    """Labelled rows of `mapped`, with their costs."""

    mapped: MappedRows
    rows: Integers
    signs: Floats
    costs: Floats
    smoothing: float = 0.0
    """The width of the band around the margin in which the hinge is smoothed."""

    def feature_sum(self, beta: Floats) -> Floats:
        """Σβyφ."""
        dense, sparse, _ = self.mapped
        v = np.zeros(dense.shape[1] + sparse.width)
        add_rows(dense, sparse.starts, sparse.indices, sparse.values, self.rows, self.signs * beta, v)
        return v

    def margins(self, w: Floats) -> Floats:
        dense, sparse, _ = self.mapped
        scores = np.empty(len(self.rows))
        score_rows(dense, sparse.starts, sparse.indices, sparse.values, self.rows, w, scores)
        margins: Floats = self.signs * scores
        return margins


def hinge_derivatives(slack: Floats, smoothing: float) -> Floats:
    """Of the smoothed hinge: each row's β/C."""
    return np.clip(0.5 + slack / max(smoothing, 1e-30), 0, 1)


def hinge_bound(beta: Floats, costs: Floats, slack: Floats, smoothing: float) -> float:
    """The lower bound that β gives on the smoothed hinge."""
    return float(beta @ (slack + smoothing / 2 * (1 - beta / costs)))


def smoothed_hinge(costs: Floats, slack: Floats, smoothing: float) -> float:
    return hinge_bound(costs * hinge_derivatives(slack, smoothing), costs, slack, smoothing)


class AscentResult(NamedTuple):
    beta: Floats
    w: Floats
    objective: float
    absolute_gap: float
    passes: int


def coordinate_ascent(
    problem: MappedProblem,
    penalty: BlockPenalty,
    beta: Floats,
    v: Floats,
    theta: Floats | None,
    target_gap: float | None,
    max_passes: int,
    check: Callable[[], None] = never_cancelled,
) -> AscentResult:
    """Optimise these rows' β. Other rows' part of v is fixed. A pass measures the gap, then sweeps the active rows."""
    settings, costs, smoothing = penalty.settings, problem.costs, problem.smoothing
    dense, sparse, squares = problem.mapped
    beta, v, squares, random_state = beta.copy(), v.copy(), squares[problem.rows], 1
    if theta is None:
        theta = dual_weights(penalty.squares(v)[:-1], conjugate(settings.p))
    for passes in range(max_passes + 1):
        w = np.append(theta, settings.constant)[penalty.blocks] * v
        slack = 1 - problem.margins(w) if w.any() else np.ones(len(beta))
        loss, primal_penalty = smoothed_hinge(costs, slack, smoothing), penalty.primal(w)
        objective = loss + primal_penalty
        gap = loss - hinge_bound(beta, costs, slack, smoothing) + primal_penalty + penalty.dual(v) - float(w @ v)
        enough = settings.tol * objective if target_gap is None else target_gap
        if gap <= enough or passes == max_passes or (settings.out_of_time() and w.any()):
            break
        # Shrinking: rows at a bound, and this far on the right side of the margin, sit out until the next pass.
        band = float(np.clip(np.sqrt(gap / objective), 0.02, 1)) + smoothing / 2
        shrunk = np.where(slack < 0, beta == 0, beta == costs) & (np.abs(slack) > band)
        order = np.flatnonzero(~shrunk)
        count = len(order)
        for _ in range(MAX_SWEEPS):
            check()
            weights = np.append(theta, settings.constant)
            random_state = shuffle(order, count, random_state)
            count, gap_seen = sweep(
                dense, sparse.starts, sparse.indices, sparse.values, problem.rows, problem.signs, costs,
                squares, weights, weights[penalty.blocks], order, count, band, smoothing, beta, v,
            )  # fmt: skip
            theta = primal_weights(theta**2 * penalty.squares(v)[:-1], settings.p)
            if gap_seen <= max(0.1 * gap, 0.5 * enough):
                break
    return AscentResult(beta, w, objective, gap, passes)


@compiled
def add_rows(
    dense: Floats, starts: Integers, indices: Integers, values: Floats, rows: Integers, amounts: Floats, v: Floats
) -> None:
    width = dense.shape[1]
    for i in range(len(rows)):
        row, amount = dense[rows[i]], amounts[i]
        if amount != 0:
            for j in range(width):
                v[j] += amount * row[j]
            for entry in range(starts[rows[i]], starts[rows[i] + 1]):
                v[width + indices[entry]] += amount * values[entry]


@compiled
def score_rows(
    dense: Floats, starts: Integers, indices: Integers, values: Floats, rows: Integers, w: Floats, scores: Floats
) -> None:
    width = dense.shape[1]
    for i in range(len(rows)):
        row, score = dense[rows[i]], 0.0
        for j in range(width):
            score += w[j] * row[j]
        for entry in range(starts[rows[i]], starts[rows[i] + 1]):
            score += w[width + indices[entry]] * values[entry]
        scores[i] = score


@compiled
def sweep(
    dense: Floats,
    starts: Integers,
    indices: Integers,
    values: Floats,
    rows: Integers,
    signs: Floats,
    costs: Floats,
    squares: Floats,
    block_weights: Floats,
    weights: Floats,
    order: Integers,
    count: int,
    band: float,
    smoothing: float,
    beta: Floats,
    v: Floats,
) -> tuple[int, float]:
    """Visit the first `count` of `order`, and keep there those still active. Returns their count and their gap."""
    width, kept, gap_seen = dense.shape[1], 0, 0.0
    for k in range(count):
        i = order[k]
        row, first, last, score = dense[rows[i]], starts[rows[i]], starts[rows[i] + 1], 0.0
        for j in range(width):
            score += weights[j] * v[j] * row[j]
        for entry in range(first, last):
            score += weights[width + indices[entry]] * v[width + indices[entry]] * values[entry]
        slack = 1 - signs[i] * score
        share = beta[i] / costs[i]
        best = min(max(0.5 + slack / max(smoothing, 1e-30), 0.0), 1.0)
        gap = costs[i] * (best - share) * (slack + smoothing * (1 - best - share) / 2)
        if gap > 0 or abs(slack) < band:
            order[kept] = i
            kept += 1
        if gap > 0:
            gap_seen += gap
            curvature = 1e-30 + smoothing / costs[i]
            for m in range(len(block_weights)):
                curvature += block_weights[m] * squares[i, m]
            moved = min(max(beta[i] + (slack + smoothing * (0.5 - share)) / curvature, 0.0), costs[i])
            change, beta[i] = signs[i] * (moved - beta[i]), moved
            for j in range(width):
                v[j] += change * row[j]
            for entry in range(first, last):
                v[width + indices[entry]] += change * values[entry]
    return kept, gap_seen
