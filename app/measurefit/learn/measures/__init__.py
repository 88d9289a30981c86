"""The measures that a model can be judged on: those of a confusion matrix, and those of the order of the scores."""

from measurefit.learn.measures.base import Measure
from measurefit.learn.measures.counts import F1, Accuracy, BalancedAccuracy, Cost, FBeta
from measurefit.learn.measures.ranks import Auroc, Prbep, PrecisionAtK, RecallAtK

MEASURES: dict[str, type[Measure]] = {
    measure.name: measure
    for measure in (F1, Auroc, Prbep, Accuracy, FBeta, BalancedAccuracy, PrecisionAtK, RecallAtK, Cost)
}
"""Those that a job can name."""
