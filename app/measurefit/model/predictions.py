"""Scored rows, and the forms in which they leave."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, overload

from measurefit.arrays import Floats, Integers
from measurefit.model.csv_cells import cell_text
from measurefit.model.decision import DecisionRule
from measurefit.model.monitoring.tally import Tally
from measurefit.problems import Notice, Record
from measurefit.specification.labels import Label

CSV_ROWS = 10_000


class Reason(Record):
    column: str
    index: int | None = None
    """The entry of a vector."""
    value: Label | None
    """The row's cell, or the word that its text has."""
    typical: Label | None
    """What the reference row has there."""
    contribution: float
    """How far this moves the score from the reference row's."""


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
    reference_scores: Floats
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

    rule: DecisionRule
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
        return self.rule.labels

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
        numbers = self.rule.columns(self.scores[:, rows], self.probabilities[:, rows])
        table |= {name: values.tolist() for name, values in numbers.items()}
        return table | self.reasons.columns(rows) if self.reasons else table

    def records(self, rows: slice = slice(None)) -> list[dict[str, Any]]:
        records = self.rule.records(self.codes[rows], self.scores[:, rows], self.probabilities[:, rows])
        if self.reasons:
            heads = self.rule.explained_heads(self.probabilities[:, rows]).tolist()
            for record, row, head in zip(records, range(len(self))[rows], heads, strict=True):
                record["score"], record["reasons"] = float(self.scores[head, row]), self.reasons.by_row[row]
                record["typical_score"] = float(self.reasons.reference_scores[head])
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
