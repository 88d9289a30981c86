"""Planes below the loss, and the linear programme that minimises their maximum plus the penalty."""

from typing import Any

import highspy
import numpy as np

from measurefit.arrays import Flags, Floats, Integers

IDLE_SOLVES = 30
OPTIONS: dict[str, Any] = {"output_flag": False, "presolve": "off", "solver": "simplex"}


class Bundle:
    """The programme keeps its basis between solves, takes in terms as they become worth their price, and forgets
    planes that have long been slack. Variable 0 is the loss; each term has a positive and a negative part."""

    def __init__(self, prices: Floats) -> None:
        self.prices = prices
        self.terms = np.empty(0, np.int64)
        self.gradients: list[Floats] = []
        self.offsets, self.idle = np.empty(0), np.empty(0, np.int64)
        self.programme: Any = highspy.Highs()  # type: ignore[no-untyped-call]
        for option, value in OPTIONS.items():
            self.programme.setOptionValue(option, value)
        self.programme.addCol(1.0, 0.0, np.inf, 0, np.empty(0, np.int32), np.empty(0))
        self._admit(np.flatnonzero(prices == 0))

    def add(self, offset: float, gradient: Floats) -> None:
        """loss ≥ offset + gradient · weights."""
        row = np.concatenate([[1.0], np.outer(gradient[self.terms], [-1.0, 1.0]).ravel()])
        self.programme.addRow(offset, np.inf, len(row), np.arange(len(row), dtype=np.int32), row)
        self.gradients.append(gradient)
        self.offsets, self.idle = np.append(self.offsets, offset), np.append(self.idle, 0)

    def solve(self) -> tuple[Floats, float]:
        """The weights that the planes favour, and a lower bound on the objective."""
        while True:
            self.programme.run()
            solution = self.programme.getSolution()
            mix = np.maximum(solution.row_dual, 0)
            mix /= max(mix.sum(), 1.0)
            gradient = sum((mix[k] * self.gradients[k] for k in np.flatnonzero(mix)), np.zeros(len(self.prices)))
            urgency = np.abs(gradient) / np.where(self.prices > 0, self.prices, np.inf)
            pull, urgency[self.terms] = urgency.max(initial=1.0), 0
            wanted = np.flatnonzero(urgency > 1 + 1e-6)
            if not len(wanted):
                break
            self._admit(wanted[np.argsort(-urgency[wanted], kind="stable")[:10]])
        weights, parts = np.zeros(len(self.prices)), np.asarray(solution.col_value)
        weights[self.terms] = parts[1::2] - parts[2::2]
        bound = float(mix @ self.offsets / pull)
        self._forget(mix > 0)
        return weights, bound

    def _admit(self, terms: Integers) -> None:
        rows = np.arange(len(self.gradients), dtype=np.int32)
        for term in terms:
            column = np.array([gradient[term] for gradient in self.gradients], float)
            for sign in (-1.0, 1.0):
                self.programme.addCol(self.prices[term], 0.0, np.inf, len(rows), rows, sign * column)
        self.terms = np.concatenate([self.terms, terms])

    def _forget(self, binding: Flags) -> None:
        self.idle = np.where(binding, 0, self.idle + 1)
        if self.idle.max() > 2 * IDLE_SOLVES:
            kept = self.idle <= IDLE_SOLVES
            self.programme.deleteRows(int((~kept).sum()), np.flatnonzero(~kept).astype(np.int32))
            self.gradients = [gradient for gradient, keep in zip(self.gradients, kept, strict=True) if keep]
            self.offsets, self.idle = self.offsets[kept], self.idle[kept]
