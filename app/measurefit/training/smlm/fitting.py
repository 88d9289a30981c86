"""One SMLM fit: the objective for a candidate, the warm starts down to its λ, and the limit on columns."""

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
from measurefit.learn.smlm.pruning import ColumnSaliency, best_columns, pruned
from measurefit.learn.smlm.solvers.continuation import continuation
from measurefit.learn.smlm.solvers.cutting_plane import cutting_plane
from measurefit.learn.smlm.solvers.fista import fista
from measurefit.learn.smlm.solvers.newton import Iterate, iterate_at, newton
from measurefit.specification.smlm_params import SmlmParams
from measurefit.training.smlm.candidates import PATH_RATIO, Recipe, SmlmCandidate
from measurefit.training.validation.plan import Parts

SMOOTH_TUNING_TOL, EXACT_TUNING_TOL = 4e-3, 3e-2
FISTA_ROUNDS, FISTA_TUNING_ROUNDS = 3000, 150
MAX_WARM_STARTS = 8
WIDEST_IN_PAIR = 1e145
"""A pair's weight is divided by both columns' spreads, and must remain a float."""


@dataclass(frozen=True)
class SmlmFit:
    candidate: SmlmCandidate
    problem: BinaryProblem
    counts: tuple[int, int]
    """Of the positive rows and of the negative ones."""
    pairs: Pairs
    weights: Floats
    """The solution before any limit on columns. The next λ starts from it, and from `iterate`."""
    iterate: Iterate | None
    solution: Solution
    model: Linear


