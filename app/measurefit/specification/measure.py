"""The measure that a job is judged on, with its numbers."""

from dataclasses import MISSING, fields
from typing import Annotated, TypeAlias

from pydantic import (
    Field,
)

from measurefit.learn.measures import MEASURES
from measurefit.learn.measures.base import Measure
from measurefit.problems import InputError, Record, one_of

MeasureName: TypeAlias = Annotated[str, one_of(MEASURES)]


class MeasureParams(Record):
    """The numbers of a measure that has some."""

    beta: Annotated[float, Field(ge=0.01, le=100)] | None = None
    """`fbeta`: recall matters this many times as much as precision."""
    k: Annotated[int, Field(ge=1, le=2**53)] | None = None
    """`precision_at_k`, `recall_at_k`: how many rows are flagged, in a table of the training table's size."""
    share: Annotated[float, Field(gt=0, lt=1)] | None = None
    """In place of `k`: the share of rows that are flagged."""
    miss_cost: Annotated[float, Field(ge=1e-6, le=1e12)] | None = None
    """`cost`: what a positive row costs if it is not flagged."""
    false_alarm_cost: Annotated[float, Field(ge=1e-6, le=1e12)] | None = None
    """`cost`: what a negative row costs if it is flagged; 1 if omitted."""

    def measure(self, name: str, rows: int) -> Measure:
        """The named measure with these numbers, for a table of so many rows."""
        numbers = self.model_dump(exclude_none=True)
        wanted = {field.name: field.default for field in fields(MEASURES[name]) if field.init}
        if "share" in wanted and "share" not in numbers and "k" in numbers:
            numbers["share"] = numbers.pop("k") / rows
        if extra := numbers.keys() - wanted.keys():
            raise InputError(f"measure_params.{min(extra)} has no meaning here, for the measure {name!r}. Remove it.")
        if absent := {key for key, default in wanted.items() if default is MISSING} - numbers.keys():
            raise InputError(f"The measure {name!r} needs measure_params.{min(absent).replace('share', 'k')}.")
        if numbers.get("share", 0) >= 1:
            raise InputError(f"measure_params.k is {self.k:,}, which flags all of the {rows:,} rows. Give a smaller k.")
        return MEASURES[name](**numbers)
