"""Measures of the order of the scores. Each fold has its own model, so rows are ranked within their fold only."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from measurefit.learn.measures.base import HeldOutPredictions, Measure, Measurement
from measurefit.learn.measures.counts import F1, CountMeasure, Precision, Recall
from measurefit.learn.ranking import Counts, Ranking, share_below


@dataclass(frozen=True)
class RankMeasure(Measure):
    ranks = True


@dataclass(frozen=True)
class Auroc(RankMeasure):
    name, title, exact_loss = "auroc", "AUROC", "pairs"
    meaning = "The chance that a positive row outscores a negative one. 0.5 is guessing."

    def measure(self, predictions: HeldOutPredictions) -> Measurement:
        """The folds' mean, weighted by their rarer class, with DeLong's influences."""
        rankings, influences = predictions.rankings, np.zeros(len(predictions.scores))
        by_fold = np.full(len(rankings), np.nan)
        sizes = np.array([0 if each is None else min(len(each.positives), len(each.negatives)) for each in rankings])
        for index, (fold, ranking) in enumerate(zip(predictions.folds, rankings, strict=True)):
            if ranking is None:
                continue
            order = np.argsort(predictions.scores[fold])
            positive, weight = predictions.positive[fold][order], sizes[index] / sizes.sum()
            of_positives = share_below(ranking.negatives, ranking.positives)
            of_negatives = 1 - share_below(ranking.positives, ranking.negatives)
            by_fold[index] = auroc = of_positives.mean()
            influences[fold][order[positive]] = weight * (of_positives - auroc) / len(of_positives)
            influences[fold][order[~positive]] = weight * (of_negatives - auroc) / len(of_negatives)
        value = float(np.nansum(by_fold * sizes) / sizes.sum()) if sizes.any() else 0.5
        is_ranked = np.repeat(sizes > 0, np.diff(predictions.fold_edges))
        supporting = [predictions.positive & is_ranked, ~predictions.positive & is_ranked]
        return Measurement(value, by_fold, influences, supporting)

    def best_gain(self, ranking: Ranking) -> float:
        return ranking.auroc()

    def scale(self, positives: int, negatives: int) -> float:
        return float(positives) * negatives


@dataclass(frozen=True)
class TopOfList(RankMeasure):
    """A measure of counts, where the highest scores are flagged up to a quota. Ties share the last places."""

    counted: ClassVar[CountMeasure]

    def quota(self, positives: int, negatives: int) -> int:
        raise NotImplementedError

    def measure(self, predictions: HeldOutPredictions) -> Measurement:
        flagged = np.zeros(len(predictions.scores))
        for fold, ranking in zip(predictions.folds, predictions.rankings, strict=True):
            scores, positives = predictions.scores[fold], int(predictions.positive[fold].sum())
            quota = self.quota(positives, len(scores) - positives)
            if ranking is None:
                flagged[fold] = quota / max(len(scores), 1)
            else:
                cut, share_of_tied = ranking.top(quota)
                flagged[fold] = (scores > cut) + share_of_tied * (scores == cut)
        measurement = self.counted.measure_flagged(predictions, flagged)
        return measurement._replace(supporting=[predictions.positive, ~predictions.positive])

    def best_gain(self, ranking: Ranking) -> float:
        positives, negatives = len(ranking.positives), len(ranking.negatives)
        cut, share_of_tied = ranking.top(quota := self.quota(positives, negatives))
        reached, passed = ranking.counts(np.array([cut, np.nextafter(cut, np.inf)])).hits
        hits = passed + share_of_tied * (reached - passed)
        return float(self.counted.of(Counts(hits, quota - hits, positives, negatives)))


@dataclass(frozen=True)
class Prbep(TopOfList):
    """Precision where as many rows are flagged as are positive. There it equals recall, and F1."""

    name, title, counted = "prbep", "Precision-recall break-even", F1()
    meaning = "Precision when as many rows are flagged as are positive."

    def quota(self, positives: int, negatives: int) -> int:
        return positives

    def scale(self, positives: int, negatives: int) -> float:
        return 2.0 * positives


@dataclass(frozen=True)
class AtK(TopOfList):
    """k is kept as a share of the rows, so that it suits a fold of any size."""

    exact_loss = "tuples"
    share: float

    def quota(self, positives: int, negatives: int) -> int:
        return min(max(round(self.share * (positives + negatives)), 1), positives + negatives)

    def class_weights(self, positives: int, negatives: int) -> tuple[float, float]:
        # A longer list reaches less likely rows, and a heavier miss moves the hinge's boundary down to them.
        return self.quota(positives, negatives) / positives, 1.0


@dataclass(frozen=True)
class PrecisionAtK(AtK):
    name, title, counted = "precision_at_k", "Precision at k", Precision()
    meaning = "The share of the highest-scored rows that are positive."

    def scale(self, positives: int, negatives: int) -> float:
        return 2 * self.quota(positives, negatives)


@dataclass(frozen=True)
class RecallAtK(AtK):
    name, title, counted = "recall_at_k", "Recall at k", Recall()
    meaning = "The share of positive rows that are among the highest-scored."

    def scale(self, positives: int, negatives: int) -> float:
        return 2 * positives
