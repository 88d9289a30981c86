"""Tuning: every class and every selection of a plan walks its candidates in step, and they share their fits."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from measurefit.arrays import Flags, Floats, Integers
from measurefit.learn.class_counts import class_counts
from measurefit.learn.executor import Executor, concatenate
from measurefit.learn.measures.base import Measure
from measurefit.learn.ranking import Ranking
from measurefit.learn.shards import BinaryProblem, Shard
from measurefit.training.learner import CandidateResult, Judgement, Learner
from measurefit.training.validation.plan import Parts, Split, Tuning

Choice = tuple[int, Tuning]
"""A class, and the splits that choose its candidate."""


class FitRequest(NamedTuple):
    learner: Learner[Any, Any]
    rows: BinaryProblem
    candidate: Hashable
    start: Any
    """An earlier fit. If it is of this very candidate, `done` says so."""
    done: bool
    held: list[Parts]


class FitResult(NamedTuple):
    fit: Any
    judgements: list[Judgement]
    """For each held set; NaN where it lacks a class."""
    features: Integers | None


def shard_positive(shard: Shard, rows: BinaryProblem) -> Flags:
    flags: Flags = shard.labels[shard.members(rows.parts)] == rows.positive
    return flags


def held_scores(executor: Executor, learner: Learner[Any, Any], fit: Any, held: BinaryProblem) -> tuple[Floats, Flags]:
    """Scores and labels. There is no fit where the training rows had one class only; then every score is 0."""
    positive = executor.map_reduce(shard_positive, held, concatenate)
    return np.zeros(len(positive)) if fit is None else learner.scores(executor, fit, held.parts), positive


def attempt(executor: Executor, work: FitRequest) -> FitResult:
    learner, fit = work.learner, work.start
    if not work.done:
        [counts] = class_counts(executor, work.rows.parts, [work.rows.positive])
        fit = learner.fit(executor, work.rows, work.candidate, work.start, final=False) if min(counts) else None
    features = None if fit is None else learner.features_used(fit)
    judgements = []
    for parts in work.held:
        ranking = Ranking.of_both_classes(
            *held_scores(executor, learner, fit, BinaryProblem(work.rows.positive, parts))
        )
        judgements.append(Judgement() if ranking is None else learner.judge(ranking, work.candidate))
    return FitResult(fit, judgements, features)


@dataclass
class Search:
    learner: Learner[Any, Any]
    measure: Measure
    executor: Executor
    histories: dict[Choice, list[CandidateResult]]
    fits: dict[tuple[BinaryProblem, Hashable], Any] = field(default_factory=dict)
    latest: dict[BinaryProblem, Hashable] = field(default_factory=dict)

    def chosen(self, choice: Choice) -> Hashable:
        candidate: Hashable = self.learner.choose(self._qualities(choice))
        return candidate

    def proposals(self) -> dict[Choice, Hashable]:
        proposed = {choice: self.learner.propose(choice[0], history) for choice, history in self.histories.items()}
        return {choice: candidate for choice, candidate in proposed.items() if candidate is not None}

    def advance(self) -> bool:
        """Try one more candidate in every selection that wants one. False once none does."""
        proposals = self.proposals()
        wanted: dict[tuple[BinaryProblem, Hashable], list[Parts]] = defaultdict(list)
        for (positive, tuning), candidate in proposals.items():
            for split in tuning:
                wanted[BinaryProblem(positive, split.train), candidate].append(split.held)
        results = self.run(wanted)

        def outcome(positive: int, split: Split, candidate: Hashable) -> tuple[float, float, Integers | None]:
            key = BinaryProblem(positive, split.train), candidate
            result, index = results[key], wanted[key].index(split.held)
            return *result.judgements[index], result.features

        for (positive, tuning), candidate in proposals.items():
            qualities, gains, features = zip(*(outcome(positive, split, candidate) for split in tuning), strict=True)
            tried = CandidateResult(
                candidate, known_mean(qualities), known_mean(gains), [f for f in features if f is not None]
            )
            self.histories[positive, tuning].append(tried)
        self._forget()
        return bool(proposals)

    def run(
        self, wanted: dict[tuple[BinaryProblem, Hashable], list[Parts]]
    ) -> dict[tuple[BinaryProblem, Hashable], FitResult]:
        """Make the fits that are not yet there, and judge each on its held sets."""
        # The largest first, so that the workers finish together.
        keys = sorted(wanted, key=lambda key: -len(key[0].parts))
        attempts = [FitRequest(self.learner, *key, self._start(*key), key in self.fits, wanted[key]) for key in keys]
        results = dict(zip(keys, self.executor.run_fits(attempt, attempts) if keys else [], strict=True))
        for (rows, candidate), result in results.items():
            self.fits[rows, candidate], self.latest[rows] = result.fit, candidate
        return results

    def _start(self, rows: BinaryProblem, candidate: Hashable) -> Any:
        if (rows, candidate) in self.fits:
            return self.fits[rows, candidate]
        return self.fits.get((rows, self.latest.get(rows)))

    def _qualities(self, choice: Choice) -> list[tuple[Hashable, float]]:
        return [(tried.candidate, tried.quality) for tried in self.histories[choice]]

    def _forget(self) -> None:
        """Keep the fits that a path goes on from, and those of each candidate that now leads a selection."""
        leading = {(choice[0], self.chosen(choice)) for choice, history in self.histories.items() if history}
        self.fits = {
            (rows, candidate): fit
            for (rows, candidate), fit in self.fits.items()
            if (rows.positive, candidate) in leading or self.latest[rows] == candidate
        }


def known_mean(values: Sequence[float]) -> float:
    known = [value for value in values if value == value]
    return sum(known) / len(known) if known else 0.0
