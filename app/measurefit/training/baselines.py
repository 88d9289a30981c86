"""What a user would have without us, trained and tested on the same folds as the model."""

from collections import defaultdict
from typing import NamedTuple, TypeAlias

import numpy as np

from measurefit.arrays import Flags, Floats
from measurefit.learn.class_counts import class_counts
from measurefit.learn.executor import Executor, concatenate
from measurefit.learn.logistic import logistic_regression
from measurefit.learn.measures.base import Measure
from measurefit.learn.shards import BinaryProblem
from measurefit.learn.smlm.basis import Basis, linear_basis, shard_scores
from measurefit.metrics.held_out import HeldOut
from measurefit.model.baselines import Baseline
from measurefit.training.outer_folds import pool_folds
from measurefit.training.preparation import PreparedData
from measurefit.training.refit import Decision, FoldPredictions
from measurefit.training.search import shard_positive
from measurefit.training.validation.plan import OuterFold, Parts, Split, Tuning

TRIVIAL = "The best rule that reads no column: it gives every row the same label."
LOGISTIC = "Logistic regression on every column (L2, C = 1), with its threshold tuned for the same measure."
ROWS_A_WEIGHT = 2
"""With fewer rows of the rarer class, a model all but separates its own rows, and they say nothing of a threshold."""

SplitScores: TypeAlias = dict[tuple[int, Split], tuple[Floats, Flags]]
"""By class and split: the scores of the held rows, and whether each is of the class."""


class LogisticRequest(NamedTuple):
    problem: BinaryProblem
    basis: Basis
    to_score: list[Parts]


def train_baselines(executor: Executor, data: PreparedData) -> list[Baseline]:
    """Empty where nothing is held out, or time is up: a baseline that was cut short would flatter the model."""
    design, heads, measure = data.plan.design, data.problem.target.heads, data.problem.measure
    if not (folds := design.outer_folds) or executor.monitor.out_of_time():
        return []
    basis = linear_basis(data.setup.sample, centred=True)
    is_scarce = min(map(min, class_counts(executor, folds[-1].train, heads))) < ROWS_A_WEIGHT * len(basis)
    tunings = {fold: threshold_splits(fold, folds, is_scarce=is_scarce) for fold in folds}
    splits = dict.fromkeys(split for fold, tuning in tunings.items() for split in (fold.split, *tuning))
    scores = logistic_scores(executor, basis, heads, list(splits))

    def held_out(scores: SplitScores) -> HeldOut:
        by_fold = [[predict_fold(scores, head, fold, tunings[fold], measure) for head in heads] for fold in folds]
        return pool_folds(by_fold, data)

    constant: SplitScores = {key: (np.zeros(len(positive)), positive) for key, (_, positive) in scores.items()}
    trivial = Baseline("trivial", TRIVIAL, held_out(constant))
    if executor.monitor.out_of_time():
        return [trivial]
    logistic = held_out(scores)
    if design.is_shuffled_cv and len(heads) == 1:
        logistic = at_own_alert_rate(logistic, measure)
    return [trivial, Baseline("logistic_regression", LOGISTIC, logistic)]


def threshold_splits(fold: OuterFold, folds: tuple[OuterFold, ...], *, is_scarce: bool) -> Tuning:
    """The splits whose scores set a fold's threshold: the other folds, whose models are fitted anyway. Failing those,
    its own training rows, or its tuning splits where a class is scarce."""
    others = tuple(other.split for other in folds if set(other.test) <= set(fold.train))
    return others or (fold.tuning if is_scarce else (Split(fold.train, fold.train),))


def logistic_scores(executor: Executor, basis: Basis, heads: list[int], splits: list[Split]) -> SplitScores:
    """Each set of training parts is fitted once."""
    held_by_train: dict[Parts, list[Parts]] = defaultdict(list)
    for train, held in splits:
        held_by_train[train].append(held)
    requests = [
        LogisticRequest(BinaryProblem(head, train), basis, held)
        for head in heads
        for train, held in held_by_train.items()
    ]
    return {
        (problem.positive, Split(problem.parts, held)): scored
        for (problem, _, to_score), results in zip(requests, executor.run_fits(fit_and_score, requests), strict=True)
        for held, scored in zip(to_score, results, strict=True)
    }


def fit_and_score(executor: Executor, request: LogisticRequest) -> list[tuple[Floats, Flags]]:
    problem, basis, to_score = request
    [counts] = class_counts(executor, problem.parts, [problem.positive])
    model = (
        logistic_regression(executor, problem, basis, *counts) if min(counts) else basis.linear(np.zeros(len(basis)))
    )
    return [
        (
            executor.map_reduce(shard_scores, (model, parts), concatenate),
            executor.map_reduce(shard_positive, BinaryProblem(problem.positive, parts), concatenate),
        )
        for parts in to_score
    ]


def predict_fold(scores: SplitScores, head: int, fold: OuterFold, tuning: Tuning, measure: Measure) -> FoldPredictions:
    tuning_scores, positive = map(np.concatenate, zip(*(scores[head, split] for split in tuning), strict=True))
    decision = Decision.fit(tuning_scores, positive, measure)
    return decision.predict(scores[head, fold.split][0], decision.labelled(tuning_scores, positive))


def at_own_alert_rate(held_out: HeldOut, measure: Measure) -> HeldOut:
    """As the model is measured at the share that its own threshold flags, which all folds together chose."""
    [pooled] = held_out.heads()
    cut = Decision.fit(pooled.scores.astype(float), pooled.positive, measure).cut
    return held_out.flagging(float(np.mean(pooled.scores >= cut)))
