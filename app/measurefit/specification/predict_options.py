"""What one call to predict may ask for."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from measurefit.problems import Record
from measurefit.specification.as_of import DateText

MOST_REASONS = 1000


class PredictOptions(Record):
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


DEFAULT_OPTIONS = PredictOptions()
