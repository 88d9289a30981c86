"""The report's parts, put together."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from measurefit.model.scorers.linear import Term
from measurefit.model.summary import ClassSummary, Explanation, ModelSummary, SolverReport
from measurefit.model.trained import Model
from measurefit.report.charts import Axis
from measurefit.report.effects import Effects, effects_of
from measurefit.report.quality import box_plots, largest_classes, path_chart, quality_of
from measurefit.report.rendering import Html, render

MOST_CLASSES_DRAWN, MOST_CLASSES_LISTED, MOST_TERMS = 5, 20, 40
GRAVE = ("no_signal", "leakage", "row_order", "repeated_rows", "time_limit", "not_converged", "goal_missed")
"""Warnings that bear on the scores come first, so that a long list cannot hide them."""
HARMLESS = "constant_column"


class SolverSummary(NamedTuple):
    fits: int
    converged: int
    worst: SolverReport
    """The fit with the largest duality gap."""


def render_report(model: Model, name: str, created_at: datetime | None = None) -> Html:
    """`name` is what the reader knows the model by: its id, or its file's name."""
    summary, held = model.summary, model.held_out
    heads = largest_classes(held, MOST_CLASSES_DRAWN) if held else list(range(len(model.heads)))[:MOST_CLASSES_DRAWN]
    classes = list((summary.per_class or {}).items())
    everyone: list[Explanation] = [each for _, each in classes] or [summary]
    drawn = [everyone[head] for head in heads]
    names = [classes[head][0] if classes else None for head in heads]
    effects = effects_of(model, heads)
    by_class = [{metric: found.value for metric, found in each.metrics.items()} for _, each in classes]
    return render(
        "measurefit.report",
        "report",
        model=summary,
        name=name,
        created_at=created_at,
        cautions=sorted(
            (notice for notice in summary.warnings if notice.code != HARMLESS),
            key=lambda notice: notice.code not in GRAVE,
        ),
        measure=summary.judged_by(),
        drawn=list(zip(names, drawn, strict=True)),
        quality=quality_of(summary, held, heads) if held else None,
        comparison_axis=_comparison_axis(summary),
        by_fold=box_plots(summary.validation.folds),
        by_class=box_plots(by_class),
        weakest=_weakest(summary, classes),
        effects=effects,
        path=path_chart(summary, drawn),
        terms=[_leading_terms(each.terms, effects, MOST_TERMS // len(drawn)) for each in drawn],
        convergence=_convergence(everyone),
    )


def _comparison_axis(summary: ModelSummary) -> Axis:
    highs = [each.metric.high for each in summary.baselines]
    top = max([*highs, summary.metrics[summary.measure].high]) if summary.metrics else 1.0
    return Axis.over("", 0, (1.05 * top or 1.0) if summary.measure == "cost" else 1.0)


def _weakest(summary: ModelSummary, classes: list[tuple[str, ClassSummary]]) -> list[tuple[str, ClassSummary]]:
    sign = 1 if summary.judged_by().higher_is_better else -1
    measured = [(name, each) for name, each in classes if each.metrics]
    return sorted(measured, key=lambda pair: sign * pair[1].metrics[summary.measure].value)[:MOST_CLASSES_LISTED]


def _leading_terms(terms: list[Term], effects: Effects, most: int) -> list[Term]:
    """Weights in different units cannot be compared, so the columns take turns, in the order of their effects."""
    ranks = {effect.column: rank for rank, effect in reversed(list(enumerate(effects.shown)))}
    by_column: dict[str, list[Term]] = {}
    for term in sorted(terms, key=lambda term: (ranks.get(term.column, len(effects.shown)), -abs(term.weight))):
        by_column.setdefault(term.column, []).append(term)
    turns = sorted((turn, place) for place, own in enumerate(by_column.values()) for turn in range(min(len(own), most)))
    shares = Counter(place for _, place in turns[:most])
    return [term for place, own in enumerate(by_column.values()) for term in own[: shares[place]]]


def _convergence(explanations: list[Explanation]) -> SolverSummary | None:
    reports = [each.solver for each in explanations if each.solver]
    if not reports:
        return None
    return SolverSummary(len(reports), sum(each.converged for each in reports), max(reports, key=lambda each: each.gap))
