"""One class's model after tuning: its refit on all its rows, then its calibration and its threshold."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from measurefit.arrays import Flags, Floats
from measurefit.learn.calibration import Calibration
from measurefit.learn.class_counts import class_counts
from measurefit.learn.executor import Executor
from measurefit.learn.measures.base import Measure
from measurefit.learn.ranking import Ranking
from measurefit.learn.refit_scores import Forecast, HeldRows, SeenRows, forecast, mean_auroc, memorisation
from measurefit.learn.shards import BinaryProblem
from measurefit.learn.threshold import best_threshold, threshold_for_share
from measurefit.metrics.held_out import LabelledScores
from measurefit.training.learner import Learner
from measurefit.training.search import held_scores
from measurefit.training.validation.plan import Parts, Split

MOST_ROWS_SCORED_AGAIN = 20_000


class FoldPredictions(NamedTuple):
    """What one class's model makes of the rows that test it."""

    logits: Floats
    flagged: Flags
    tuning_rows: LabelledScores | None
    """The held-out rows that chose its threshold, where they are needed again."""


class Decision(NamedTuple):
    calibration: Calibration
    cut: float
    """The threshold, as a score."""

    @classmethod
    def fit(cls, scores: Floats, positive: Flags, measure: Measure) -> Self:
        """From held-out scores."""
        if (ranking := Ranking.of_both_classes(scores, positive)) is None:
            odds = (np.count_nonzero(positive) + 1) / (np.count_nonzero(~positive) + 1)
            return cls(Calibration(1.0, float(np.log(odds))), float(-np.log(odds)))
        return cls(Calibration.fit(ranking), best_threshold(ranking, measure))

    def labelled(self, scores: Floats, positive: Flags) -> LabelledScores:
        return LabelledScores(self.calibration.logits(scores).astype(np.float32), positive)

    def predict(self, scores: Floats, tuning_rows: LabelledScores | None) -> FoldPredictions:
        return FoldPredictions(self.calibration.logits(scores).astype(np.float32), scores >= self.cut, tuning_rows)


@dataclass(frozen=True)
class RefitRequest:
    learner: Learner[Any, Any]
    measure: Measure
    problem: BinaryProblem
    candidate: Hashable
    folds: list[tuple[Any, Split]]
    """The fits whose held-out scores choose the calibration and the threshold, each with its split."""
    start: Any
    """A fit of this candidate: on these very rows, unless the refit is the served model."""
    is_served: bool
    tests: list[Parts]
    keeps_tuning_rows: bool


class Refit(NamedTuple):
    decision: Decision
    fit: Any
    """Only of the served model, as is `distribution`."""
    distribution: Floats
    """The scores that it is expected to give new rows, sorted."""
    tests: list[FoldPredictions]
    tuning_rows: LabelledScores | None
    tuning_auroc: float

    @property
    def alert_rate(self) -> float:
        return float(np.mean(self.distribution >= self.decision.cut))


def refit_and_calibrate(executor: Executor, request: RefitRequest) -> Refit:
    learner, label = request.learner, request.problem.positive
    if request.is_served:
        fit = learner.fit(executor, request.problem, request.candidate, request.start, final=True)
    else:
        fit = None if request.start is None else learner.simplified(executor, request.start)

    held, forecasts = forecast_new_rows(executor, request, fit)
    # A fold whose training rows lacked the class has no scores worth the name.
    trained = [each for each, (fold_fit, _) in zip(forecasts, request.folds, strict=True) if fold_fit is not None]
    expected, of_all_folds = Forecast.pooled(trained or forecasts), Forecast.pooled(forecasts)
    decision = decide_on_forecast(expected, request.measure)

    tuning_rows = decision.labelled(of_all_folds.scores, of_all_folds.positive) if request.keeps_tuning_rows else None
    test_scores = (held_scores(executor, learner, fit, BinaryProblem(label, test))[0] for test in request.tests)
    return Refit(
        decision=decision,
        fit=fit if request.is_served else None,
        distribution=expected.distribution if request.is_served else np.empty(0),
        tests=[decision.predict(scores, tuning_rows) for scores in test_scores],
        tuning_rows=tuning_rows if request.is_served else None,
        tuning_auroc=mean_auroc((fold.by_fold, fold.positive) for fold in held),
    )


def forecast_new_rows(executor: Executor, request: RefitRequest, refit: Any) -> tuple[list[HeldRows], list[Forecast]]:
    """For each fold, its held-out rows, and how the refitted model would score them if it had not seen them."""
    label, refit_parts = request.problem.positive, request.problem.parts

    def scored(fit: Any, parts: Parts) -> tuple[Floats, Flags]:
        return held_scores(executor, request.learner, fit, BinaryProblem(label, parts))

    def held_rows(fit: Any, split: Split) -> HeldRows:
        by_refit, positive = scored(refit, split.held)
        is_unseen = set(split.held).isdisjoint(refit_parts)
        return HeldRows(positive, by_refit if is_unseen else scored(fit, split.held)[0], by_refit)

    def seen_rows(fit: Any, split: Split) -> SeenRows:
        fold_size, refit_size = (sum(class_counts(executor, parts, [0])[0]) for parts in (split.train, refit_parts))
        parts = split.train if fold_size <= MOST_ROWS_SCORED_AGAIN else split.train[-1:]
        return SeenRows(scored(fit, parts)[0], scored(refit, parts)[0], fold_size / refit_size)

    held = [held_rows(fit, split) for fit, split in request.folds]
    memorised = memorisation(held)
    seen = [seen_rows(fit, split) if memorised and fit is not None else None for fit, split in request.folds]
    return held, [forecast(*rows, memorised) for rows in zip(held, seen, strict=True)]


def decide_on_forecast(expected: Forecast, measure: Measure) -> Decision:
    """Held-out labels choose the share of rows to flag. The threshold flags that share of the expected scores."""
    decision = Decision.fit(expected.scores, expected.positive, measure)
    rows, positives = len(expected.positive), int(expected.positive.sum())
    if positives in (0, rows):
        return decision
    flagged = measure.quota(positives, rows - positives) or np.count_nonzero(expected.scores >= decision.cut)
    if flagged == np.count_nonzero(expected.distribution >= decision.cut):
        return decision
    return decision._replace(cut=threshold_for_share(expected.distribution, flagged / rows))
