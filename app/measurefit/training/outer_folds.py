"""Refitting the served model and each outer fold's, and pooling the folds' test predictions to measure it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from measurefit.arrays import Flags, Floats
from measurefit.learn.class_offsets import choose_classes, tune_offsets
from measurefit.learn.measures.base import Measure
from measurefit.learn.measures.counts import measure_of_labels
from measurefit.learn.ranking import sigmoid
from measurefit.learn.shards import BinaryProblem, inside
from measurefit.learn.threshold import threshold_for_share
from measurefit.metrics.held_out import HeldOut, LabelledScores
from measurefit.privacy import blurred
from measurefit.training.preparation import PreparedData
from measurefit.training.refit import FoldPredictions, Refit, RefitRequest, refit_and_calibrate
from measurefit.training.search import Search
from measurefit.training.validation.plan import Design, Procedure


class ServedHeads(NamedTuple):
    refits: list[Refit]
    offsets: Floats
    """Of each head, for the choice among several classes."""
    held_out: HeldOut | None


def refit_and_test(search: Search, data: PreparedData) -> ServedHeads:
    design, measure = data.plan.design, data.problem.measure
    refits = refit_all(search, design, data.problem.target.heads, measure)
    served = refits[design.final]
    offsets = class_offsets([refit.tuning_rows for refit in served], measure)
    if not design.outer_folds:
        return ServedHeads(served, offsets, None)

    by_fold = [
        [refit.tests[design.tests_of(fold.procedure).index(fold.test)] for refit in refits[fold.procedure]]
        for fold in design.outer_folds
    ]
    held_out = pool_folds(by_fold, data)
    if design.tests_final_model:
        return ServedHeads(served, offsets, held_out)

    held_out = replace(held_out, extrapolated=extrapolated_aurocs(refits, design))
    if len(served) > 1:
        return ServedHeads(served, offsets, replace(held_out, flagged_as_served=label_flags(held_out.logits, offsets)))
    refit = with_tested_alert_rate(served[0], held_out, measure) if design.in_time else served[0]
    return ServedHeads([refit], offsets, at_served_threshold(held_out, refit, design))


def refit_all(search: Search, design: Design, heads: list[int], measure: Measure) -> dict[Procedure, list[Refit]]:
    """Each head's model, for the served procedure and for that of each outer fold."""
    final, *outer = procedures = design.procedures()
    search.ensure_fitted([search.chosen_fit(head, procedure) for procedure in outer for head in heads])

    def request(head: int, procedure: Procedure) -> RefitRequest:
        problem, candidate = search.chosen_fit(head, procedure)
        splits = procedure.tuning[-1:] if design.in_time else procedure.tuning
        folds = [(search.fits[BinaryProblem(head, split.train), candidate], split) for split in splits]
        return RefitRequest(
            search.learner,
            measure,
            problem,
            candidate,
            folds,
            start=search.fits.get((problem, candidate), folds[-1][0]),
            is_served=procedure == final,
            tests=design.tests_of(procedure),
            keeps_tuning_rows=len(heads) > 1 or design.in_time,
        )

    # Over several shards the served model's fit is best left all the workers, so it goes alone.
    stages = [[final], outer] if outer and len(search.executor.shard_rows) > 1 else [procedures]
    refits: list[Refit] = []
    for stage in stages:
        refits += search.executor.run_fits(refit_and_calibrate, [request(h, each) for each in stage for h in heads])
    return {each: refits[at * len(heads) : (at + 1) * len(heads)] for at, each in enumerate(procedures)}


def pool_folds(by_fold: list[list[FoldPredictions]], data: PreparedData) -> HeldOut:
    """From each outer fold's predictions by each head."""
    plan, problem, encoder = data.plan, data.problem, data.encoder
    folds = [np.flatnonzero(inside(plan.parts, fold.test)) for fold in plan.design.outer_folds]
    rows = np.concatenate(folds)
    logits, flagged = zip(*(fold_labels(heads, problem.measure) for heads in by_fold), strict=True)
    in_time, [first_head, *other_heads] = plan.periods is not None, by_fold[0]
    return HeldOut(
        labels=problem.population.labels[rows],
        fold_edges=np.cumsum([0, *map(len, folds)]),
        logits=np.hstack(logits),
        flagged=np.hstack(flagged),
        positives=np.array(problem.target.heads),
        units=None if plan.units is None else plan.units[rows],
        freedom=4 * encoder.dense_width + encoder.sparse_width if plan.method == "cv" else 0,
        periods=None if plan.periods is None else plan.periods[rows],
        earlier=first_head.tuning_rows if in_time and not other_heads else None,
        unmeasurable=problem.population.tiny_classes(),
    )


