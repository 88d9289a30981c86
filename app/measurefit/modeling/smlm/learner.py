"""SMLM's search: a path of falling prices λ for each basis and smoothing, each fit starting from the last."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.class_counts import class_counts
from measurefit.learn.executor import Executor, concatenate
from measurefit.learn.measures import Measure
from measurefit.learn.ranking import Ranking
from measurefit.learn.shards import Rows, Shard
from measurefit.learn.smlm.basis import Linear, Shape, build_basis
from measurefit.learn.smlm.losses.of_measure import default_smoothing, loss_of
from measurefit.learn.smlm.pairs import conditions_of
from measurefit.modeling.learner import Layout, Outcome, Setting
from measurefit.modeling.params import choices
from measurefit.modeling.smlm.fitting import Candidate, Fit, Recipe, Trainer
from measurefit.modeling.smlm.params import SmlmParams
from measurefit.modeling.smlm.scorer import LinearScorer
from measurefit.modeling.summary import Explanation, SolverReport

PATH_LENGTH = 16
PATIENCE = 2
RIDGE = 3.0


class Path(NamedTuple):
    """Candidates from the sparsest on."""

    candidates: list[Candidate]
    exhaustive: bool
    """Whether the user listed them. Otherwise the search ends once they get worse."""


@dataclass(frozen=True)
class SmlmLearner:
    trainer: Trainer
    paths: list[list[Path]]
    """By class; empty for one that is not trained."""
    dense_width: int

    @property
    def expected_trials(self) -> int:
        return max(sum(len(path.candidates) for path in paths) for paths in self.paths)

    def propose(self, positive: int, history: Sequence[tuple[Candidate, float]]) -> Candidate | None:
        known = dict(history)
        for path in self.paths[positive]:
            qualities = [known[candidate] for candidate in path.candidates if candidate in known]
            if len(qualities) < len(path.candidates) and (path.exhaustive or worth_going_on(qualities)):
                return path.candidates[len(qualities)]
        return None

    def choose(self, history: Sequence[tuple[Candidate, float]]) -> Candidate:
        return max(history, key=lambda trial: trial[1])[0]

    def quality(self, positives: Floats, negatives: Floats, candidate: Candidate) -> float:
        return Ranking(positives, negatives).best_gain(self.trainer.measure)

    def fit(self, executor: Executor, rows: Rows, candidate: Candidate, start: Fit | None, *, final: bool) -> Fit:
        return self.trainer.fit(executor, rows, candidate, start, final=final)

    def scores(self, executor: Executor, fit: Fit, parts: tuple[int, ...]) -> Floats:
        return executor.map_reduce(shard_scores, (fit.model, parts), concatenate)

    def features_used(self, fit: Fit) -> Integers:
        return self.scorer(fit).features_used()

    def scorer(self, fit: Fit) -> LinearScorer:
        model = fit.model
        return LinearScorer(
            model.intercept,
            model.ramps,
            model.ramp_weights,
            model.sparse_features,
            model.sparse_weights,
            self.dense_width,
        )

    def finish(self, executor: Executor, fit: Fit, layout: Layout) -> Outcome:
        params, candidate, scorer = self.trainer.params, fit.candidate, self.scorer(fit).rounded(layout)
        solver = self.trainer.solver(candidate.recipe)
        intercept, terms = scorer.terms(layout)
        used = {
            "C": candidate.C,
            "basis": basis_name(candidate.recipe),
            "smoothing": candidate.recipe.smoothing,
            "ridge": candidate.recipe.ridge,
            "solver": solver,
        }
        report = SolverReport(
            name=solver,
            objective=candidate.C * fit.solution.objective,
            gap=fit.solution.gap,
            rounds=fit.solution.rounds,
            converged=fit.solution.gap <= params.tol,
        )
        used = params.model_dump(exclude_none=True) | used
        return Outcome(scorer, Explanation(params=used, solver=report, intercept=intercept, terms=terms), [])


def worth_going_on(qualities: list[float]) -> bool:
    """The start of a path is flat or erratic, while few terms are in, so only a fall after it ends the search."""
    return len(qualities) <= PATIENCE + 1 or max(qualities[-PATIENCE:]) > max(qualities[:-PATIENCE])


def shard_scores(shard: Shard, argument: tuple[Linear, tuple[int, ...]]) -> Floats:
    model, parts = argument
    return model.scores(shard.features, shard.members(parts))


def shape_of(basis: str, measure: Measure) -> Shape:
    if basis == "linear":
        return "linear"
    return "segments" if measure.exact_loss == "pairs" else "hinges"


def basis_name(recipe: Recipe) -> str:
    return "linear" if recipe.shape == "linear" else "pairs" if recipe.pairs else "additive"


def shard_count(params: SmlmParams, setting: Setting, requested: int | None, by_size: int) -> int:
    return requested or by_size


def prepare(params: SmlmParams, setting: Setting, executor: Executor, positives: Sequence[int]) -> SmlmLearner:
    measure = setting.measure
    shapes = dict.fromkeys(shape_of(basis, measure) for basis in choices(params.basis))
    bases = [build_basis(setting.sample, shape, centred=params.fit_intercept) for shape in shapes]
    trainer = Trainer(
        params,
        measure,
        bases,
        conditions_of(setting.sample.dense),
        setting.layout.feature_columns(),
        setting.layout.dense_width,
    )
    problems = [(trainer, Rows(positive, setting.training_parts)) for positive in positives]
    by_class = dict(zip(positives, executor.run_fits(paths_of, problems), strict=True))
    paths = [by_class.get(positive, []) for positive in range(max(positives) + 1)]
    return SmlmLearner(trainer, paths, setting.layout.dense_width)


def paths_of(executor: Executor, argument: tuple[Trainer, Rows]) -> list[Path]:
    trainer, rows = argument
    params, measure = trainer.params, trainer.measure
    [(positives, negatives)] = class_counts(executor, rows.parts, [rows.positive])
    twice_scale = 2 * measure.scale(positives, negatives)
    paths = []
    for recipe in recipes_of(params, measure):
        if params.C is None:
            costs = [
                1 / (twice_scale * price) for price in price_grid(trainer.empty(executor, rows, recipe).candidate.price)
            ]
        else:
            costs = sorted(choices(params.C))
        candidates = [Candidate(recipe, cost, 1 / (twice_scale * cost)) for cost in costs]
        paths.append(Path(candidates, exhaustive=params.C is not None))
    return paths


def recipes_of(params: SmlmParams, measure: Measure) -> list[Recipe]:
    smoothings = [default_smoothing(measure)] if params.smoothing is None else choices(params.smoothing)
    recipes = []
    for basis, smoothing, ridge in product(choices(params.basis), smoothings, choices(params.ridge)):
        pairs = basis == "pairs" or (basis == "auto" and smoothing > 0 and params.solver in ("auto", "newton"))
        recipes.append(Recipe(shape_of(basis, measure), pairs, smoothing, RIDGE * pairs if ridge is None else ridge))
    return list(dict.fromkeys(recipes))


def price_grid(entry_price: float) -> list[float]:
    """A price that leaves every fold's model empty, then halvings from the one at which the first term enters.

    They are powers of two, so the labels of held-out rows cannot shift a candidate, only the grid's ends.
    """
    top = 2.0 ** np.round(np.log2(max(entry_price, 1e-30)))
    return [float(top * 2**10), *(float(top * 2.0**-step) for step in range(1, PATH_LENGTH))]
