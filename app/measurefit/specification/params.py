"""The parameters that both algorithms take."""

from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import Field

from measurefit.learn.measures.base import Measure
from measurefit.problems import Record

T = TypeVar("T")

Searched: TypeAlias = T | Annotated[list[T], Field(min_length=1, max_length=50)]
"""One value, which is fixed, or a list to choose from."""


def choices(value: Any) -> list[Any]:
    """The values of a `Searched` parameter."""
    return list(dict.fromkeys(value)) if isinstance(value, list) else [value]


class SharedParams(Record):
    C: Searched[Annotated[float, Field(ge=1e-100, le=1e100)]] | None = None
    """The weight of the loss against the penalty, in the paper's units. Tuned if omitted."""
    tol: Annotated[float, Field(gt=0, lt=1)] = 1e-3
    """The relative duality gap at which the solver stops."""
    scale: bool = True
    """Standardise number columns."""
    fit_intercept: bool = True

    def named_columns(self) -> list[str]:
        """Columns that these parameters refer to, and that the table must have."""
        return []

    def check(self, measure: Measure) -> None:
        """Raise `InputError` if these parameters do not suit the measure."""
