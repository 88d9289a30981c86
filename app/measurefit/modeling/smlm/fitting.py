"""One SMLM fit: the objective for a candidate, the solver for it, and the limit on columns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.class_counts import class_counts
from measurefit.learn.executor import Executor
from measurefit.learn.measures import Measure
from measurefit.learn.shards import Rows
from measurefit.learn.smlm.basis import Basis, Linear, Shape
from measurefit.learn.smlm.losses.of_measure import loss_of
from measurefit.learn.smlm.objective import Objective, Solution
from measurefit.learn.smlm.solvers.continuation import continuation
from measurefit.learn.smlm.solvers.cutting_plane import cutting_plane
from measurefit.learn.smlm.solvers.fista import fista
from measurefit.learn.smlm.solvers.newton import Position, newton, position_at
from measurefit.modeling.smlm.params import SmlmParams

TUNING_TOL = {"newton": 2e-3, "exact": 2e-2}
FISTA_ROUNDS = {True: 3000, False: 150}


class Candidate(NamedTuple):
    shape: Shape
    smoothing: float
    C: float
    price: float
    """λ: what C comes to on all training rows. Folds share it, so that their scores are on the final model's scale."""


@dataclass(frozen=True)
class Fit:
    candidate: Candidate
    rows: Rows
    model: Linear
    solution: Solution
    position: Position | None


@dataclass(frozen=True)
class Trainer:
    params: SmlmParams
    measure: Measure
    bases: list[Basis]
    feature_columns: Integers
    dense_width: int

    def solver(self, candidate: Candidate) -> str:
        if self.params.solver != "auto":
            return self.params.solver
        return "cutting_plane" if candidate.smoothing == 0 and self.measure.exact_loss == "tuples" else "newton"

    def fit(self, executor: Executor, rows: Rows, candidate: Candidate, start: Fit | None, *, final: bool) -> Fit:
        basis = next(basis for basis in self.bases if basis.shape == candidate.shape)
        [counts] = class_counts(executor, rows.parts, [rows.positive])
        loss = loss_of(self.measure, *counts, candidate.smoothing)
        # A ranking measure's hinge needs an intercept to be that measure's loss, even where the model keeps none.
        constant = loss.best_constant() if self.params.fit_intercept or self.measure.ranks else None
        prices = np.full(len(basis), candidate.price)
        prices[0] = np.inf if constant is None else 0.0
        objective = Objective(loss, rows, basis, prices)

        weights, position = np.zeros(len(basis)), None
        weights[0] = constant or 0.0
        if start is not None and start.candidate[:2] == candidate[:2]:
            weights, position = start.solution.weights, start.position
            if position is not None and start.rows != rows:
                position = position_at(executor, objective, weights, position)
        solution, position = self.solve(executor, objective, candidate, weights, position, final)
        model = basis.linear(solution.weights)
        if not self.params.fit_intercept:
            model = model._replace(intercept=0.0)
        return Fit(candidate, rows, model, solution, position)

    def solve(
        self,
        executor: Executor,
        objective: Objective,
        candidate: Candidate,
        weights: Floats,
        position: Position | None,
        final: bool,
    ) -> tuple[Solution, Position | None]:
        solver = self.solver(candidate)
        smooth = solver == "newton" and candidate.smoothing > 0
        tol = self.params.tol if final else max(self.params.tol, TUNING_TOL["newton" if smooth else "exact"])
        if smooth:
            return newton(executor, objective, position or position_at(executor, objective, weights), tol, prove=final)
        if solver == "newton":
            return continuation(executor, objective, weights, tol), None
        if solver == "fista":
            return fista(executor, objective, weights, tol, FISTA_ROUNDS[final]), None
        return cutting_plane(executor, objective, weights, tol), None
