"""The label among several classes, tuned for a measure as a threshold is between two.

The label is the class with the largest log(probability) + offset. The likeliest class is right for accuracy, but a
macro average counts a rare class as much as a common one, and that class is seldom the likeliest.
"""

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.measures.base import Measure
from measurefit.learn.measures.counts import CountMeasure, measure_of_labels
from measurefit.learn.ranking import Counts, sigmoid

STEPS = np.array([0.0, 0.25, -0.25, 0.5, -0.5, 1.0, -1.0, 2.0, -2.0])
BLUR = 0.25
"""Labels are softened over this much of the log-odds, because the exact peak of a measure is mostly noise."""
REACH = 4.0
MOST_SWEEPS, MOST_SCORES = 4, 2**22
LEAST_GAIN = 0.002
"""What a step must add to the sum of the classes' measures."""


def choose_classes(probabilities: Floats, offsets: Floats) -> Integers:
    """For each row, the place of its label. The probabilities are classes × rows."""
    return np.asarray((probabilities * np.exp(offsets)[:, None]).argmax(axis=0))


def tune_offsets(logits: Floats, labels: Integers, measure: Measure) -> Floats:
    """Coordinate ascent on the mean over classes of the measure. `logits` are classes × held-out rows."""
    classes = len(logits)
    offsets = np.zeros(classes)
    if measure.name == "accuracy":
        return offsets
    rows, weights = _sample(labels, MOST_SCORES // classes)
    values, labels = -np.logaddexp(0, -logits[:, rows].astype(float)), labels[rows]
    contest = _Contest(values, labels, weights, measure_of_labels(measure))
    for _ in range(MOST_SWEEPS):
        before = offsets.copy()
        for place in np.flatnonzero(contest.sizes).tolist():
            gains = contest.gains(place)
            if gains.max() - gains[0] > LEAST_GAIN * measure.worst():
                offsets[place] += STEPS[gains.argmax()]
                contest.shift(place, STEPS[gains.argmax()])
        if (offsets == before).all():
            break
    return offsets


def _sample(labels: Integers, most: int) -> tuple[Integers, Floats]:
    """Every row of a rare class and evenly spaced ones of a common class, with how many rows each stands for."""
    sizes = np.bincount(labels)
    strides = 1 + sizes * len(sizes) // most if len(labels) > most else np.ones_like(sizes)
    rows = np.concatenate([np.flatnonzero(labels == place)[::stride] for place, stride in enumerate(strides)])
    return rows, (sizes / np.bincount(labels[rows], minlength=len(sizes)).clip(1))[labels[rows]]


class _Contest:
    """Each row's two leading classes, as the offsets move."""

    def __init__(self, values: Floats, labels: Integers, weights: Floats, measure: CountMeasure) -> None:
        self.values, self.labels, self.weights, self.measure = values, labels, weights, measure
        self.sizes = np.bincount(labels, weights, len(values))
        self.second, self.first = np.argpartition(values, -2, axis=0)[-2:]

    def shift(self, place: int, step: float) -> None:
        self.values[place] += step
        runners_up = self.values[self.second, np.arange(len(self.labels))]
        rows = np.flatnonzero((self.first == place) | (self.second == place) | (self.values[place] > runners_up))
        self.second[rows], self.first[rows] = np.argpartition(self.values[:, rows], -2, axis=0)[-2:]

    def gains(self, place: int) -> Floats:
        """For each step of this class's offset, the sum of all classes' measures. Each row goes to it or its rival."""
        rivals = np.where(self.first == place, self.second, self.first)
        lead = self.values[place] - self.values[rivals, np.arange(len(rivals))]
        near = lead > -REACH
        far = self._tally(rivals[~near], self.labels[~near], self.weights[~near])
        rivals, lead, labels, weights = rivals[near], lead[near], self.labels[near], self.weights[near]
        gains = []
        for step in STEPS:
            won = weights * sigmoid((lead + step) / BLUR)
            hits, flagged = far + self._tally(rivals, labels, weights - won)
            hits[place], flagged[place] = won[labels == place].sum(), won.sum()
            counts = Counts(hits, flagged - hits, self.sizes, self.sizes.sum() - self.sizes)
            gains.append(self.measure.gain(counts)[self.sizes > 0].sum())
        return np.array(gains)

    def _tally(self, given: Integers, labels: Integers, weights: Floats) -> Floats:
        """By class, the rows that were given it rightly, and all that were given it."""
        return np.array(
            [np.bincount(given, each, len(self.sizes)) for each in (weights * (given == labels), weights)], float
        )
