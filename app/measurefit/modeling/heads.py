"""From a finished search to two-class models: the final fit, its calibration and threshold, and the honest scores."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from measurefit.arrays import Flags, Floats
from measurefit.learn.calibration import LEAST_SLOPE, Calibration
from measurefit.learn.executor import Executor
from measurefit.learn.measures import Measure
from measurefit.learn.ranking import Ranking, cut_flagging_alike
from measurefit.learn.shards import Rows
from measurefit.modeling.learner import Learner
from measurefit.modeling.search import Search, held_scores
from measurefit.modeling.validation.plan import Design, Parts, Tuning


class Tested(NamedTuple):
    logits: Floats
    flagged: Flags


class Decision(NamedTuple):
    calibration: Calibration
    cut: float
    """The threshold, as a score."""

    def tested(self, scores: Floats) -> Tested:
        logits = self.calibration.slope * scores + self.calibration.offset
        return Tested(logits.astype(np.float32), scores >= self.cut)

    def carried(self, before: Floats, after: Floats) -> "Decision":
        """For a model that gives the same rows the scores `after`: as many are flagged, at log-odds of the same mean
        and spread. Where the data drift, a model that has also seen the latest rows scores on another scale."""
        slope, spread = self.calibration.slope, float(after.std())
        stretched = slope * float(before.std()) / spread if np.ptp(after) > 0 else slope
        stretched = max(stretched, LEAST_SLOPE / max(spread, 1.0))
        offset = self.calibration.offset + slope * float(before.mean()) - stretched * float(after.mean())
        return Decision(Calibration(stretched, offset), cut_flagging_alike(self.cut, before, after))


@dataclass(frozen=True)
class Settling:
    """Settle one selection: decide on its held-out scores, finish its fit, and score its test rows."""

    learner: Learner[Any, Any]
    measure: Measure
    rows: Rows
    candidate: Hashable
    tuning: list[tuple[Any, Parts]]
    """Each split's fit, with the parts that it has not seen."""
    fit: Any
    final: bool
    tests: list[Parts]
    in_time: bool


class Settled(NamedTuple):
    decision: Decision
    fit: Any
    tests: list[Tested]
    latest: Tested | None = None
    """In time order, how the fit scores the latest rows that it trained on."""


def decide(scores: Floats, positive: Flags, measure: Measure) -> Decision:
    if positive.all() or not positive.any():
        odds = (np.count_nonzero(positive) + 1) / (np.count_nonzero(~positive) + 1)
        return Decision(Calibration(1.0, float(np.log(odds))), float(-np.log(odds)))
    ranking = Ranking.of(scores, positive)
    return Decision(Calibration.fit(ranking), ranking.best_cut(measure))


def settle(executor: Executor, work: Settling) -> Settled:
    learner, positive = work.learner, work.rows.positive
    tuning = work.tuning[-1:] if work.in_time else work.tuning
    held = [held_scores(executor, learner, fit, Rows(positive, parts)) for fit, parts in tuning]
    # A split whose training rows lacked the class has no scores worth the name.
    held = [each for each, (fit, _) in zip(held, tuning, strict=True) if fit is not None] or held
    scores, flags = map(np.concatenate, zip(*held, strict=True))
    if all(np.ptp(each) == 0 for each, _ in held if len(each)):
        # Constant models differ only by their folds' class shares, which is no ground for a threshold.
        scores = np.full_like(scores, scores.mean())
    decision = decide(scores, flags, work.measure)
    if work.final:
        fit = learner.fit(executor, work.rows, work.candidate, work.fit, final=True)
    else:
        fit = None if work.fit is None else learner.simplified(executor, work.fit)
    latest = None
    if work.in_time and len(scores):
        after, _ = held_scores(executor, learner, fit, Rows(positive, tuning[0][1]))
        decision = decision.carried(scores, after)
        latest = decision.tested(after) if work.final else None
    tests = [decision.tested(held_scores(executor, learner, fit, Rows(positive, test))[0]) for test in work.tests]
    return Settled(decision, fit if work.final else None, tests, latest)


def settle_all(search: Search, design: Design, heads: list[int]) -> tuple[list[Settled], list[list[Tested]]]:
    """For each head, its final fit, and its scores in each check."""
    # A check of the final model's own recipe, as with a given test set, is made on the final model itself.
    final = design.tuning, design.train
    tests: dict[tuple[Tuning, Parts], list[Parts]] = {final: []}
    for check in design.checks:
        tests.setdefault(check[:2], []).append(check.test)
    keys = [(head, recipe) for recipe in tests for head in heads]
    chosen = {(head, recipe): (Rows(head, recipe[1]), search.chosen((head, recipe[0]))) for head, recipe in keys}
    search.run({fit: [] for (_, recipe), fit in chosen.items() if recipe != final and fit not in search.fits})
    work = []
    for (head, recipe), (rows, candidate) in chosen.items():
        fits = [(search.fits[Rows(head, split.train), candidate], split.held) for split in recipe[0]]
        fit = search.fits.get((rows, candidate), fits[-1][0])
        ending = recipe == final, tests[recipe], design.in_time
        work.append(Settling(search.learner, search.measure, rows, candidate, fits, fit, *ending))
    # Over several shards the final fit is best left all the workers, so it goes alone.
    stages = [work[: len(heads)], work[len(heads) :]] if len(search.executor.shard_rows) > 1 else [work]
    results = (result for stage in stages if stage for result in search.executor.run_fits(settle, stage))
    settled = dict(zip(keys, results, strict=True))
    tested = [[settled[head, c[:2]].tests[tests[c[:2]].index(c.test)] for c in design.checks] for head in heads]
    return [settled[head, final] for head in heads], tested
