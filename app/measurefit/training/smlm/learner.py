"""SMLM as the search sees it: a path of falling penalties λ for each recipe, each fit starting from the last."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.encoding.encoder import Encoder
from measurefit.learn.class_counts import class_counts
from measurefit.learn.executor import Executor, concatenate
from measurefit.learn.measures.ranks import Auroc
from measurefit.learn.ranking import Ranking, middle_spread
from measurefit.learn.shards import BinaryProblem
from measurefit.learn.smlm.basis import linear_basis, shard_scores
from measurefit.learn.smlm.knots import Extremes, Units
from measurefit.learn.smlm.losses.of_measure import loss_of
from measurefit.model.scorers.linear import LinearScorer
from measurefit.model.summary import Explanation, SolverReport
from measurefit.specification.params import choices
from measurefit.specification.smlm_params import SmlmParams
from measurefit.training.learner import CandidateResult, FinishedFit, Judgement, TrainingSetup
from measurefit.training.smlm.candidates import (
    HeldOutResult,
    RegularisationPath,
    SmlmCandidate,
    lambda_grid,
    recipes_of,
)
from measurefit.training.smlm.fitting import SmlmFit, SmlmTrainer
from measurefit.training.smlm.shared_columns import with_shared_columns

OUTLIER_SPREADS = 2.0


@dataclass(frozen=True)
class SmlmLearner:
    trainer: SmlmTrainer
    paths: list[list[RegularisationPath]]
    """By class; empty for one that is not trained."""
    in_time: bool

    @property
    def expected_trials(self) -> int:
        return max(sum(len(path.candidates) for path in paths) for paths in self.paths)

    def propose(self, positive: int, history: Sequence[CandidateResult]) -> SmlmCandidate | None:
        worst = self.trainer.measure.worst()
        known = {
            candidate: HeldOutResult(quality, gain / worst - quality, max(map(len, features), default=0))
            for candidate, quality, gain, features in history
        }
        return next(filter(None, (path.next_candidate(known) for path in self.paths[positive])), None)

    def choose(self, history: Sequence[tuple[SmlmCandidate, float]]) -> SmlmCandidate:
        return max(history, key=lambda trial: trial[1])[0]

    def judge(self, ranking: Ranking, candidate: SmlmCandidate) -> Judgement:
        """The measure, less its smoothed loss. The measure alone is flat or erratic along much of a path."""
        measure, positives, negatives = self.trainer.measure, ranking.positives, ranking.negatives
        gain = measure.best_gain(ranking)
        if isinstance(self.trainer.params.smoothing, list):
            return Judgement(gain / measure.worst(), gain)  # each smoothing has its own scale of scores, and so of loss
        # A drifting base rate would swamp any loss but AUROC's, which no shift of the scores moves.
        loss = loss_of(Auroc() if self.in_time else measure, len(positives), len(negatives), candidate.recipe.smoothing)
        # Outliers are pulled in, or one extreme held-out row would outweigh all the others. The bounds grow with the
        # scores' spread, so that a model which is merely overconfident still pays in full.
        middles = positives[len(positives) // 2], negatives[len(negatives) // 2]
        radius = 1 + OUTLIER_SPREADS * max(middle_spread(positives), middle_spread(negatives))
        low, high = min(middles) - radius, max(middles) + radius
        held_out_loss = loss.value_of(positives.clip(min=low), negatives.clip(max=high))
        return Judgement(gain / measure.worst() - held_out_loss, gain)

    def fit(
        self,
        executor: Executor,
        problem: BinaryProblem,
        candidate: SmlmCandidate,
        start: SmlmFit | None,
        *,
        final: bool,
    ) -> SmlmFit:
        if final:
            return self.simplified(executor, self.trainer.final_fit(executor, problem, candidate, start))
        return self.trainer.fit(executor, problem, candidate, start, final=False)

    def simplified(self, executor: Executor, fit: SmlmFit) -> SmlmFit:
        return self.trainer.simplified(executor, fit)

    def scores(self, executor: Executor, fit: SmlmFit, parts: tuple[int, ...]) -> Floats:
        return executor.map_reduce(shard_scores, (fit.model, parts), concatenate)

    def features_used(self, fit: SmlmFit) -> Integers:
        return self.scorer(fit).features_used()

    def scorer(self, fit: SmlmFit) -> LinearScorer:
        return LinearScorer(*fit.model, dense_width=self.trainer.dense_width)

    def finish(self, executor: Executor, fit: SmlmFit, encoder: Encoder) -> FinishedFit:
        params, candidate, scorer = self.trainer.params, fit.candidate, self.scorer(fit).rounded(encoder)
        intercept, terms = scorer.terms(encoder)
        report = SolverReport(
            name=candidate.recipe.solver,
            objective=candidate.C * fit.solution.objective,
            gap=fit.solution.gap,
            rounds=fit.solution.rounds,
            converged=fit.solution.gap <= params.tol,
        )
        used = params.model_dump(exclude_none=True) | {"C": candidate.C} | candidate.recipe.params()
        return FinishedFit(scorer, Explanation(params=used, solver=report, intercept=intercept, terms=terms), [])


def shard_count(params: SmlmParams, setup: TrainingSetup, requested: int | None, by_size: int) -> int:
    return requested or by_size


def prepare(params: SmlmParams, setup: TrainingSetup, executor: Executor, positives: Sequence[int]) -> SmlmLearner:
    recipes, encoder = recipes_of(params, setup.measure), setup.encoder
    lines = linear_basis(setup.sample, centred=params.fit_intercept)
    dense = [encoder.feature(feature) for feature in range(encoder.dense_width)]
    units = Units(np.array([each.origin for each in dense]), np.array([each.span for each in dense]))
    extremes = Extremes.of(executor, setup.training_parts)
    trainer = SmlmTrainer(params, setup.measure, lines, extremes, units, encoder.feature_inputs, encoder.dense_width)
    trainer = with_shared_columns(executor, trainer, recipes[0], positives, setup.training_sets)
    problems = [(trainer, BinaryProblem(positive, setup.training_parts), setup.in_time) for positive in positives]
    by_class = dict(zip(positives, executor.run_fits(paths_of, problems), strict=True))
    return SmlmLearner(trainer, [by_class.get(positive, []) for positive in range(max(positives) + 1)], setup.in_time)


def paths_of(executor: Executor, argument: tuple[SmlmTrainer, BinaryProblem, bool]) -> list[RegularisationPath]:
    trainer, problem, in_time = argument
    [counts] = class_counts(executor, problem.parts, [problem.positive])
    given, twice_scale, paths = trainer.params.C, 2 * trainer.measure.scale(*counts), []
    for recipe in recipes_of(trainer.params, trainer.measure):
        if given is None:
            lambda_max = trainer.empty_fit(executor, problem, recipe).candidate.lambda_
            costs = [1 / (twice_scale * lambda_) for lambda_ in lambda_grid(lambda_max)]
        else:
            costs = sorted(choices(given))
        candidates = [SmlmCandidate(recipe, C, 1 / (twice_scale * C)) for C in costs]
        # The first terms to enter may be the very ones that drift, so in time order an early fall ends nothing.
        paths.append(RegularisationPath(candidates, exhaustive=given is not None or in_time))
    return paths
