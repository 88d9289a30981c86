"""Whole kernel matrices, and the two things that solvers ask of them: products and rows."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from threading import Lock
from typing import Self

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.compiled import compiled
from measurefit.learn.mkl.kernels import RUNGS, Bank
from measurefit.learn.mkl.pairwise import evaluate, next_rung
from measurefit.learn.shards import Features

f32 = np.float32
BLOCK_ROWS = 128
ROUND_SECONDS = 0.25


class SharedBuild:
    """Work in blocks, shared between the threads that need its result. Who does which block changes nothing."""

    def __init__(self, rows: int, block_rows: int, build: Callable[[int, int], None]) -> None:
        self._build = build
        self._missing = {(start, min(start + block_rows, rows)): Lock() for start in range(0, rows, block_rows)}

    def finish(self, until: float = math.inf) -> bool:
        """Build until all is done, or until this `time.time`. Returns whether all is done."""
        for wait in (False, True):
            for block, lock in self._missing.copy().items():
                if time.time() >= until:
                    return not self._missing
                if lock.acquire(wait):
                    try:
                        if block in self._missing:
                            self._build(*block)
                            del self._missing[block]
                    finally:
                        lock.release()
        return True

    def advance(self, deadline: float) -> bool:
        """Build for one round, which is short so that a job can be cancelled between two."""
        return self.finish(min(deadline, time.time() + ROUND_SECONDS))


@dataclass(frozen=True)
class Grams:
    """A bank's kernels between some of the rows that its matrices hold."""

    matrices: Floats
    """Families × all rows × all rows, in float32."""
    first_slots: Integers
    """A matrix has one slot, or one for each rung of its ladder. The last entry is the count of slots."""
    slots: Integers
    """Each kernel's."""
    scales: Floats
    rows: Integers
    spans: Integers
    """`rows` as runs: a start and a stop for each."""

    @classmethod
    def planned(cls, bank: Bank, features: Features) -> tuple[Self, SharedBuild]:
        """The matrices, and the work that fills them."""
        count, points = len(features), bank.points(features)
        matrices = np.empty((len(bank.families), count, count), f32)
        first_slots = np.cumsum([0, *(RUNGS if any(family.rungs) else 1 for family in bank.families)])
        slots = np.empty(len(bank.kernels), np.int64)
        for family, first in zip(bank.families, first_slots, strict=False):
            slots[family.members] = first + np.array(family.rungs)

        def build(start: int, stop: int) -> None:
            block = [view.between(start, stop) for view in points]
            for (kernel, _, _), matrix in zip(bank.families, matrices, strict=True):
                if kernel.kind == "additive":  # dear enough that one triangle and a copy beat both triangles
                    values = evaluate(kernel, block[kernel.view], points[kernel.view].between(0, stop))
                    matrix[start:stop, :stop], matrix[:start, start:stop] = values, values[:, :start].T
                else:
                    evaluate(kernel, block[kernel.view], points[kernel.view], matrix[start:stop])

        scales = np.array([kernel.scale for kernel in bank.kernels])
        grams = cls(matrices, first_slots, slots, scales, np.arange(count), np.array([[0, count]]))
        return grams, SharedBuild(count, BLOCK_ROWS, build)

    @classmethod
    def of(cls, bank: Bank, features: Features) -> Self:
        grams, build = cls.planned(bank, features)
        build.finish()
        return grams

    def __len__(self) -> int:
        return len(self.rows)

    def among(self, rows: Integers) -> Self:
        """The kernels between these rows, which are sorted. It is fast where they make a few long runs."""
        breaks = np.flatnonzero(np.diff(rows) != 1)
        spans = np.column_stack([np.append(rows[:1], rows[breaks + 1]), np.append(rows[breaks], rows[-1:]) + 1])
        return replace(self, rows=rows.astype(np.int64), spans=spans.astype(np.int64))

    def products(self, alpha: Floats, sources: Integers | None = None) -> Floats:
        """K_mα for each kernel, reading only the rows where α ≠ 0. α is over `sources`, by default these rows."""
        support = np.flatnonzero(alpha)
        padding = (0, -len(support) % 4)
        rows = np.concatenate([(self.rows if sources is None else sources)[support], np.zeros(padding[1], np.int64)])
        size = np.abs(alpha).max(initial=1e-300)  # α can be far outside float32's range
        weights = np.concatenate([alpha[support] / size, np.zeros(padding[1])]).astype(f32)
        out = np.zeros((self.first_slots[-1], len(self)))
        add_products(self.matrices, self.first_slots, self.spans, rows, weights, out)
        products: Floats = out[self.slots] * (size * self.scales[:, None])
        return products

    def slot_weights(self, theta: Floats) -> Floats:
        """What `mixed_row` multiplies each slot by to give K_θ."""
        return np.bincount(self.slots, theta * self.scales, self.first_slots[-1]).astype(f32)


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
    """One row of K_θ."""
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
