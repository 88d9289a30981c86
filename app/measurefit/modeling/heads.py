"""From a finished search to two-class models: the final fit, its calibration and threshold, and the honest scores."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from measurefit.arrays import Flags, Floats
from measurefit.learn.calibration import Calibration
from measurefit.learn.executor import Executor
from measurefit.learn.measures import Measure
from measurefit.learn.ranking import Ranking
from measurefit.learn.shards import Rows
from measurefit.modeling.learner import Learner
from measurefit.modeling.search import Search, held_scores
from measurefit.modeling.validation.plan import Design, Parts, Tuning


class Decision(NamedTuple):
    calibration: Calibration
    cut: float
    """The threshold, as a score."""


class Tested(NamedTuple):
    logits: Floats
    flagged: Flags


@dataclass(frozen=True)
class Settling:
    """Settle one selection: decide on its held-out scores, then score the test rows or make the final fit."""

    learner: Learner[Any, Any]
    measure: Measure
    rows: Rows
    candidate: Hashable
    tuning: list[tuple[Any, Parts]]
    """Each split's fit, with the parts that it has not seen."""
    fit: Any
    test: Parts | None


class Settled(NamedTuple):
    decision: Decision
    fit: Any = None
    tested: Tested | None = None


def decide(scores: Floats, positive: Flags, measure: Measure) -> Decision:
    if positive.all() or not positive.any():
        odds = (np.count_nonzero(positive) + 1) / (np.count_nonzero(~positive) + 1)
        return Decision(Calibration(1.0, float(np.log(odds))), float(-np.log(odds)))
    ranking = Ranking.of(scores, positive)
    return Decision(Calibration.fit(ranking), ranking.best_cut(measure))


def settle(executor: Executor, work: Settling) -> Settled:
    learner, positive = work.learner, work.rows.positive
    held = [held_scores(executor, learner, fit, Rows(positive, parts)) for fit, parts in work.tuning]
    # A split whose training rows lacked the class has no scores worth the name.
    held = [each for each, (fit, _) in zip(held, work.tuning, strict=True) if fit is not None] or held
    scores, flags = map(np.concatenate, zip(*held, strict=True))
    if all(np.ptp(each) == 0 for each, _ in held if len(each)):
        # Constant models differ only by their folds' class shares, which is no ground for a threshold.
        scores = np.full_like(scores, scores.mean())
    decision = decide(scores, flags, work.measure)
    if work.test is None:
        return Settled(decision, fit=learner.fit(executor, work.rows, work.candidate, work.fit, final=True))
    scores, _ = held_scores(executor, learner, work.fit, Rows(positive, work.test))
    logits = decision.calibration.slope * scores + decision.calibration.offset
    return Settled(decision, tested=Tested(logits, scores >= decision.cut))


def settle_all(search: Search, design: Design, heads: list[int]) -> tuple[list[Settled], list[list[Tested]]]:
    """For each head, its final fit, and its scores in each check."""
    selections: list[tuple[int, Tuning, Parts, Parts | None]] = [
        (head, design.tuning, design.train, None) for head in heads
    ]
    selections += [(head, *check) for head in heads for check in design.checks]
    chosen = [search.chosen((head, tuning)) for head, tuning, _, _ in selections]
    search.run(
        {
            key: []
            for (head, _, train, test), candidate in zip(selections, chosen, strict=True)
            if test is not None and (key := (Rows(head, train), candidate)) not in search.fits
        }
    )
    work = []
    for (head, tuning, train, test), candidate in zip(selections, chosen, strict=True):
        fits = [(search.fits[Rows(head, split.train), candidate], split.held) for split in tuning]
        fit = search.fits.get((Rows(head, train), candidate), fits[-1][0] if test is None else None)
        work.append(Settling(search.learner, search.measure, Rows(head, train), candidate, fits, fit, test))
    # Over several shards the final fit is best left all the workers, so it goes alone.
    stages = [work[: len(heads)], work[len(heads) :]] if len(search.executor.shard_rows) > 1 else [work]
    settled = [result for stage in stages if stage for result in search.executor.run_fits(settle, stage)]
    tested = iter([each.tested for each in settled if each.tested is not None])
    return settled[: len(heads)], [[next(tested) for _ in design.checks] for _ in heads]
