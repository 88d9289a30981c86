"""One SMLM fit: the objective for a candidate, the solver for it, and the limit on columns."""

from dataclasses import dataclass, replace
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
from measurefit.learn.smlm.pairs import promising_pairs, strongest, with_pairs
from measurefit.learn.smlm.ramps import Ramps
from measurefit.learn.smlm.solvers.continuation import continuation
from measurefit.learn.smlm.solvers.cutting_plane import cutting_plane
from measurefit.learn.smlm.solvers.fista import fista
from measurefit.learn.smlm.solvers.newton import Position, newton, position_at
from measurefit.modeling.smlm.params import SmlmParams

TUNING_TOL = {"newton": 2e-3, "exact": 2e-2}
STRIDE = 3
FISTA_ROUNDS = {True: 3000, False: 150}


class Recipe(NamedTuple):
    """All of a candidate but its C."""

    shape: Shape
    pairs: bool
    smoothing: float
    ridge: float
    """As a multiple of λ."""


class Candidate(NamedTuple):
    recipe: Recipe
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
    conditions: Ramps
    pairs: Integers


@dataclass(frozen=True)
class Trainer:
    params: SmlmParams
    measure: Measure
    bases: list[Basis]
    conditions: Ramps
    feature_columns: Integers
    dense_width: int

    def solver(self, recipe: Recipe) -> str:
        if self.params.solver != "auto":
            return self.params.solver
        return "cutting_plane" if recipe.smoothing == 0 and self.measure.exact_loss == "tuples" else "newton"

    def objective(self, executor: Executor, rows: Rows, recipe: Recipe, price: float, fit: Fit | None) -> Objective:
        basis = next(basis for basis in self.bases if basis.shape == recipe.shape)
        if fit is not None and len(fit.pairs):
            basis = with_pairs(basis, fit.conditions, fit.pairs)
        [counts] = class_counts(executor, rows.parts, [rows.positive])
        loss, prices = loss_of(self.measure, *counts, recipe.smoothing), np.full(len(basis), price)
        # A ranking measure's hinge needs an intercept to be that measure's loss, even where the model keeps none.
        free = (self.params.fit_intercept or self.measure.ranks) and loss.best_constant() is not None
        prices[0] = 0.0 if free else np.inf
        return Objective(loss, rows, basis, prices, recipe.ridge * price)

    def empty(self, executor: Executor, rows: Rows, recipe: Recipe) -> Fit:
        """The best model with no terms, as the fit at the least price that keeps it so."""
        objective = self.objective(executor, rows, recipe._replace(smoothing=recipe.smoothing or 1.0), 1.0, None)
        weights = np.zeros(len(objective.basis))
        weights[0] = (objective.loss.best_constant() or 0.0) if objective.prices[0] == 0 else 0.0
        survey = objective.survey(executor, weights)
        price = float(np.abs(survey.slopes.gradient[1:]).max(initial=1e-30))
        conditions = strongest(self.conditions, objective.basis, survey.slopes.gradient)
        solution, position = (
            Solution(weights, survey.value, survey.value, 1),
            Position(weights, survey, np.zeros(1, int)),
        )
        model = objective.basis.linear(weights)
        return Fit(Candidate(recipe, 0.0, price), rows, model, solution, position, conditions, np.empty((0, 2), int))

    def fit(self, executor: Executor, rows: Rows, candidate: Candidate, start: Fit | None, *, final: bool) -> Fit:
        fit = start
        if fit is None or fit.rows != rows or fit.candidate.recipe != candidate.recipe or final:
            fit = self.empty(executor, rows, candidate.recipe)
        if self.solver(candidate.recipe) == "newton" and candidate.recipe.smoothing > 0:
            steps = int(np.log(fit.candidate.price / candidate.price) / np.log(STRIDE) - 0.25)
            for step in range(min(steps, 8), 0, -1):
                fit = self.advance(executor, fit, candidate._replace(price=candidate.price * STRIDE**step), final=False)
        return self.advance(executor, fit, candidate, final=final)

    def advance(self, executor: Executor, fit: Fit, candidate: Candidate, *, final: bool) -> Fit:
        recipe, position, weights = candidate.recipe, fit.position, fit.solution.weights
        objective = self.objective(executor, fit.rows, recipe, candidate.price, fit)
        if recipe.pairs and len(fit.conditions) > 1 and position is not None and weights[1:].any():
            mass = 2 * position.survey.slopes.mass
            found = promising_pairs(executor, objective, weights, mass, fit.conditions, fit.pairs, candidate.price)
            if len(found):
                fit = replace(fit, pairs=np.concatenate([fit.pairs, found]))
                objective = self.objective(executor, fit.rows, recipe, candidate.price, fit)
                weights = np.concatenate([weights, np.zeros(len(found))])
                gradient = np.concatenate([position.survey.slopes.gradient, np.full(len(found), 1e30)])
                survey = position.survey._replace(slopes=position.survey.slopes._replace(gradient=gradient))
                position = position_at(executor, objective, weights, replace(position, survey=survey))
        solution, position = self.solve(executor, objective, recipe, weights, position, final)
        model = objective.basis.linear(solution.weights)
        if not self.params.fit_intercept:
            model = model._replace(intercept=0.0)
        return replace(fit, candidate=candidate, model=model, solution=solution, position=position)

    def solve(
        self,
        executor: Executor,
        objective: Objective,
        recipe: Recipe,
        weights: Floats,
        position: Position | None,
        final: bool,
    ) -> tuple[Solution, Position | None]:
        solver = self.solver(recipe)
        smooth = solver == "newton" and recipe.smoothing > 0
        tol = self.params.tol if final else max(self.params.tol, TUNING_TOL["newton" if smooth else "exact"])
        if smooth:
            return newton(executor, objective, position or position_at(executor, objective, weights), tol, prove=final)
        if solver == "newton":
            return continuation(executor, objective, weights, tol), None
        if solver == "fista":
            return fista(executor, objective, weights, tol, FISTA_ROUNDS[final]), None
        return cutting_plane(executor, objective, weights, tol), None
