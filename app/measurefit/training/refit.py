"""From a finished search to two-class models: the final fit, its calibration and threshold, and the honest scores."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from measurefit.arrays import Flags, Floats
from measurefit.learn.calibration import Calibration
from measurefit.learn.class_counts import class_counts
from measurefit.learn.class_offsets import tune_offsets
from measurefit.learn.executor import Executor
from measurefit.learn.measures.base import Measure
from measurefit.learn.measures.counts import measure_of_labels
from measurefit.learn.ranking import Ranking, sigmoid
from measurefit.learn.refit_scores import Forecast, HeldRows, SeenRows, forecast, mean_auroc, memorisation
from measurefit.learn.shards import BinaryProblem
from measurefit.learn.threshold import best_threshold, threshold_for_share
from measurefit.metrics.held_out import HeldOut, LabelledScores
from measurefit.training.learner import Learner
from measurefit.training.search import Search, held_scores
from measurefit.training.validation.plan import Design, Parts, Split, Tuning

MOST_ROWS_SCORED_AGAIN = 20_000
NO_SCORES = np.empty(0)


class Tested(NamedTuple):
    logits: Floats
    flagged: Flags


class Decision(NamedTuple):
    calibration: Calibration
    cut: float
    """The threshold, as a score."""

    def tested(self, scores: Floats) -> Tested:
        return Tested(self.calibration.logits(scores).astype(np.float32), scores >= self.cut)


@dataclass(frozen=True)
class Settling:
    """Settle one selection: finish its fit, decide on its held-out scores, and score its test rows."""

    learner: Learner[Any, Any]
    measure: Measure
    rows: BinaryProblem
    candidate: Hashable
    tuning: list[tuple[Any, Split]]
    """Each split that decides, with its fit."""
    fit: Any
    final: bool
    tests: list[Parts]
    keeps_deciding_rows: bool


class Settled(NamedTuple):
    decision: Decision
    fit: Any
    tests: list[Tested]
    decided_on: LabelledScores | None
    """The held-out rows that chose the decision, where they are needed again."""
    distribution: Floats = NO_SCORES
    """Of a final fit: the scores that it is expected to give new rows, sorted."""
    tuning_auroc: float = 0.5

    @property
    def alert_rate(self) -> float:
        return float(np.mean(self.distribution >= self.decision.cut))


class Checked(NamedTuple):
    tested: list[list[Tested]]
    """For each head, its scores and verdicts in each check."""
    earlier: LabelledScores | None
    """In time order, the rows that decided for the first check of a two-class model."""


class Heads(NamedTuple):
    finals: list[Settled]
    offsets: Floats
    """Of each final head, for the choice among several classes."""
    checked: Checked
    extrapolated: Floats
    """For each head, its `extrapolated_auroc`."""


def decide(scores: Floats, positive: Flags, measure: Measure) -> Decision:
    if positive.all() or not positive.any():
        odds = (np.count_nonzero(positive) + 1) / (np.count_nonzero(~positive) + 1)
        return Decision(Calibration(1.0, float(np.log(odds))), float(-np.log(odds)))
    ranking = Ranking.of(scores, positive)
    return Decision(Calibration.fit(ranking), best_threshold(ranking, measure))


def settle(executor: Executor, work: Settling) -> Settled:
    learner, label = work.learner, work.rows.positive
    if work.final:
        fit = learner.fit(executor, work.rows, work.candidate, work.fit, final=True)
    else:
        fit = None if work.fit is None else learner.simplified(executor, work.fit)
    folds, forecasts = forecast_new_rows(executor, work, fit)
    # A split whose training rows lacked the class has no scores worth the name.
    trained = [each for each, (fold_fit, _) in zip(forecasts, work.tuning, strict=True) if fold_fit is not None]
    expected = Forecast.pooled(trained or forecasts)
    decision = decide_on_forecast(expected, work.measure)
    tests = [decision.tested(held_scores(executor, learner, fit, BinaryProblem(label, test))[0]) for test in work.tests]
    held = Forecast.pooled(forecasts)
    return Settled(
        decision,
        fit if work.final else None,
        tests,
        LabelledScores(decision.tested(held.scores).logits, held.positive) if work.keeps_deciding_rows else None,
        expected.distribution if work.final else NO_SCORES,
        mean_auroc((fold.by_fold, fold.positive) for fold in folds),
    )


def decide_on_forecast(expected: Forecast, measure: Measure) -> Decision:
    """The labels say how many rows to flag, and the distribution says at which score."""
    decision, positives = decide(expected.scores, expected.positive, measure), int(expected.positive.sum())
    if positives in (0, rows := len(expected.positive)):
        return decision
    flagged = measure.quota(positives, rows - positives) or np.count_nonzero(expected.scores >= decision.cut)
    if flagged == np.count_nonzero(expected.distribution >= decision.cut):
        return decision
    return decision._replace(cut=threshold_for_share(expected.distribution, flagged / rows))


def forecast_new_rows(executor: Executor, work: Settling, refit: Any) -> tuple[list[HeldRows], list[Forecast]]:
    """For each split, its held-out rows, and how the refitted model would score them if it had not seen them."""

    def scored(fit: Any, parts: Parts) -> tuple[Floats, Flags]:
        return held_scores(executor, work.learner, fit, BinaryProblem(work.rows.positive, parts))

    def held_rows(fit: Any, split: Split) -> HeldRows:
        by_refit, positive = scored(refit, split.held)
        is_unseen = set(split.held).isdisjoint(work.rows.parts)
        return HeldRows(positive, by_refit if is_unseen else scored(fit, split.held)[0], by_refit)

    def seen_rows(fit: Any, split: Split) -> SeenRows:
        fold_size, refit_size = (sum(class_counts(executor, parts, [0])[0]) for parts in (split.train, work.rows.parts))
        parts = split.train if fold_size <= MOST_ROWS_SCORED_AGAIN else split.train[-1:]
        return SeenRows(scored(fit, parts)[0], scored(refit, parts)[0], fold_size / refit_size)

    folds = [held_rows(*each) for each in work.tuning]
    memorised = memorisation(folds)
    seen = [seen_rows(fit, split) if memorised and fit is not None else None for fit, split in work.tuning]
    return folds, [forecast(*rows, memorised) for rows in zip(folds, seen, strict=True)]


def settle_all(search: Search, design: Design, heads: list[int]) -> Heads:
    # A check of the final model's own recipe, as with a given test set, is made on the final model itself.
    final = design.tuning, design.train
    tests: dict[tuple[Tuning, Parts], list[Parts]] = {final: []}
    for check in design.checks:
        tests.setdefault(check[:2], []).append(check.test)
    keys = [(head, recipe) for recipe in tests for head in heads]
    chosen = {
        (head, recipe): (BinaryProblem(head, recipe[1]), search.chosen((head, recipe[0]))) for head, recipe in keys
    }
    search.run({fit: [] for (_, recipe), fit in chosen.items() if recipe != final and fit not in search.fits})
    work = []
    for (head, recipe), (rows, candidate) in chosen.items():
        deciding = recipe[0][-1:] if design.in_time else recipe[0]
        fits = [(search.fits[BinaryProblem(head, split.train), candidate], split) for split in deciding]
        fit = search.fits.get((rows, candidate), fits[-1][0])
        ending = recipe == final, tests[recipe], len(heads) > 1 or design.in_time
        work.append(Settling(search.learner, search.measure, rows, candidate, fits, fit, *ending))
    # Over several shards the final fit is best left all the workers, so it goes alone.
    stages = [work[: len(heads)], work[len(heads) :]] if len(search.executor.shard_rows) > 1 else [work]
    results = (result for stage in stages if stage for result in search.executor.run_fits(settle, stage))
    settled = dict(zip(keys, results, strict=True))
    by_check = [
        [(each := settled[head, c[:2]])._replace(tests=[each.tests[tests[c[:2]].index(c.test)]]) for head in heads]
        for c in design.checks
    ]
    finals, checked = [settled[head, final] for head in heads], checked_by(by_check, search.measure)
    if len(heads) == 1 and design.in_time and by_check and not design.tests_final_model:
        finals = [at_tested_alert_rate(finals[0], checked, search.measure)]
    extrapolated = [extrapolated_auroc(final, checks, design) for final, *checks in zip(finals, *by_check, strict=True)]
    return Heads(finals, offsets_of(finals, search.measure), checked, np.array(extrapolated))


def at_tested_alert_rate(final: Settled, checked: Checked, measure: Measure) -> Settled:
    """In time order the figures are at thresholds that earlier rows chose. The served model flags the same share of
    rows, so that they describe it, unless its measure fixes the share or the latest rows clearly call for another."""
    latest, rows = final.decided_on, len(final.distribution)
    if latest is None or not 0 < (positives := int(latest.positive.sum())) < rows or measure.quota(positives, rows):
        return final
    tested = float(np.concatenate([check.flagged for check in checked.tested[0]]).mean())
    held = HeldOut(latest.positive * 1, np.array([0, rows]), latest.logits[None], latest.positive[None], np.array([1]))
    counted = measure_of_labels(measure)
    own, kept = (held.flagging(share).assess([counted]).overall[counted.name] for share in (final.alert_rate, tested))
    difference = own.less(kept, None)
    if difference.low > 0 if measure.higher_is_better else difference.high < 0:
        return final
    return final._replace(decision=final.decision._replace(cut=threshold_for_share(final.distribution, tested)))


def extrapolated_auroc(final: Settled, checks: list[Settled], design: Design) -> float:
    """The AUROC that the served model may reach, or 0 where that is not known. It has more rows than the folds' models.

    Those of the inner folds had fewer still, and AUROC is taken to go on rising with the logarithm of the rows.
    """
    if not design.rotates:
        return 0.0
    inner, outer = (len(tuning[0].train) for tuning in (design.checks[0].tuning, design.tuning))
    rise = max(final.tuning_auroc - np.mean([check.tuning_auroc for check in checks]), 0.0)
    return float(min(final.tuning_auroc + rise * np.log(len(design.train) / outer) / np.log(outer / inner), 1.0))


def checked_by(by_check: list[list[Settled]], measure: Measure) -> Checked:
    """From each check's heads, each of which has been tested on that check's rows alone."""
    labelled = [[head.tests[0] for head in heads] for heads in by_check]
    for tests, heads in zip(labelled, by_check, strict=True):
        if len(heads) > 1:
            logits = np.array([test.logits for test in tests])
            tests[:] = map(Tested, logits, one_label_each(logits, offsets_of(heads, measure)))
    earlier = by_check[0][0].decided_on if by_check and len(by_check[0]) == 1 else None
    return Checked([list(checks) for checks in zip(*labelled, strict=True)], earlier)


def offsets_of(heads: Sequence[Settled], measure: Measure) -> Floats:
    rows = [head.decided_on for head in heads if head.decided_on is not None]
    if len(rows) < 2 or not len(rows[0].logits):
        return np.zeros(len(heads))
    labels = np.argmax([each.positive for each in rows], axis=0)
    return tune_offsets(np.array([each.logits for each in rows]), labels, measure)


def one_label_each(logits: Floats, offsets: Floats) -> Flags:
    """Classes × rows, as the log-odds are: whether the row is given that class."""
    labels = (sigmoid(logits.astype(float)) * np.exp(offsets)[:, None]).argmax(axis=0)
    return np.asarray(labels == np.arange(len(logits))[:, None])
