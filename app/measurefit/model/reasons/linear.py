"""Each step's share of an SMLM score."""

import numpy as np

from measurefit.arrays import Floats
from measurefit.learn.shards import Features
from measurefit.learn.smlm.ramps import HIGH, LOW, ORIGIN
from measurefit.model.reasons.changes import Changes
from measurefit.model.scorers.linear import LinearScorer


def linear_contributions(scorer: LinearScorer, changes: Changes, reference: Features) -> Floats:
    """Shapley values: a factor of a pair term gets its own change times the mean of the other's two values."""
    shares = changes.weighted(scorer.sparse_features + scorer.dense_width, scorer.sparse_weights)
    features, bounds = scorer.ramps.features, scorer.ramps.bounds[..., None]
    present = features >= 0

    def factors(values: Floats) -> Floats:
        dense = values[: scorer.dense_width * changes.count].reshape(-1, changes.count)
        ramps = np.clip(dense[features], bounds[:, :, LOW], bounds[:, :, HIGH]) - bounds[:, :, ORIGIN]
        return np.where(present[..., None], ramps, 1.0)

    before, after = factors(changes.before), factors(changes.after)
    parts = scorer.ramp_weights[:, None, None] * (after - before) * (after + before)[:, ::-1] / 2
    steps = features[present][:, None] * changes.count + np.arange(changes.count)
    return shares + np.bincount(steps.ravel(), parts[present].ravel(), len(shares))
