"""Tuning. Each class has a selection for the served model, and one for each outer fold. They all try their candidates
in step, so that two selections which train on the same rows share the fit."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from measurefit.arrays import Flags, Floats, Integers
from measurefit.learn.class_counts import class_counts
from measurefit.learn.executor import Executor, concatenate
from measurefit.learn.ranking import Ranking
from measurefit.learn.shards import BinaryProblem, Shard
from measurefit.training.learner import CandidateResult, Judgement, Learner
from measurefit.training.validation.plan import Design, Parts, Procedure, Tuning

FitKey: TypeAlias = tuple[BinaryProblem, Hashable]
"""What is trained on, and with which candidate."""


class Selection(NamedTuple):
    """A class, and the splits that choose its candidate."""

    head: int
    tuning: Tuning


class FitRequest(NamedTuple):
    learner: Learner[Any, Any]
    problem: BinaryProblem
    candidate: Hashable
    start: Any
    """An earlier fit, to start from."""
    is_fitted: bool
    """Whether `start` is of this very candidate, and only has to be judged."""
    held: list[Parts]


class FitResult(NamedTuple):
    fit: Any
    judgements: list[Judgement]
    """For each held set; NaN where it lacks a class."""
    features: Integers | None


def shard_positive(shard: Shard, problem: BinaryProblem) -> Flags:
    flags: Flags = shard.labels[shard.members(problem.parts)] == problem.positive
    return flags


def held_scores(executor: Executor, learner: Learner[Any, Any], fit: Any, held: BinaryProblem) -> tuple[Floats, Flags]:
    """Scores and labels. There is no fit where the training rows had one class only; then every score is 0."""
    positive = executor.map_reduce(shard_positive, held, concatenate)
    return np.zeros(len(positive)) if fit is None else learner.scores(executor, fit, held.parts), positive


def fit_and_judge(executor: Executor, request: FitRequest) -> FitResult:
    learner, problem, candidate, fit, is_fitted, held = request
    if not is_fitted:
        [counts] = class_counts(executor, problem.parts, [problem.positive])
        fit = learner.fit(executor, problem, candidate, fit, final=False) if min(counts) else None
    judgements = []
    for parts in held:
        scores, positive = held_scores(executor, learner, fit, BinaryProblem(problem.positive, parts))
        ranking = Ranking.of_both_classes(scores, positive)
        judgements.append(Judgement() if ranking is None else learner.judge(ranking, candidate))
    return FitResult(fit, judgements, None if fit is None else learner.features_used(fit))


@dataclass
class Search:
    learner: Learner[Any, Any]
    executor: Executor
    histories: dict[Selection, list[CandidateResult]]
    fits: dict[FitKey, Any] = field(default_factory=dict)
    latest: dict[BinaryProblem, Hashable] = field(default_factory=dict)
    """The last candidate that was fitted to each problem."""

    @classmethod
    def of(cls, learner: Learner[Any, Any], executor: Executor, heads: list[int], design: Design) -> Self:
        tunings = [procedure.tuning for procedure in design.procedures()]
        return cls(learner, executor, {Selection(head, tuning): [] for head in heads for tuning in tunings})

    def chosen(self, selection: Selection) -> Hashable:
        qualities = [(result.candidate, result.quality) for result in self.histories[selection]]
        candidate: Hashable = self.learner.choose(qualities)
        return candidate

    def chosen_fit(self, head: int, procedure: Procedure) -> FitKey:
        return BinaryProblem(head, procedure.train), self.chosen(Selection(head, procedure.tuning))

    def proposals(self) -> dict[Selection, Hashable]:
        proposed = {each: self.learner.propose(each.head, history) for each, history in self.histories.items()}
        return {selection: candidate for selection, candidate in proposed.items() if candidate is not None}

    def advance(self) -> bool:
        """Try one more candidate in every selection that wants one. False once none does."""
        proposals = self.proposals()
        held_sets: dict[FitKey, list[Parts]] = defaultdict(list)
        for (head, tuning), candidate in proposals.items():
            for split in tuning:
                held_sets[BinaryProblem(head, split.train), candidate].append(split.held)
        results = self._run(held_sets)

        for selection, candidate in proposals.items():
            judgements, features = [], []
            for split in selection.tuning:
                key = BinaryProblem(selection.head, split.train), candidate
                judgements.append(results[key].judgements[held_sets[key].index(split.held)])
                if (used := results[key].features) is not None:
                    features.append(used)
            quality, gain = map(known_mean, zip(*judgements, strict=True))
            self.histories[selection].append(CandidateResult(candidate, quality, gain, features))
        self._drop_unneeded_fits()
        return bool(proposals)

    def ensure_fitted(self, keys: list[FitKey]) -> None:
        self._run({key: [] for key in keys if key not in self.fits})

    def _run(self, held_sets: dict[FitKey, list[Parts]]) -> dict[FitKey, FitResult]:
        """Make the fits that are not yet there, and judge each on its held sets."""
        # The largest first, so that the workers finish together.
        keys = sorted(held_sets, key=lambda key: -len(key[0].parts))
        requests = [FitRequest(self.learner, *key, self._start(key), key in self.fits, held_sets[key]) for key in keys]
        results = dict(zip(keys, self.executor.run_fits(fit_and_judge, requests) if keys else [], strict=True))
        for (problem, candidate), result in results.items():
            self.fits[problem, candidate], self.latest[problem] = result.fit, candidate
        return results

    def _start(self, key: FitKey) -> Any:
        problem, _ = key
        return self.fits[key] if key in self.fits else self.fits.get((problem, self.latest.get(problem)))

    def _drop_unneeded_fits(self) -> None:
        """Keep the fits that a path goes on from, and those of each candidate that now leads a selection."""
        leading = {(each.head, self.chosen(each)) for each, history in self.histories.items() if history}
        self.fits = {
            (problem, candidate): fit
            for (problem, candidate), fit in self.fits.items()
            if (problem.positive, candidate) in leading or self.latest[problem] == candidate
        }


def known_mean(values: Sequence[float]) -> float:
    known = [value for value in values if value == value]
    return sum(known) / len(known) if known else 0.0
