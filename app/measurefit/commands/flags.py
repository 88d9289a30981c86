"""Records from flags that bear their fields' names."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel

from measurefit.service.validation_messages import validated

M = TypeVar("M", bound=BaseModel)


def given(shape: type[BaseModel], flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were set, and are fields of `shape`."""
    return {name: flags[name] for name in shape.model_fields if flags.get(name) not in (None, (), [])}


def from_flags(shape: type[M], flags: Mapping[str, Any]) -> M:
    return validated(shape, given(shape, flags))
