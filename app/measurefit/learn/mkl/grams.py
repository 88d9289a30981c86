"""Kernel matrices, and the two things that solvers ask of them: products and rows."""

from concurrent.futures import Future
from dataclasses import dataclass
from threading import Lock
from typing import Self

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.compiled import compiled
from measurefit.learn.mkl.building import BuildBudget
from measurefit.learn.mkl.kernels import RUNGS, Bank, Kernel, Points
from measurefit.learn.mkl.pairwise import evaluate_all, next_rung
from measurefit.learn.shards import Features

f32 = np.float32
BLOCK_ROWS, LOW_RANK = 64, 32


def is_low_rank(kernel: Kernel, points: Points) -> bool:
    """Whether a kernel is linear in so few features that they are cheaper to use than its matrix."""
    return kernel.kind == "linear" and not len(points.sparse.values) and LOW_RANK * len(points.dense) <= len(points)


class Matrices:
    """A matrix for each family of kernels, whose rows are computed when a solver first reads them.

    Rows are stored in that order, so only the support takes memory. Threads share them, and a row's bits do not
    depend on who asked for it or with which others.
    """

    def __init__(self, bank: Bank, features: Features) -> None:
        count, self._points = len(features), bank.points(features)
        low_rank = [family for family in bank.families if is_low_rank(family.base, self._points[family.base.view])]
        families = [family for family in bank.families if family not in low_rank]
        self.factors = {family.members[0]: self._points[family.base.view].dense for family in low_rank}
        """The features of each linear kernel that has too few to be worth a matrix."""
        self.values = np.empty((len(families), count, count), f32)
        self.places = np.full(count, -1)
        """Where each row is in `values`, once it is there."""
        self.first_slots = np.cumsum([0, *(RUNGS if any(family.rungs) else 1 for family in families)])
        """A matrix has one slot, or one for each rung of its ladder. The last entry is the count of slots."""
        self.slots = np.full(len(bank.kernels), self.first_slots[-1])
        """Each kernel's, or one past the last."""
        for family, first in zip(families, self.first_slots, strict=False):
            self.slots[family.members] = first + np.array(family.rungs)
        self.scales = np.array([kernel.scale for kernel in bank.kernels])
        self._bases, self._lock = [family.base for family in families], Lock()
        self._blocks: list[Future[None]] = []
        self._block_of, self._taken = np.full(count, -1), 0

    def fetch(self, rows: Integers, budget: BuildBudget) -> None:
        """Compute those of these distinct rows that no thread has taken on, and wait for the rest."""
        while len(rows := rows[self.places[rows] < 0]):
            with budget.block():
                with self._lock:
                    own, first = rows[self._block_of[rows] < 0][:BLOCK_ROWS], self._taken
                    if len(own):
                        self._block_of[own], self._taken = len(self._blocks), first + len(own)
                        self._blocks.append(Future())
                    block = self._blocks[self._block_of[own[0] if len(own) else rows[0]]]
                if len(own):
                    try:
                        self._compute(own, first)
                        block.set_result(None)
                    except BaseException as error:
                        block.set_exception(error)
                block.result()

    def _compute(self, rows: Integers, first: int) -> None:
        block = [view.take(rows) for view in self._points]
        outs = list(self.values[:, first : first + len(rows)])
        evaluate_all(self._bases, block, self._points, outs)
        self.places[rows] = first + np.arange(len(rows))


