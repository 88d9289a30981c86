"""Scored rows, and the forms in which they leave."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self, overload

import numpy as np
from pydantic import Field, model_validator

from measurefit.arrays import Floats, Integers
from measurefit.modeling.csv_cells import cell_text
from measurefit.modeling.moments import DateText
from measurefit.modeling.request import Label
from measurefit.modeling.summary import ModelSummary
from measurefit.modeling.tally import Tally
from measurefit.modeling.target import label_text
from measurefit.problems import Notice, Record

CSV_ROWS = 10_000
MOST_REASONS = 1000


class Rule(Record):
    """What one call asks for: another rule than the model's own, and reasons."""

    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    """Flag the rows whose probability is at least this."""
    top_k: Annotated[int, Field(ge=0, le=2**53)] | None = None
    """Flag the rows with the k highest scores. Of equal scores, the earlier rows come first."""
    explain: Annotated[int, Field(ge=0, le=MOST_REASONS)] | None = None
    """Add this many of each row's largest reasons."""
    as_of: DateText | None = None
    """The moment of scoring, for a model that was trained with a date as its `as_of`. By default it is now."""

    @model_validator(mode="after")
    def _is_one_rule(self) -> Self:
        if self.threshold is not None and self.top_k is not None:
            raise ValueError("Give threshold or top_k, not both.")
        return self


DEFAULT_RULE = Rule()


class Reason(Record):
    column: str
    index: int | None = None
    """The entry of a vector."""
    value: Label | None
    """The row's cell, or the word that its text has."""
    typical: Label | None
    """What the typical row has there."""
    contribution: float
    """How far this moves the score from the typical row's."""


class Prediction(Record):
    id: Label | None = None
    """The row's value in the model's `id_column`, where it has one."""
    label: Label
    probability: float | None = None
    """Of the positive label, calibrated."""
    score: float | None = None
    """Rises with the probability."""
    probabilities: dict[str, float] | None = None
    """By class, in place of `probability` and `score`, from a one-vs-rest model."""
    reasons: list[Reason] | None = None
    """With `explain`, largest first. One-vs-rest explains the `score` of the row's label, and adds that score."""
    typical_score: float | None = None
    """With `explain`. This and all of a row's contributions add up to its score."""


@dataclass(frozen=True)
class Reasons:
    by_row: list[list[dict[str, Any]]]
    typical_scores: Floats
    """By head."""
    most: int

    def columns(self, rows: slice) -> dict[str, list[Any]]:
        table: dict[str, list[Any]] = {}
        for place in range(self.most):
            found = [reasons[place] if place < len(reasons) else {} for reasons in self.by_row[rows]]
            name = f"reason_{place + 1}"
            table[name] = [
                f"{each['column']}[{each['index']}]" if "index" in each else each.get("column") for each in found
            ]
            table |= {f"{name}_{field}": [each.get(field) for each in found] for field in ("value", "contribution")}
        return table


@dataclass(frozen=True)
class Predictions(Sequence[dict[str, Any]]):
    """A sequence of records like the API's, held as arrays."""

    summary: ModelSummary
    codes: Integers
    """Each row's place in `classes`."""
    scores: Floats
    """heads × rows, as are the probabilities."""
    probabilities: Floats
    ids: list[Label | None]
    """Empty where the rows had none."""
    warnings: list[Notice]
    tally: Tally
    """What the warnings about unusual rows were derived from."""
    reasons: Reasons | None = None

    @property
    def classes(self) -> list[Any]:
        summary = self.summary
        return summary.classes if summary.threshold is None else [summary.negative_label, summary.positive_label]

    def __len__(self) -> int:
        return len(self.codes)

    @overload
    def __getitem__(self, index: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, index: slice) -> list[dict[str, Any]]: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self.records(index)
        row = range(len(self))[index]
        return self.records(slice(row, row + 1))[0]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.records())

    def __repr__(self) -> str:
        return f"<Predictions of {len(self):,} rows: {self[:3]}{' …' * (len(self) > 3)}>"

    def columns(self, rows: slice = slice(None)) -> dict[str, list[Any]]:
        """As a table: `pandas.DataFrame(predictions.columns())`."""
        classes = self.classes
        table: dict[str, list[Any]] = {"id": self.ids[rows]} if self.ids else {}
        table["label"] = [classes[code] for code in self.codes[rows].tolist()]
        chances = self.probabilities[:, rows].tolist()
        if self.summary.threshold is not None:
            table |= {"probability": chances[0], "score": self.scores[0, rows].tolist()}
        else:
            table |= {f"probability_{label_text(label)}": row for label, row in zip(classes, chances, strict=True)}
        return table | self.reasons.columns(rows) if self.reasons else table

    def records(self, rows: slice = slice(None)) -> list[dict[str, Any]]:
        classes, codes = self.classes, self.codes[rows].tolist()
        records: list[dict[str, Any]]
        if self.summary.threshold is None:
            names, by_row = [label_text(label) for label in classes], self.probabilities[:, rows].T.tolist()
            records = [
                {"label": classes[code], "probabilities": dict(zip(names, chances, strict=True))}
                for code, chances in zip(codes, by_row, strict=True)
            ]
        else:
            values = zip(codes, self.probabilities[0, rows].tolist(), self.scores[0, rows].tolist(), strict=True)
            records = [
                {"label": classes[code], "probability": chance, "score": score} for code, chance, score in values
            ]
        if self.reasons:
            for record, row, code in zip(records, range(len(self))[rows], codes, strict=True):
                head = code if self.summary.threshold is None else 0
                record["score"], record["reasons"] = float(self.scores[head, row]), self.reasons.by_row[row]
                record["typical_score"] = float(self.reasons.typical_scores[head])
        if self.ids:
            return [{"id": id, **record} for id, record in zip(self.ids[rows], records, strict=True)]
        return records

    def csv(self, *, header: bool = True) -> Iterator[bytes]:
        for start in range(0, max(len(self), 1), CSV_ROWS):
            table, text = self.columns(slice(start, start + CSV_ROWS)), io.StringIO()
            for name, values in table.items():
                if not name.startswith(("probability", "score")):
                    table[name] = [cell_text(value) for value in values]
            writer = csv.writer(text)
            if header and start == 0:
                writer.writerow(map(cell_text, table))
            writer.writerows(zip(*table.values(), strict=True))
            yield text.getvalue().encode()


def decide(summary: ModelSummary, scores: Floats, probabilities: Floats, rule: Rule) -> tuple[Integers, int | None]:
    """Each row's place in the classes, and how many rows were flagged, if the model's own threshold decided."""
    if summary.threshold is None:
        return chosen_classes(summary, probabilities), None
    if rule.top_k is not None:
        codes = np.zeros(scores.shape[1], np.int8)
        codes[np.argsort(-scores[0], kind="stable")[: rule.top_k]] = 1
        return codes, None
    if rule.threshold is not None:
        return (probabilities[0] >= rule.threshold).view(np.int8), None
    flagged = probabilities[0] >= summary.threshold
    return flagged.view(np.int8), int(np.count_nonzero(flagged))


def chosen_classes(summary: ModelSummary, probabilities: Floats) -> Integers:
    """For each row of a one-vs-rest model, the place of its label in `classes`."""
    codes: Integers = (probabilities * np.exp(summary.class_offsets())[:, None]).argmax(axis=0)
    return codes
