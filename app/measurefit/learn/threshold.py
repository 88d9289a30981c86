"""Choosing the threshold: the score from which rows are flagged."""

import numpy as np

from measurefit.arrays import Floats
from measurefit.learn.measures.base import Measure
from measurefit.learn.measures.counts import measure_of_labels
from measurefit.learn.ranking import Ranking


def best_threshold(ranking: Ranking, measure: Measure) -> float:
    """Where to flag rows to do best on the measure: on a coarse grid, and then around its best point."""
    if (quota := measure.quota(len(ranking.positives), len(ranking.negatives))) is not None:
        return ranking.cut_flagging(quota)
    if ranking.positives[0] > ranking.negatives[-1]:
        return float(ranking.positives[0] + ranking.negatives[-1]) / 2
    counted, cuts = measure_of_labels(measure), ranking.trial_cuts()
    best = int(np.argmax(counted.gain(ranking.smoothed_counts(cuts))))
    if 0 < best < len(cuts) - 1:
        cuts = np.linspace(cuts[best - 1], cuts[best + 1], 17)
        best = int(np.argmax(counted.gain(ranking.smoothed_counts(cuts))))
    return ranking.midway(float(cuts[best]))


def threshold_for_share(ordered: Floats, share: float) -> float:
    """The threshold that flags nearest to this share of the sorted scores."""
    return Ranking(ordered.astype(float), ordered[:0]).cut_flagging(share * len(ordered))


def equivalent_threshold(threshold: float, scores: Floats, others: Floats) -> float:
    """The threshold that flags the same share of the `others`, which are another model's scores."""
    return threshold_for_share(np.sort(others), float(np.mean(scores >= threshold)))
