"""Putting a job's results together as a model that describes itself."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median_high

import numpy as np

from measurefit.encoding.encoder import Encoder
from measurefit.learn.measures.base import Measure
from measurefit.learn.shards import inside
from measurefit.metrics.estimate import Estimate
from measurefit.metrics.held_out import Assessment, HeldOut, figures_by_part
from measurefit.metrics.metric import reported
from measurefit.model.baselines import Baseline, compare
from measurefit.model.monitoring.profiles import profile_columns
from measurefit.model.summary import ClassSummary, Explanation, ModelSummary, Trial, ValidationSummary
from measurefit.model.trained import Head, Model
from measurefit.privacy import blurred
from measurefit.problems import Notice
from measurefit.specification.labels import label_text
from measurefit.tables.batch import Batch
from measurefit.training.learner import FinishedFit
from measurefit.training.problem import TrainingProblem
from measurefit.training.reference_row import reference_row
from measurefit.training.refit import Checked, Heads, one_label_each
from measurefit.training.search import Choice, Search
from measurefit.training.validation.plan import Design, Plan
from measurefit.training.validation.row_order import order_warnings
from measurefit.training.validation.stability import column_stability


def assemble(
    problem: TrainingProblem,
    plan: Plan,
    encoder: Encoder,
    search: Search,
    settled: Heads,
    outcomes: Sequence[FinishedFit],
    sample: Batch,
    baselines: Sequence[Baseline] = (),
) -> Model:
    request, target = problem.request, problem.target
    pruned, kept = encoder.pruned(np.unique(np.concatenate([o.scorer.features_used() for o in outcomes])))
    heads = [
        Head(outcome.scorer.renumbered(kept, pruned.dense_width), *final.decision)
        for outcome, final in zip(outcomes, settled.finals, strict=True)
    ]
    explanations = [
        outcome.explanation.model_copy(
            update={
                "path": path_of(search, choice, encoder),
                "stability": column_stability(search, choice, encoder, outcome.scorer.features_used()),
            }
        )
        for outcome, choice in zip(outcomes, [(head, plan.design.tuning) for head in target.heads], strict=True)
    ]
    held_out = hold(problem, plan, settled.checked, encoder) if plan.design.checks else None
    if held_out and not plan.design.tests_final_model:
        held_out = for_served_model(held_out, settled, plan.design)
    assessment = held_out.assess(reported(problem.measure)) if held_out else Assessment({}, [{}] * len(heads))
    metrics = {
        name: figure.estimate(held_out.units if held_out else None) for name, figure in assessment.overall.items()
    }
    names = [label_text(target.labels[head]) for head in target.heads]
    warnings = [*problem.warnings, *dict.fromkeys(notice for outcome in outcomes for notice in outcome.warnings)]
    warnings += unconverged(names, explanations, request.params.tol)
    warnings += no_signal(assessment.overall["auroc"].as_measured().estimate(held_out.units)) if held_out else []
    warnings += order_warnings(held_out) if held_out and plan.shuffled else []

    read = set(pruned.column_names)
    used = [column for column in problem.columns_read if column.name in read]
    columns = [column.bare() for column in used]
    single = target.positive is not None
    summary = ModelSummary(
        **dict(explanations[0] if single else Explanation(params=shared_params(explanations))),
        algorithm=request.algorithm,
        measure=request.measure,
        measure_params=request.measure_params,
        target=target.column,
        classes=target.classes,
        positive_label=target.labels[1] if single else None,
        negative_label=target.labels[0] if single else None,
        threshold=heads[0].threshold if single else None,
        rows=int(inside(plan.parts, plan.design.train).sum()),
        table_rows=len(problem.sources[0]),
        metrics=metrics,
        validation=ValidationSummary(
            method=plan.method,
            time_column=problem.time_column and problem.time_column.name,
            group_column=problem.group_column and problem.group_column.name,
            **figures_by_part(assessment.overall),
        ),
        baselines=compare(assessment.overall[problem.measure.name], baselines, problem.measure) if held_out else [],
        columns_used=[column.name for column in columns],
        ranges=pruned.numbers.ranges(),
        as_of=problem.as_of.text(),
        id_column=problem.id_column and problem.id_column.name,
        per_class=None
        if single
        else {
            name: ClassSummary(**dict(explanation), metrics=estimates, offset=offset)
            for name, explanation, estimates, offset in zip(
                names, explanations, assessment.by_head, settled.offsets, strict=True
            )
        },
        warnings=warnings,
    )
    return Model(
        summary,
        columns,
        problem.id_column and problem.id_column.bare(),
        pruned,
        heads,
        held_out,
        typical=reference_row(pruned, used, problem.sources[0].table.info.rows, sample),
        profiles=profile_columns(sample, used, pruned),
        baselines=list(baselines),
    )


def hold(problem: TrainingProblem, plan: Plan, checked: Checked, encoder: Encoder) -> HeldOut:
    tested = checked.tested
    folds = [np.flatnonzero(inside(plan.parts, check.test)) for check in plan.design.checks]
    rows = np.concatenate(folds)
    logits = np.array([np.concatenate([fold.logits for fold in head]) for head in tested], np.float32)
    flagged = np.array([np.concatenate([fold.flagged for fold in head]) for head in tested])
    units = None if plan.units is None else plan.units[rows]
    edges = np.cumsum([0, *map(len, folds)])
    freedom = 4 * encoder.dense_width + encoder.sparse_width if plan.method == "cv" else 0
    labels, periods = problem.population.labels[rows], None if plan.periods is None else plan.periods[rows]
    heads, earlier = np.array(problem.target.heads), None if periods is None else checked.earlier
    return HeldOut(
        labels,
        edges,
        logits,
        flagged,
        heads,
        units,
        freedom,
        periods=periods,
        earlier=earlier,
        unmeasurable=problem.population.tiny_classes(),
    )


def for_served_model(held_out: HeldOut, settled: Heads, design: Design) -> HeldOut:
    """The served model is a refit. Precision and recall turn on how many rows it flags, and the threshold of each
    tested model flags another share."""
    held_out = replace(held_out, extrapolated=settled.extrapolated)
    if len(settled.finals) > 1:
        return replace(held_out, flagged_as_served=one_label_each(held_out.logits, settled.offsets))
    [final] = settled.finals
    held_out = replace(held_out, served=blurred(final.decision.calibration.logits(final.distribution)))
    if design.rotates:
        return held_out.flagging(final.alert_rate)
    if design.in_time:
        return replace(held_out, flagged_as_served=held_out.flagging(final.alert_rate).flagged)
    return held_out


def path_of(search: Search, choice: Choice, encoder: Encoder) -> list[Trial]:
    measure: Measure = search.measure
    owners, chosen = encoder.feature_inputs(), search.chosen(choice)
    return [
        Trial(
            columns=median_high(len(np.setdiff1d(owners[features], [-1])) for features in tried.features),
            value=tried.gain if measure.higher_is_better else -tried.gain,
            chosen=tried.candidate == chosen,
        )
        for tried in search.histories[choice]
        if tried.features
    ]


def shared_params(explanations: Sequence[Explanation]) -> dict[str, object]:
    """The values that all classes used."""
    first, *rest = (explanation.params for explanation in explanations)
    return {name: value for name, value in first.items() if all(other.get(name) == value for other in rest)}


def unconverged(names: Sequence[str], explanations: Sequence[Explanation], tol: float) -> list[Notice]:
    gaps = {
        name: e.solver.gap for name, e in zip(names, explanations, strict=True) if e.solver and not e.solver.converged
    }
    if not gaps:
        return []
    where = f" for {', '.join(list(gaps)[:10])}" if len(names) > 1 else ""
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
