"""A model beside simpler ones, on the same held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from measurefit.learn.measures.base import Measure
from measurefit.learn.measures.ranks import Auroc
from measurefit.metrics.held_out import HeldOut
from measurefit.metrics.metric import Metric
from measurefit.model.summary import Comparison


@dataclass(frozen=True)
class Baseline:
    name: Literal["trivial", "logistic_regression"]
    description: str
    held_out: HeldOut
    """Of the same rows as the model's, in the same order."""


def compare(own: Metric, baselines: Sequence[Baseline], measure: Measure) -> list[Comparison]:
    """`own` is the model's held-out metric for the measure."""
    comparisons = []
    for baseline in baselines:
        # The intervals of folds that train on each other are widened by way of AUROC.
        metric = baseline.held_out.assess(list(dict.fromkeys([Auroc(), measure]))).overall[measure.name]
        units = baseline.held_out.units
        estimates = {"metric": metric.estimate(units), "difference": own.less(metric, units)}
        comparisons.append(Comparison(name=baseline.name, description=baseline.description, **estimates))
    return comparisons
