"""Which loss a measure trains on."""

from measurefit.learn.measures.base import Measure
from measurefit.learn.smlm.losses.pair_hinge import PairHinge
from measurefit.learn.smlm.losses.row_hinge import RowHinge
from measurefit.learn.smlm.losses.worst_tuple import WorstTuple
from measurefit.learn.smlm.objective import MIN_SMOOTHING, Loss


def default_smoothing(measure: Measure) -> float:
    return 2.0 if measure.exact_loss == "pairs" else 4.0


def loss_of(measure: Measure, positives: int, negatives: int, smoothing: float) -> Loss:
    """At a smoothing of 0, the paper's loss. Above it, measures other than AUROC share the row hinge."""
    if measure.exact_loss == "pairs":
        return PairHinge(positives, negatives, max(smoothing, MIN_SMOOTHING))
    if measure.exact_loss == "tuples" and smoothing == 0:
        return WorstTuple(measure, positives, negatives)
    scale = measure.scale(positives, negatives)
    positive_weight, negative_weight = measure.class_weights(positives, negatives)
    return RowHinge(
        positive_weight / scale, negative_weight / scale, positives, negatives, max(smoothing, MIN_SMOOTHING)
    )
