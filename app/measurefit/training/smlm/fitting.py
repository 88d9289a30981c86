"""One SMLM fit: the objective for a candidate, the walk down to its price, and the limit on columns."""

from dataclasses import dataclass, replace

import numpy as np

from measurefit.arrays import Flags, Floats, Integers
from measurefit.learn.class_counts import class_counts
from measurefit.learn.executor import Executor
from measurefit.learn.measures.base import Measure
from measurefit.learn.shards import BinaryProblem
from measurefit.learn.smlm.basis import Basis, Linear
from measurefit.learn.smlm.intercept import with_intercept
from measurefit.learn.smlm.knots import ClassSamples, Extremes, Units
from measurefit.learn.smlm.losses.of_measure import default_smoothing, loss_of
from measurefit.learn.smlm.objective import Objective, Solution
from measurefit.learn.smlm.pairs import Pairs
from measurefit.learn.smlm.pruning import Reliance, best_columns, pruned
from measurefit.learn.smlm.solvers.continuation import continuation
from measurefit.learn.smlm.solvers.cutting_plane import cutting_plane
from measurefit.learn.smlm.solvers.fista import fista
from measurefit.learn.smlm.solvers.newton import Iterate, iterate_at, newton
from measurefit.specification.smlm_params import SmlmParams
from measurefit.training.smlm.candidates import STRIDE, Recipe, SmlmCandidate
from measurefit.training.validation.plan import Parts

SMOOTH_TUNING_TOL, EXACT_TUNING_TOL = 4e-3, 3e-2
FISTA_ROUNDS, FISTA_TUNING_ROUNDS = 3000, 150
MOST_STOPS = 8
WIDEST_IN_PAIR = 1e145
"""A pair's weight is divided by both columns' spreads, and must remain a float."""


@dataclass(frozen=True)
class Fit:
    candidate: SmlmCandidate
    rows: BinaryProblem
    counts: tuple[int, int]
    """Of the positive rows and of the negative ones."""
    pairs: Pairs
    weights: Floats
    """Where a path goes on from, as is the position: the solution before any limit on columns."""
    position: Iterate | None
    solution: Solution
    model: Linear


