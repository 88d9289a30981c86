"""The bundle: cutting planes below the loss, and the linear programme over them.

It minimises r + Σ λ_j·|w_j| over w and r ≥ 0, subject to r ≥ offset_k + gradient_k·w for each cutting plane k.
"""

from typing import Any

import highspy
import numpy as np

from measurefit.arrays import Flags, Floats, Integers

IDLE_SOLVES = 30
OPTIONS: dict[str, Any] = {"output_flag": False, "presolve": "off", "solver": "simplex"}


class Bundle:
    """The programme keeps its simplex basis between solves, adds a term once its gradient exceeds its λ, and drops
    cutting planes that have long been slack. Variable 0 is r; each term has a positive and a negative part.
    """

    def __init__(self, lambdas: Floats) -> None:
        self.lambdas = lambdas
        self.terms = np.empty(0, np.int64)
        self.gradients: list[Floats] = []
        self.offsets, self.idle = np.empty(0), np.empty(0, np.int64)
        self.programme: Any = highspy.Highs()  # type: ignore[no-untyped-call]
        for option, value in OPTIONS.items():
            self.programme.setOptionValue(option, value)
        self.programme.addCol(1.0, 0.0, np.inf, 0, np.empty(0, np.int32), np.empty(0))
        self._add_terms(np.flatnonzero(lambdas == 0))

    def add(self, offset: float, gradient: Floats) -> None:
        """loss ≥ offset + gradient · weights."""
        row = np.concatenate([[1.0], np.outer(gradient[self.terms], [-1.0, 1.0]).ravel()])
        self.programme.addRow(offset, np.inf, len(row), np.arange(len(row), dtype=np.int32), row)
        self.gradients.append(gradient)
        self.offsets, self.idle = np.append(self.offsets, offset), np.append(self.idle, 0)

    def solve(self) -> tuple[Floats, float]:
        """The programme's weights, and a dual bound on the objective."""
        while True:
            self.programme.run()
            solution = self.programme.getSolution()
            multipliers = np.maximum(solution.row_dual, 0)
            multipliers /= max(multipliers.sum(), 1.0)
            weighted = (multipliers[k] * self.gradients[k] for k in np.flatnonzero(multipliers))
            gradient = sum(weighted, np.zeros(len(self.lambdas)))
            ratios = np.abs(gradient) / np.where(self.lambdas > 0, self.lambdas, np.inf)
            scale = ratios.max(initial=1.0)
            ratios[self.terms] = 0
            violators = np.flatnonzero(ratios > 1 + 1e-6)
            if not len(violators):
                break
            self._add_terms(violators[np.argsort(-ratios[violators], kind="stable")[:10]])
        weights, parts = np.zeros(len(self.lambdas)), np.asarray(solution.col_value)
        weights[self.terms] = parts[1::2] - parts[2::2]
        bound = float(multipliers @ self.offsets / scale)
        self._drop_idle(multipliers > 0)
        return weights, bound

    def _add_terms(self, terms: Integers) -> None:
        rows = np.arange(len(self.gradients), dtype=np.int32)
        for term in terms:
            column = np.array([gradient[term] for gradient in self.gradients], float)
            for sign in (-1.0, 1.0):
                self.programme.addCol(self.lambdas[term], 0.0, np.inf, len(rows), rows, sign * column)
        self.terms = np.concatenate([self.terms, terms])

    def _drop_idle(self, binding: Flags) -> None:
        self.idle = np.where(binding, 0, self.idle + 1)
        if self.idle.max() > 2 * IDLE_SOLVES:
            kept = self.idle <= IDLE_SOLVES
            self.programme.deleteRows(int((~kept).sum()), np.flatnonzero(~kept).astype(np.int32))
            self.gradients = [gradient for gradient, keep in zip(self.gradients, kept, strict=True) if keep]
            self.offsets, self.idle = self.offsets[kept], self.idle[kept]
