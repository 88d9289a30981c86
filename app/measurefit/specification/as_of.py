"""The date that a request gives as `as_of`."""

import time
from datetime import UTC, datetime
from typing import Annotated, Any, TypeAlias

from pydantic import AfterValidator, BeforeValidator


def seconds_of(text: str | None) -> float:
    """An ISO 8601 date or time, as seconds since 1970. With no zone it is UTC, and None is now."""
    if text is None:
        return time.time()
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise ValueError(f"{text[:80]!r} is not a date such as 2024-06-30 or 2024-06-30T12:00:00Z.") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _as_text(value: Any) -> Any:
    return value.isoformat() if hasattr(value, "isoformat") else value


def _checked(text: str) -> str:
    seconds_of(text)
    return text


DateOrName: TypeAlias = Annotated[str, BeforeValidator(_as_text)]
"""Text, which a caller in Python may give as a date or a datetime."""
DateText: TypeAlias = Annotated[DateOrName, AfterValidator(_checked)]