@dataclass(frozen=True)
class Trainer:
    params: SmlmParams
    measure: Measure
    lines: Basis
    extremes: Extremes
    units: Units
    feature_inputs: Integers
    dense_width: int
    panels: tuple[tuple[Parts, Integers], ...] = ()
    """Where classes share a limit on columns: for each set of training parts, the columns that all may read."""

    def columns_of(self, basis: Basis) -> Integers:
        """terms × 4: the columns that each term reads, with -1 for none."""
        columns, factors = np.full((len(basis), 4), -1), basis.ramps.features
        columns[1 : basis.first_ramp, :2] = self.feature_inputs[self.dense_width :]
        columns[basis.first_ramp :] = np.where(factors[..., None] < 0, -1, self.feature_inputs[factors]).reshape(-1, 4)
        return columns

    def objective(
        self, rows: BinaryProblem, counts: tuple[int, int], basis: Basis, recipe: Recipe, price: float
    ) -> Objective:
        loss, prices = loss_of(self.measure, *counts, recipe.smoothing), np.full(len(basis), price)
        # A ranking measure's hinge needs an intercept to be that measure's loss, even where the model keeps none.
        prices[0] = 0.0 if (self.params.fit_intercept or self.measure.ranks) and loss.has_intercept else np.inf
        if self.panels:
            prices[~reads_only(self.columns_of(basis), dict(self.panels)[rows.parts])] = np.inf
        return Objective(loss, rows, basis, prices, recipe.ridge * price)

    def objective_of(self, fit: Fit, recipe: Recipe, price: float) -> Objective:
        return self.objective(fit.rows, fit.counts, fit.pairs.basis, recipe, price)

    def first_terms(self, executor: Executor, rows: BinaryProblem, counts: tuple[int, int], recipe: Recipe) -> Pairs:
        features = np.arange(self.dense_width)
        if self.panels:
            features = features[reads_only(self.feature_inputs[features], dict(self.panels)[rows.parts])]
        if recipe.shape == "linear" or not len(features):
            return Pairs.none(self.lines, self.lines.ramps.take(features[:0]))
        spread = ClassSamples.of(executor, rows, counts, features, self.units)
        conditions = spread.conditions()
        spans = self.units.spans[conditions.features[:, 0]]
        paired = np.flatnonzero((spans > 1 / WIDEST_IN_PAIR) & (spans < WIDEST_IN_PAIR) & recipe.pairs)
        return Pairs.none(spread.bent(self.lines, recipe.shape, self.extremes), conditions.take(paired))

    def smooth(self, recipe: Recipe) -> Recipe:
        return recipe._replace(smoothing=recipe.smoothing or default_smoothing(self.measure) / 2)

    def empty(self, executor: Executor, rows: BinaryProblem, recipe: Recipe) -> Fit:
        """The best model with no terms, as the fit at the least price that keeps it so."""
        [counts] = class_counts(executor, rows.parts, [rows.positive])
        pairs = self.first_terms(executor, rows, counts, recipe)
        objective = self.objective(rows, counts, pairs.basis, self.smooth(recipe), 1.0)
        weights = np.zeros(len(pairs.basis))
        if self.objective(rows, counts, pairs.basis, recipe, 1.0).prices[0] == 0:
            weights[0] = objective.loss.best_constant()
        survey = objective.survey(executor, weights)
        pulls = np.abs(survey.slopes.gradient) * np.isfinite(objective.prices)
        candidate = SmlmCandidate(recipe, 0.0, float(pulls[1:].max(initial=1e-30)))
        position, solution = Iterate(weights, survey, np.zeros(1, int)), Solution(weights, survey.value, 0.0, 1)
        return Fit(candidate, rows, counts, pairs, weights, position, solution, pairs.basis.linear(weights))

    def final_fit(self, executor: Executor, rows: BinaryProblem, candidate: SmlmCandidate, tuned: Fit | None) -> Fit:
        """It starts afresh, so that the model's params alone give it again. Out of time, a fold's fit may be better."""
        fit = self.fit(executor, rows, candidate, None, final=True)
        if tuned is not None and executor.monitor.out_of_time():
            tuned = replace(tuned, rows=rows, counts=fit.counts)
            objective = self.objective_of(tuned, candidate.recipe, candidate.price)
            if (value := objective.value(executor, tuned.solution.weights)) < fit.solution.objective:
                return replace(tuned, solution=tuned.solution._replace(objective=value, lower_bound=0.0))
        return fit

    def fit(
        self, executor: Executor, rows: BinaryProblem, candidate: SmlmCandidate, start: Fit | None, *, final: bool
    ) -> Fit:
        recipe = candidate.recipe
        fit = start if start is not None and start.candidate.recipe == recipe else self.empty(executor, rows, recipe)
        prices = [candidate.price]
        if recipe.is_smooth_newton:
            # Newton is at its best from a near start, and pairs are found on the way down.
            stops = int(np.log(fit.candidate.price / candidate.price) / np.log(STRIDE) - 0.4)
            prices = [candidate.price * STRIDE**stop for stop in range(min(max(stops, 0), MOST_STOPS), -1, -1)]
        pairs, weights, position, rounds = fit.pairs, fit.weights, fit.position, 0
        for price in prices:
            objective = self.objective(rows, fit.counts, pairs.basis, recipe, price)
            if recipe.pairs and position is not None:
                pairs, position = pairs.renewed(executor, objective, position, price)
                objective, weights = self.objective(rows, fit.counts, pairs.basis, recipe, price), position.weights
            solution, position = self.solve(
                executor, objective, recipe, weights, position, final and price == prices[-1]
            )
            weights, rounds = solution.weights, rounds + solution.rounds
        if (allowed := self.allowed_terms(executor, objective, fit.counts, recipe, weights)) is not None:
            limited = replace(objective, prices=np.where(allowed, objective.prices, np.inf))
            solution, _ = self.solve(executor, limited, recipe, weights * allowed, None, final)
            rounds += solution.rounds
        model = self.model_of(executor, objective, solution.weights)
        return Fit(candidate, rows, fit.counts, pairs, weights, position, solution._replace(rounds=rounds), model)

    def solve(
        self, executor: Executor, objective: Objective, recipe: Recipe, start: Floats, at: Iterate | None, final: bool
    ) -> tuple[Solution, Iterate | None]:
        loose = SMOOTH_TUNING_TOL if recipe.is_smooth_newton else EXACT_TUNING_TOL
        tol = self.params.tol if final else max(self.params.tol, loose)
        if recipe.is_smooth_newton:
            return newton(executor, objective, at or iterate_at(executor, objective, start), tol, prove=final)
        if recipe.solver == "newton":
            return continuation(executor, objective, start, tol), None
        if recipe.solver == "fista":
            return fista(executor, objective, start, tol, FISTA_ROUNDS if final else FISTA_TUNING_ROUNDS), None
        return cutting_plane(executor, objective, start, tol), None

    def allowed_terms(
        self, executor: Executor, objective: Objective, counts: tuple[int, int], recipe: Recipe, weights: Floats
    ) -> Flags | None:
        """The terms of the columns that matter most, if the weights read more columns than they may."""
        if (most := self.params.max_columns) is None:
            return None
        columns = self.columns_of(objective.basis)
        if len(np.setdiff1d(columns[weights != 0], [-1])) <= most:
            return None
        smooth = replace(objective, loss=loss_of(self.measure, *counts, self.smooth(recipe).smoothing))
        return reads_only(columns, best_columns([Reliance.of(executor, smooth, weights, columns)], most))

    def simplified(self, executor: Executor, fit: Fit) -> Fit:
        recipe = fit.candidate.recipe
        if not recipe.prune:
            return fit
        objective = self.objective_of(fit, self.smooth(recipe), fit.candidate.price)
        weights = pruned(executor, objective, fit.solution.weights, recipe.prune * fit.solution.objective)
        return replace(fit, model=self.model_of(executor, objective, weights))

    def model_of(self, executor: Executor, objective: Objective, weights: Floats) -> Linear:
        model = objective.basis.linear(weights)
        if not self.params.fit_intercept:
            return model._replace(intercept=0.0)
        return model if objective.loss.has_intercept else with_intercept(executor, objective.rows, model)


def reads_only(columns: Integers, allowed: Integers) -> Flags:
    """For each term, whether all its `columns` are allowed."""
    return np.asarray(np.isin(columns, [-1, *allowed]).all(axis=1))
