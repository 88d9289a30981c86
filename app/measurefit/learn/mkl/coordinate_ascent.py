"""Dual coordinate ascent on explicit features φ, with θ updated after every sweep.

The scores are w·φ, with w = θ·v and v = Σβyφ. With θ at its best, the penalty is ½(Σ ‖w_m‖^r)^(2/r) + ½b², where
r = 2p/(p + 1), and the dual is Σβ − ½‖(‖v_m‖²)‖_q − ½(Σβy)².
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.compiled import compiled
from measurefit.learn.mkl.norms import conjugate, dual_weights, norm, primal_weights
from measurefit.learn.mkl.nystrom import Mapped
from measurefit.learn.mkl.problem import SolverSettings, never
from measurefit.learn.mkl.shuffle import shuffle

MAX_SWEEPS = 100


@dataclass(frozen=True)
class Penalty:
    blocks: Integers
    """The kernel of each feature. The intercept is one past the last."""
    goal: SolverSettings

    def squares(self, vector: Floats) -> Floats:
        return np.asarray(np.bincount(self.blocks, vector * vector), np.float64)

    def primal(self, w: Floats) -> float:
        squares = self.squares(w)
        return (norm(squares[:-1], self.goal.p / (self.goal.p + 1)) + float(squares[-1])) / 2

    def dual(self, v: Floats) -> float:
        squares = self.squares(v)
        return (norm(squares[:-1], conjugate(self.goal.p)) + self.goal.constant * float(squares[-1])) / 2

    def theta(self, w: Floats) -> Floats:
        return primal_weights(self.squares(w)[:-1], self.goal.p)


class Sample(NamedTuple):
    """Cases, each of which is a row of `mapped`."""

    mapped: Mapped
    rows: Integers
    signs: Floats
    costs: Floats
    smoothing: float = 0.0
    """The width of the band around the margin in which the hinge is rounded."""

    def pull(self, beta: Floats) -> Floats:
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


def slopes(slack: Floats, smoothing: float) -> Floats:
    """Of the rounded hinge: each row's β/C."""
    return np.clip(0.5 + slack / max(smoothing, 1e-30), 0, 1)


def plane(beta: Floats, costs: Floats, slack: Floats, smoothing: float) -> float:
    """The lower bound that β gives on the rounded hinge."""
    return float(beta @ (slack + smoothing / 2 * (1 - beta / costs)))


def rounded_hinge(costs: Floats, slack: Floats, smoothing: float) -> float:
    return plane(costs * slopes(slack, smoothing), costs, slack, smoothing)


class Ascent(NamedTuple):
    beta: Floats
    w: Floats
    objective: float
    """The penalty and the sample's loss."""
    excess: float
    """The absolute duality gap."""
    passes: int


def ascend(
    sample: Sample,
    penalty: Penalty,
    beta: Floats,
    v: Floats,
    theta: Floats | None,
    target: float | None,
    passes: int,
    check: Callable[[], None] = never,
) -> Ascent:
    """Move the sample's β until the gap is `target`, or `tol` of the objective. Other rows' part of v is fixed."""
    goal, (dense, sparse, squares) = penalty.goal, sample.mapped
    beta, v, squares, state = beta.copy(), v.copy(), squares[sample.rows], 1
    theta = dual_weights(penalty.squares(v)[:-1], conjugate(goal.p)) if theta is None else theta
    for done in range(passes + 1):
        w = np.append(theta, goal.constant)[penalty.blocks] * v
        margins = sample.margins(w) if w.any() else np.zeros(len(beta))
        loss, size = rounded_hinge(sample.costs, 1 - margins, sample.smoothing), penalty.primal(w)
        excess = loss - plane(beta, sample.costs, 1 - margins, sample.smoothing) + size + penalty.dual(v) - float(w @ v)
        enough = goal.tol * (loss + size) if target is None else target
        if excess <= enough or done == passes or (goal.out_of_time() and w.any()):
            break
        # Rows at a bound, and this far on the right side of the margin, sit out until the next pass.
        band = float(np.clip(np.sqrt(excess / (loss + size)), 0.02, 1)) + sample.smoothing / 2
        settled = np.where(margins > 1, beta == 0, beta == sample.costs) & (np.abs(1 - margins) > band)
        order = np.flatnonzero(~settled)
        count = len(order)
        for _ in range(MAX_SWEEPS):
            check()
            weights = np.append(theta, goal.constant)
            state = shuffle(order, count, state)
            count, seen = sweep(
                dense, sparse.starts, sparse.indices, sparse.values, sample.rows, sample.signs, sample.costs,
                squares, weights, weights[penalty.blocks], order, count, band, sample.smoothing, beta, v,
            )  # fmt: skip
            theta = primal_weights(theta**2 * penalty.squares(v)[:-1], goal.p)
            if seen <= max(0.1 * excess, 0.5 * enough):
                break
    return Ascent(beta, w, loss + size, excess, done)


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
    """Visit the first `count` of `order`, and keep there those not settled. Returns their count and the gaps seen."""
    width, kept, seen = dense.shape[1], 0, 0.0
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
            seen += gap
            curvature = 1e-30 + smoothing / costs[i]
            for m in range(len(block_weights)):
                curvature += block_weights[m] * squares[i, m]
            moved = min(max(beta[i] + (slack + smoothing * (0.5 - share)) / curvature, 0.0), costs[i])
            change, beta[i] = signs[i] * (moved - beta[i]), moved
            for j in range(width):
                v[j] += change * row[j]
            for entry in range(first, last):
                v[width + indices[entry]] += change * values[entry]
    return kept, seen
