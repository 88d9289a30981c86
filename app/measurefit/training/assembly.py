"""Putting a job's results together as a model that describes itself."""

from collections import Counter
from collections.abc import Sequence
from statistics import median_high
from typing import Any, NamedTuple

import numpy as np

from measurefit.arrays import Integers
from measurefit.encoding.encoder import Encoder
from measurefit.learn.shards import inside
from measurefit.metrics.estimate import Estimate
from measurefit.metrics.held_out import Assessment, metrics_by_part
from measurefit.metrics.metric import reported
from measurefit.model.baselines import Baseline, compare
from measurefit.model.monitoring.profiles import profile_columns
from measurefit.model.summary import ClassSummary, Explanation, ModelSummary, Trial, ValidationSummary
from measurefit.model.target import Target
from measurefit.model.trained import Head, Model
from measurefit.problems import Notice
from measurefit.specification.labels import label_text
from measurefit.tables.schema import Column
from measurefit.training.learner import FinishedFit
from measurefit.training.outer_folds import ServedHeads
from measurefit.training.preparation import PreparedData
from measurefit.training.reference_row import reference_row
from measurefit.training.search import Search, Selection
from measurefit.training.validation.row_order import order_warnings

FEWEST_STABILITY_FOLDS = 3


class TrainingResults(NamedTuple):
    search: Search
    served: ServedHeads
    fits: list[FinishedFit]
    """One for each head."""
    baselines: list[Baseline]
    was_cut_short: bool


def build_model(data: PreparedData, results: TrainingResults) -> Model:
    problem, scorers = data.problem, [fit.scorer for fit in results.fits]
    encoder, kept = data.encoder.pruned(np.unique(np.concatenate([scorer.features_used() for scorer in scorers])))
    heads = [
        Head(scorer.renumbered(kept, encoder.dense_width), *refit.decision)
        for scorer, refit in zip(scorers, results.served.refits, strict=True)
    ]
    read = set(encoder.column_names)
    columns = [column for column in problem.columns_read if column.name in read]
    return Model(
        summary=summarise(data, results, encoder, columns, heads),
        columns=[column.bare() for column in columns],
        id_column=problem.id_column and problem.id_column.bare(),
        encoder=encoder,
        heads=heads,
        held_out=results.served.held_out,
        typical=reference_row(encoder, columns, problem.sources[0].table.info.rows, data.sample),
        profiles=profile_columns(data.sample, columns, encoder),
        baselines=results.baselines,
    )


def summarise(
    data: PreparedData, results: TrainingResults, encoder: Encoder, columns: list[Column], heads: list[Head]
) -> ModelSummary:
    problem, plan, held_out = data.problem, data.plan, results.served.held_out
    request, measure = problem.request, problem.measure
    assessment = held_out.assess(reported(measure)) if held_out else Assessment({}, [{}] * len(heads))
    metrics, units = assessment.overall, held_out.units if held_out else None
    return ModelSummary(
        **class_fields(data, results, heads, assessment),
        algorithm=request.algorithm,
        measure=request.measure,
        measure_params=request.measure_params,
        target=problem.target.column,
        classes=problem.target.classes,
        rows=int(inside(plan.parts, plan.design.train).sum()),
        table_rows=len(problem.sources[0]),
        metrics={name: metric.estimate(units) for name, metric in metrics.items()},
        validation=ValidationSummary(
            method=plan.method,
            time_column=problem.time_column and problem.time_column.name,
            group_column=problem.group_column and problem.group_column.name,
            **metrics_by_part(metrics),
        ),
        baselines=compare(metrics[measure.name], results.baselines, measure) if held_out else [],
        columns_used=[column.name for column in columns],
        ranges=encoder.numbers.ranges(),
        as_of=problem.as_of.text(),
        id_column=problem.id_column and problem.id_column.name,
        warnings=data.warnings + training_warnings(data, results, assessment),
    )