@dataclass(frozen=True)
class Grams:
    """A bank's kernels between some of the rows of its matrices."""

    matrices: Matrices
    rows: Integers
    spans: Integers
    """`rows` as runs: a start and a stop for each."""
    budget: BuildBudget

    @classmethod
    def among(cls, matrices: Matrices, rows: Integers, budget: BuildBudget) -> Self:
        """The kernels between these rows, which are sorted. It is fast where they make a few long runs."""
        breaks = np.flatnonzero(np.diff(rows) != 1)
        spans = np.column_stack([np.append(rows[:1], rows[breaks + 1]), np.append(rows[breaks], rows[-1:]) + 1])
        return cls(matrices, rows.astype(np.int64), spans.astype(np.int64), budget)

    @classmethod
    def of(cls, bank: Bank, features: Features, budget: BuildBudget | None = None) -> Self:
        return cls.among(Matrices(bank, features), np.arange(len(features)), budget or BuildBudget())

    def __len__(self) -> int:
        return len(self.rows)

    def stored(self, rows: Integers) -> Integers:
        """The places of these rows of the matrices, which are computed if need be."""
        self.matrices.fetch(rows, self.budget)
        return self.matrices.places[rows]

    def products(self, alpha: Floats, sources: Integers | None = None) -> Floats:
        """K_mα for each kernel, reading only the rows where α ≠ 0. α is over `sources`, by default these rows."""
        matrices, support = self.matrices, np.flatnonzero(alpha)
        places = self.stored(sources := (self.rows if sources is None else sources)[support])
        size = np.abs(alpha).max(initial=1e-300)  # α can be far outside float32's range
        weights = np.zeros(len(support) + -len(support) % 4, f32)
        weights[: len(support)] = alpha[support] / size
        out = np.zeros((matrices.first_slots[-1] + 1, len(self)))
        add_products(matrices.values, matrices.first_slots, self.spans, np.resize(places, len(weights)), weights, out)
        products: Floats = out[matrices.slots] * (size * matrices.scales[:, None])
        for kernel, factor in matrices.factors.items():
            coefficients = matrices.scales[kernel] * (factor.take(sources, axis=1) @ alpha[support])
            products[kernel] = (coefficients @ factor)[self.rows]
        return products

    def slot_weights(self, theta: Floats) -> Floats:
        """What `mixed_row` multiplies each slot by to give K_θ."""
        matrices = self.matrices
        return np.bincount(matrices.slots, theta * matrices.scales, matrices.first_slots[-1]).astype(f32)

    def factor(self, theta: Floats) -> Floats:
        """F, where FᵀF is the part of K_θ that `mixed_row` leaves out."""
        scales, parts = np.sqrt(theta * self.matrices.scales).astype(f32), self.matrices.factors.items()
        return np.vstack(
            [np.empty((0, len(self)), f32), *(scales[m] * part.take(self.rows, axis=1) for m, part in parts)]
        )

    def mixed(self, theta: Floats, constant: float) -> Floats:
        """All of K_θ."""
        matrices, kernel, weights = self.matrices, np.empty((len(self), len(self)), f32), self.slot_weights(theta)
        for place, out in zip(self.stored(self.rows), kernel, strict=True):
            mixed_row(matrices.values, matrices.first_slots, self.spans, weights, constant, place, out)
        factor = self.factor(theta)
        return kernel + factor.T @ factor if len(factor) else kernel


@compiled
def add_products(
    matrices: Floats, first_slots: Integers, spans: Integers, rows: Integers, weights: Floats, out: Floats
) -> None:
    """Four rows at a time are summed in float32, and those sums in float64."""
    for index in range(len(matrices)):
        matrix, slot = matrices[index], first_slots[index]
        for k in range(0, len(rows), 4):
            a, b, c, d = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
            at = 0
            for span in range(len(spans)):
                start, stop = spans[span, 0], spans[span, 1]
                ra, rb = matrix[rows[k]][start:stop], matrix[rows[k + 1]][start:stop]
                rc, rd = matrix[rows[k + 2]][start:stop], matrix[rows[k + 3]][start:stop]
                first = out[slot][at:]
                if first_slots[index + 1] == slot + 1:
                    for j in range(len(ra)):
                        first[j] += a * ra[j] + b * rb[j] + c * rc[j] + d * rd[j]
                else:
                    second, third, fourth = out[slot + 1][at:], out[slot + 2][at:], out[slot + 3][at:]
                    for j in range(len(ra)):
                        w, x, y, z = ra[j], rb[j], rc[j], rd[j]
                        first[j] += a * w + b * x + c * y + d * z
                        w, x, y, z = next_rung(w), next_rung(x), next_rung(y), next_rung(z)
                        second[j] += a * w + b * x + c * y + d * z
                        w, x, y, z = next_rung(w), next_rung(x), next_rung(y), next_rung(z)
                        third[j] += a * w + b * x + c * y + d * z
                        w, x, y, z = next_rung(w), next_rung(x), next_rung(y), next_rung(z)
                        fourth[j] += a * w + b * x + c * y + d * z
                at += stop - start


@compiled
def mixed_row(
    matrices: Floats, first_slots: Integers, spans: Integers, weights: Floats, constant: float, row: int, out: Floats
) -> None:
    """One row of the matrices' part of K_θ."""
    for j in range(len(out)):
        out[j] = constant
    for index in range(len(matrices)):
        slot, at = first_slots[index], 0
        for span in range(len(spans)):
            values, target, a = matrices[index, row][spans[span, 0] : spans[span, 1]], out[at:], weights[slot]
            if first_slots[index + 1] == slot + 1:
                for j in range(len(values)):
                    target[j] += a * values[j]
            else:
                b, c, d = weights[slot + 1], weights[slot + 2], weights[slot + 3]
                for j in range(len(values)):
                    second = next_rung(values[j])
                    third = next_rung(second)
                    target[j] += a * values[j] + b * second + c * third + d * next_rung(third)
            at += len(values)
