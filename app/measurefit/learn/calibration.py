"""Scores to probabilities."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from measurefit.arrays import Floats
from measurefit.learn.ranking import Ranking, sigmoid

LEAST_SLOPE = 1e-3
"""In standard deviations of the score. Probability must rise with the score even where the score tells nothing."""


@dataclass(frozen=True)
class Calibration:
    """probability = sigmoid(slope · score + offset)."""

    slope: float
    offset: float

    def __call__(self, scores: Floats) -> Floats:
        return sigmoid(self.logits(scores))

    def logits(self, scores: Floats) -> Floats:
        return self.slope * scores + self.offset

    @classmethod
    def fit(cls, ranking: Ranking) -> Self:
        """Platt's (1999) fit, whose targets stop short of 0 and 1 so that separable scores keep a finite slope."""
        scores, weights, positive = ranking.clumps
        p, n = len(ranking.positives), len(ranking.negatives)
        targets = np.where(positive, (p + 1) / (p + 2), 1 / (n + 2))
        centre = float(weights @ scores) / (p + n)
        spread = float(np.sqrt(weights @ (scores - centre) ** 2 / (p + n)))
        spread = spread if spread > 1e-9 * max(abs(centre), 1e-3) else 1.0
        design = np.stack([(scores - centre) / spread, np.ones_like(scores)])

        def loss(line: Floats) -> float:
            logits = line @ design
            return float(weights @ (np.logaddexp(0, logits) - targets * logits))

        flat = np.array([LEAST_SLOPE, np.log(weights @ targets / (weights @ (1 - targets)))])
        line, value = flat, loss(flat)
        for _ in range(50):
            chance = sigmoid(line @ design)
            gradient = design @ (weights * (chance - targets))
            move = np.linalg.solve((design * (weights * chance * (1 - chance))) @ design.T + 1e-9 * np.eye(2), gradient)
            if gradient @ move < 1e-9 * value:
                break
            while (trial := loss(line - move)) > value:
                move = move / 2
            line, value = line - move, trial
        slope, offset = line if line[0] > LEAST_SLOPE else flat
        return cls(float(slope / spread), float(offset - slope * centre / spread))