def class_fields(
    data: PreparedData, results: TrainingResults, heads: list[Head], assessment: Assessment
) -> dict[str, Any]:
    """A two-class model's terms and threshold stand at the top of its summary, and several classes' in `per_class`."""
    target = data.problem.target
    explanations = [explain(data, results.search, *each) for each in zip(target.heads, results.fits, strict=True)]
    if target.positive is not None:
        negative, positive = target.labels
        rule = {"positive_label": positive, "negative_label": negative, "threshold": heads[0].threshold}
        return {**dict(explanations[0]), **rule, "per_class": None}
    by_class = zip(target.labels, explanations, assessment.by_head, results.served.offsets, strict=True)
    per_class = {
        label_text(label): ClassSummary(**dict(explanation), metrics=metrics, offset=offset)
        for label, explanation, metrics, offset in by_class
    }
    no_rule = dict.fromkeys(["positive_label", "negative_label", "threshold"])
    return {"params": shared_params(explanations), **no_rule, "per_class": per_class}


def explain(data: PreparedData, search: Search, head: int, fit: FinishedFit) -> Explanation:
    """The algorithm's own account of a head, with what tuning found on the way to it."""
    selection, measure = Selection(head, data.plan.design.tuning), data.problem.measure
    inputs, chosen, history = data.encoder.feature_inputs, search.chosen(selection), search.histories[selection]
    path = [
        Trial(
            columns=median_high(len(np.setdiff1d(inputs[features], [-1])) for features in result.features),
            value=result.gain if measure.higher_is_better else -result.gain,
            chosen=result.candidate == chosen,
        )
        for result in history
        if result.features
    ]
    by_fold = next((result.features for result in history if result.candidate == chosen), [])
    stability = column_stability(fit.scorer.features_used(), by_fold, data.encoder)
    return fit.explanation.model_copy(update={"path": path, "stability": stability})


def column_stability(used: Integers, used_by_fold: list[Integers], encoder: Encoder) -> dict[str, float]:
    """For each column behind the features `used`, the share of the tuning folds whose own model read it too."""
    if len(used_by_fold) < FEWEST_STABILITY_FOLDS:
        return {}
    counts = Counter(column for features in used_by_fold for column in encoder.columns_read(features))
    return {column: counts[column] / len(used_by_fold) for column in encoder.columns_read(used)}


def shared_params(explanations: Sequence[Explanation]) -> dict[str, object]:
    """The values that all classes used."""
    first, *rest = (explanation.params for explanation in explanations)
    return {name: value for name, value in first.items() if all(other.get(name) == value for other in rest)}


def training_warnings(data: PreparedData, results: TrainingResults, assessment: Assessment) -> list[Notice]:
    request, warnings = data.problem.request, []
    if results.was_cut_short:
        message = f"The time limit of {request.time_limit:g} s cut the job short. This is the best model found by then."
        warnings.append(Notice(code="time_limit", message=message))
    warnings += dict.fromkeys(notice for fit in results.fits for notice in fit.warnings)
    warnings += unconverged(data.problem.target, results.fits, request.params.tol)
    if held_out := results.served.held_out:
        warnings += no_signal(assessment.overall["auroc"].as_measured().estimate(held_out.units))
        warnings += order_warnings(held_out) if data.plan.shuffled else []
    return warnings


def unconverged(target: Target, fits: Sequence[FinishedFit], tol: float) -> list[Notice]:
    reports = {
        label_text(target.labels[head]): fit.explanation.solver for head, fit in zip(target.heads, fits, strict=True)
    }
    gaps = {name: report.gap for name, report in reports.items() if report and not report.converged}
    if not gaps:
        return []
    where = f" for {', '.join(list(gaps)[:10])}" if len(fits) > 1 else ""
    message = (
        f"The solver stopped{where} with a duality gap of {max(gaps.values()):.2g}, above the tolerance of {tol:g}."
    )
    return [Notice(code="not_converged", message=message + " The model works, but may not be the optimum.")]


def no_signal(auroc: Estimate) -> list[Notice]:
    if auroc.low > 0.5:
        return []
    message = (
        "The model does no better than the trivial rule that ignores every column: on held-out rows its AUROC is "
        f"{auroc.value:.2f}, and the interval reaches down to chance (0.5)."
    )
    return [Notice(code="no_signal", message=message)]
