"""What users are told: errors that name a cause, and warnings."""

from collections.abc import Iterable
from difflib import get_close_matches

from pydantic import BaseModel, ConfigDict, GetPydanticSchema
from pydantic_core import core_schema


class InputError(ValueError):
    """The input cannot be used. The message names the cause and what to do about it."""


class LimitError(InputError):
    """The input is past a limit. The message names the setting that raises it."""


class Record(BaseModel):
    """An immutable record that refuses unknown fields and numbers that are not finite."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )


def one_of(names: Iterable[str]) -> GetPydanticSchema:
    """Makes a record's `str` field a `Literal` of the names in a table."""
    return GetPydanticSchema(lambda *_: core_schema.literal_schema(list(names)))


class Notice(Record):
    """Something that the user should know, which did not stop the work."""

    code: str
    message: str
    column: str | None = None


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest known name. Empty where none is near."""
    spellings = {other.casefold(): other for other in known}
    nearest = get_close_matches(name.casefold()[:200], spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
