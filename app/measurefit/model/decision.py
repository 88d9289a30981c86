"""From probabilities to labels: by a threshold between two classes, or by the best of several."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import orjson

from measurefit.arrays import Floats, Integers
from measurefit.learn.class_offsets import choose_classes
from measurefit.model.summary import ModelSummary
from measurefit.problems import InputError
from measurefit.specification.labels import Label, label_text
from measurefit.specification.predict_options import PredictOptions


class Decisions(NamedTuple):
    codes: Integers
    """Each row's place in the rule's `labels`."""
    flagged: int | None = None
    """How many rows were flagged, if the model's own threshold decided."""


@dataclass(frozen=True)
class Threshold:
    """One head. A row gets the positive label where its probability is at least the threshold."""

    labels: list[Label]
    """The negative label, then the positive one."""
    threshold: float

    @property
    def heads(self) -> list[int]:
        """The place in `labels` that each head scores."""
        return [1]

    def normalised(self, probabilities: Floats) -> Floats:
        return probabilities

    def check(self, options: PredictOptions) -> None:
        """Every option suits it."""

    def with_threshold(self, purpose: str) -> Self:
        return self

    def decide(self, scores: Floats, probabilities: Floats, options: PredictOptions) -> Decisions:
        """The arrays are heads × rows."""
        if options.top_k is not None:
            codes = np.zeros(scores.shape[1], np.int8)
            codes[np.argsort(-scores[0], kind="stable")[: options.top_k]] = 1
            return Decisions(codes)
        if options.threshold is not None:
            return Decisions((probabilities[0] >= options.threshold).view(np.int8))
        flagged = probabilities[0] >= self.threshold
        return Decisions(flagged.view(np.int8), int(np.count_nonzero(flagged)))

    def explained_heads(self, probabilities: Floats) -> Integers:
        """For each row, the head whose score its reasons explain."""
        return np.zeros(probabilities.shape[1], np.int64)

    def outputs(self, scores: Floats, probabilities: Floats) -> dict[str, Floats]:
        """The numbers of an answer by name. Each array has the rows first."""
        return {"probability": probabilities[0], "score": scores[0]}

    def columns(self, scores: Floats, probabilities: Floats) -> dict[str, Floats]:
        """The same, as the columns of a table."""
        return self.outputs(scores, probabilities)

    def records(self, codes: Integers, scores: Floats, probabilities: Floats) -> list[dict[str, Any]]:
        labels, rows = self.labels, zip(codes.tolist(), probabilities[0].tolist(), scores[0].tolist(), strict=True)
        return [{"label": labels[code], "probability": chance, "score": score} for code, chance, score in rows]

    def question(self, target: str) -> str:
        return f"finds {label_text(self.labels[1])} in {target!r}"

    def labels_as_json(self) -> str:
        """There 1, "1" and true differ, as they do for a caller."""
        negative, positive = (orjson.dumps(label).decode() for label in self.labels)
        return f"{positive} (positive) and {negative}"


@dataclass(frozen=True)
class OneVsRest:
    """A head for each class. A row gets the class with the largest log(probability) + offset."""

    labels: list[Label]
    offsets: list[float]

    @property
    def heads(self) -> list[int]:
        return list(range(len(self.labels)))

    def normalised(self, probabilities: Floats) -> Floats:
        """Each head is calibrated alone, and the classes' probabilities must add up to 1."""
        return np.asarray(probabilities / probabilities.sum(axis=0))

    def check(self, options: PredictOptions) -> None:
        if options.threshold is not None or options.top_k is not None:
            self.with_threshold("threshold and top_k need")

    def with_threshold(self, purpose: str) -> Threshold:
        """`purpose` starts the sentence of the refusal."""
        raise InputError(
            f"{purpose} a positive class, and this model has one for each class. "
            "Train with positive_label to flag one of them."
        )

    def decide(self, scores: Floats, probabilities: Floats, options: PredictOptions) -> Decisions:
        return Decisions(choose_classes(probabilities, np.array(self.offsets)))

    def explained_heads(self, probabilities: Floats) -> Integers:
        return choose_classes(probabilities, np.array(self.offsets))

    def outputs(self, scores: Floats, probabilities: Floats) -> dict[str, Floats]:
        return {"probabilities": probabilities.T}

    def columns(self, scores: Floats, probabilities: Floats) -> dict[str, Floats]:
        return {f"probability_{label_text(label)}": row for label, row in zip(self.labels, probabilities, strict=True)}

    def records(self, codes: Integers, scores: Floats, probabilities: Floats) -> list[dict[str, Any]]:
        labels, names = self.labels, [label_text(label) for label in self.labels]
        return [
            {"label": labels[code], "probabilities": dict(zip(names, chances, strict=True))}
            for code, chances in zip(codes.tolist(), probabilities.T.tolist(), strict=True)
        ]

    def question(self, target: str) -> str:
        return f"sorts {target!r} into {', '.join(map(label_text, self.labels))}"

    def labels_as_json(self) -> str:
        return orjson.dumps(self.labels).decode()


DecisionRule: TypeAlias = Threshold | OneVsRest


def decision_rule(summary: ModelSummary) -> DecisionRule:
    negative, positive, threshold = summary.negative_label, summary.positive_label, summary.threshold
    if negative is not None and positive is not None and threshold is not None:
        return Threshold([negative, positive], threshold)
    if summary.per_class is None or len(summary.per_class) != len(summary.classes):
        raise ValueError("it has neither a threshold nor an offset for each class")
    return OneVsRest(summary.classes, [each.offset for each in summary.per_class.values()])