@dataclass(frozen=True)
class SmlmTrainer:
    params: SmlmParams
    measure: Measure
    lines: Basis
    extremes: Extremes
    units: Units
    feature_inputs: Integers
    dense_width: int
    shared_columns: tuple[tuple[Parts, Integers], ...] = ()
    """Where classes share a limit on columns: for each set of training parts, the columns that all may read."""

    def columns_of(self, basis: Basis) -> Integers:
        """terms × 4: the columns that each term reads, with -1 for none."""
        columns, factors = np.full((len(basis), 4), -1), basis.ramps.features
        columns[1 : basis.first_ramp, :2] = self.feature_inputs[self.dense_width :]
        columns[basis.first_ramp :] = np.where(factors[..., None] < 0, -1, self.feature_inputs[factors]).reshape(-1, 4)
        return columns

    def objective(
        self, problem: BinaryProblem, counts: tuple[int, int], basis: Basis, recipe: Recipe, lambda_: float
    ) -> Objective:
        loss, lambdas = loss_of(self.measure, *counts, recipe.smoothing), np.full(len(basis), lambda_)
        # A ranking measure's hinge needs an intercept to be that measure's loss, even where the model keeps none.
        lambdas[0] = 0.0 if (self.params.fit_intercept or self.measure.ranks) and loss.has_intercept else np.inf
        if self.shared_columns:
            lambdas[~reads_only(self.columns_of(basis), dict(self.shared_columns)[problem.parts])] = np.inf
        return Objective(loss, problem, basis, lambdas, recipe.ridge * lambda_)

    def objective_of(self, fit: SmlmFit, recipe: Recipe, lambda_: float) -> Objective:
        return self.objective(fit.problem, fit.counts, fit.pairs.basis, recipe, lambda_)

    def first_terms(self, executor: Executor, problem: BinaryProblem, counts: tuple[int, int], recipe: Recipe) -> Pairs:
        """The basis that a fit starts with, and the conditions that its pairs may be made of."""
        features = np.arange(self.dense_width)
        if self.shared_columns:
            features = features[reads_only(self.feature_inputs[features], dict(self.shared_columns)[problem.parts])]
        no_conditions = self.lines.ramps.take(features[:0])
        if recipe.shape == "linear" or not len(features):
            return Pairs.none(self.lines, no_conditions)
        samples = ClassSamples.of(executor, problem, counts, features, self.units)
        conditions = samples.conditions() if recipe.pairs else no_conditions
        spans = self.units.spans[conditions.features[:, 0]]
        pairable = np.flatnonzero((spans > 1 / WIDEST_IN_PAIR) & (spans < WIDEST_IN_PAIR))
        return Pairs.none(samples.bent(self.lines, recipe.shape, self.extremes), conditions.take(pairable))

    def smoothed(self, recipe: Recipe) -> Recipe:
        return recipe._replace(smoothing=recipe.smoothing or default_smoothing(self.measure) / 2)

    def empty_fit(self, executor: Executor, problem: BinaryProblem, recipe: Recipe) -> SmlmFit:
        """The best model with no terms, as the fit at the least λ that keeps it so."""
        [counts] = class_counts(executor, problem.parts, [problem.positive])
        pairs = self.first_terms(executor, problem, counts, recipe)
        objective = self.objective(problem, counts, pairs.basis, self.smoothed(recipe), 1.0)
        weights = np.zeros(len(pairs.basis))
        if self.objective(problem, counts, pairs.basis, recipe, 1.0).lambdas[0] == 0:
            weights[0] = objective.loss.best_constant()
        evaluation = objective.evaluate(executor, weights)
        gradients = np.abs(evaluation.gradient) * np.isfinite(objective.lambdas)
        candidate = SmlmCandidate(recipe, 0.0, float(gradients[1:].max(initial=1e-30)))
        iterate = Iterate(weights, evaluation, np.zeros(1, int))
        solution = Solution(weights, evaluation.value, 0.0, 1)
        return SmlmFit(candidate, problem, counts, pairs, weights, iterate, solution, pairs.basis.linear(weights))

    def final_fit(
        self, executor: Executor, problem: BinaryProblem, candidate: SmlmCandidate, tuned: SmlmFit | None
    ) -> SmlmFit:
        """It starts afresh, so that the model's params alone give it again. Out of time, a fold's fit may be better."""
        fit = self.fit(executor, problem, candidate, None, final=True)
        if tuned is not None and executor.monitor.out_of_time():
            tuned = replace(tuned, problem=problem, counts=fit.counts)
            objective = self.objective_of(tuned, candidate.recipe, candidate.lambda_)
            if (value := objective.value(executor, tuned.solution.weights)) < fit.solution.objective:
                return replace(tuned, solution=tuned.solution._replace(objective=value, lower_bound=0.0))
        return fit

    def fit(
        self,
        executor: Executor,
        problem: BinaryProblem,
        candidate: SmlmCandidate,
        start: SmlmFit | None,
        *,
        final: bool,
    ) -> SmlmFit:
        recipe = candidate.recipe
        if start is None or start.candidate.recipe != recipe:
            start = self.empty_fit(executor, problem, recipe)
        counts, pairs, weights, iterate, rounds = start.counts, start.pairs, start.weights, start.iterate, 0
        for lambda_ in lambdas_between(start.candidate, candidate):
            objective = self.objective(problem, counts, pairs.basis, recipe, lambda_)
            if recipe.pairs and iterate is not None:
                pairs, iterate = pairs.renewed(executor, objective, iterate, lambda_)
                objective, weights = self.objective(problem, counts, pairs.basis, recipe, lambda_), iterate.weights
            is_last = final and lambda_ == candidate.lambda_
            solution, iterate = self.solve(executor, objective, recipe, weights, iterate, is_last)
            weights, rounds = solution.weights, rounds + solution.rounds
        if (allowed := self.allowed_terms(executor, objective, counts, recipe, weights)) is not None:
            limited = replace(objective, lambdas=np.where(allowed, objective.lambdas, np.inf))
            solution, _ = self.solve(executor, limited, recipe, weights * allowed, None, final)
            rounds += solution.rounds
        model = self.model_of(executor, objective, solution.weights)
        return SmlmFit(candidate, problem, counts, pairs, weights, iterate, solution._replace(rounds=rounds), model)

    def solve(
        self,
        executor: Executor,
        objective: Objective,
        recipe: Recipe,
        start: Floats,
        iterate: Iterate | None,
        final: bool,
    ) -> tuple[Solution, Iterate | None]:
        loose = SMOOTH_TUNING_TOL if recipe.is_smooth_newton else EXACT_TUNING_TOL
        tol = self.params.tol if final else max(self.params.tol, loose)
        if recipe.is_smooth_newton:
            return newton(executor, objective, iterate or iterate_at(executor, objective, start), tol, certify=final)
        if recipe.solver == "newton":
            return continuation(executor, objective, start, tol), None
        if recipe.solver == "fista":
            return fista(executor, objective, start, tol, FISTA_ROUNDS if final else FISTA_TUNING_ROUNDS), None
        return cutting_plane(executor, objective, start, tol), None

    def allowed_terms(
        self, executor: Executor, objective: Objective, counts: tuple[int, int], recipe: Recipe, weights: Floats
    ) -> Flags | None:
        """The terms of the columns that matter most, if the weights read more columns than they may."""
        if (limit := self.params.max_columns) is None:
            return None
        columns = self.columns_of(objective.basis)
        if len(np.setdiff1d(columns[weights != 0], [-1])) <= limit:
            return None
        smoothed = replace(objective, loss=loss_of(self.measure, *counts, self.smoothed(recipe).smoothing))
        return reads_only(columns, best_columns([ColumnSaliency.of(executor, smoothed, weights, columns)], limit))

    def simplified(self, executor: Executor, fit: SmlmFit) -> SmlmFit:
        recipe = fit.candidate.recipe
        if not recipe.prune:
            return fit
        objective = self.objective_of(fit, self.smoothed(recipe), fit.candidate.lambda_)
        weights = pruned(executor, objective, fit.solution.weights, recipe.prune * fit.solution.objective)
        return replace(fit, model=self.model_of(executor, objective, weights))

    def model_of(self, executor: Executor, objective: Objective, weights: Floats) -> Linear:
        model = objective.basis.linear(weights)
        if not self.params.fit_intercept:
            return model._replace(intercept=0.0)
        return model if objective.loss.has_intercept else with_intercept(executor, objective.problem, model)


def lambdas_between(start: SmlmCandidate, end: SmlmCandidate) -> list[float]:
    """Those to solve in turn, ending with `end`'s. Newton is best from a near start, and pairs are found on the way."""
    if not end.recipe.is_smooth_newton:
        return [end.lambda_]
    stops = int(np.log(start.lambda_ / end.lambda_) / np.log(PATH_RATIO) - 0.4)
    return [end.lambda_ * PATH_RATIO**stop for stop in range(min(max(stops, 0), MAX_WARM_STARTS), -1, -1)]


def reads_only(columns: Integers, allowed: Integers) -> Flags:
    """For each term, whether all its `columns` are allowed."""
    return np.asarray(np.isin(columns, [-1, *allowed]).all(axis=1))