def fold_labels(heads: list[FoldPredictions], measure: Measure) -> tuple[Floats, Flags]:
    """Heads × rows: the log-odds, and whether the row is given the head's class."""
    logits = np.array([head.logits for head in heads])
    if len(heads) == 1:
        return logits, heads[0].flagged[None]
    return logits, label_flags(logits, class_offsets([head.tuning_rows for head in heads], measure))


def class_offsets(tuning_rows: Sequence[LabelledScores | None], measure: Measure) -> Floats:
    """From each head's scores of the same held-out rows."""
    heads = [rows for rows in tuning_rows if rows is not None]
    if len(heads) < 2 or not len(heads[0].logits):
        return np.zeros(len(tuning_rows))
    labels = np.argmax([rows.positive for rows in heads], axis=0)
    return tune_offsets(np.array([rows.logits for rows in heads]), labels, measure)


def label_flags(logits: Floats, offsets: Floats) -> Flags:
    return np.asarray(choose_classes(sigmoid(logits.astype(float)), offsets) == np.arange(len(logits))[:, None])


def extrapolated_aurocs(refits: dict[Procedure, list[Refit]], design: Design) -> Floats:
    """The AUROC that each served head may reach, or 0 where that is not known. It has more rows than the folds' models.

    Those of the inner folds had fewer still, and AUROC is taken to go on rising with the logarithm of the rows.
    """
    outer, *inner = (np.array([refit.tuning_auroc for refit in refits[each]]) for each in design.procedures())
    if not design.is_shuffled_cv:
        return np.zeros(len(outer))
    inner_parts, outer_parts = (len(tuning[0].train) for tuning in (design.outer_folds[0].tuning, design.tuning))
    rise = np.maximum(outer - np.mean(inner, axis=0), 0.0)
    onwards = np.log(len(design.train) / outer_parts) / np.log(outer_parts / inner_parts)
    return np.asarray(np.minimum(outer + rise * onwards, 1.0))


def with_tested_alert_rate(refit: Refit, held_out: HeldOut, measure: Measure) -> Refit:
    """In time order the metrics are at thresholds that earlier rows chose. The served model flags the same share of
    rows, so that they describe it, unless its measure fixes the share or the latest rows clearly call for another."""
    latest, rows, tested_rate = refit.tuning_rows, len(refit.distribution), float(held_out.flagged.mean())
    if latest is None or not 0 < (positives := int(latest.positive.sum())) < rows or measure.quota(positives, rows):
        return refit
    if is_clearly_better(refit.alert_rate, tested_rate, latest, measure_of_labels(measure)):
        return refit
    return refit._replace(decision=refit.decision._replace(cut=threshold_for_share(refit.distribution, tested_rate)))


def is_clearly_better(alert_rate: float, other_rate: float, rows: LabelledScores, measure: Measure) -> bool:
    edges = np.array([0, len(rows.positive)])
    held_out = HeldOut(rows.positive.astype(int), edges, rows.logits[None], rows.positive[None], np.array([1]))
    own, other = (held_out.flagging(rate).assess([measure]).overall[measure.name] for rate in (alert_rate, other_rate))
    difference = own.less(other, None)
    return difference.low > 0 if measure.higher_is_better else difference.high < 0


def at_served_threshold(held_out: HeldOut, refit: Refit, design: Design) -> HeldOut:
    """Precision and recall turn on how many rows are flagged, and each tested model's threshold flags another share."""
    held_out = replace(held_out, served=blurred(refit.decision.calibration.logits(refit.distribution)))
    if design.is_shuffled_cv:
        return held_out.flagging(refit.alert_rate)
    if design.in_time:
        return replace(held_out, flagged_as_served=held_out.flagging(refit.alert_rate).flagged)
    return held_out
