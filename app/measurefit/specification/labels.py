"""The label of a class, and how it is spelled."""

from typing import TypeAlias

from pydantic import (
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
)

Label: TypeAlias = StrictBool | StrictInt | StrictFloat | StrictStr


def label_text(label: Label) -> str:
    """As JSON spells it, without quotes."""
    return str(label).lower() if isinstance(label, bool) else str(label)
