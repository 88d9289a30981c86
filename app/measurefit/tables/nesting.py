"""Nested objects as columns: `{"account": {"plan": "basic"}}` has the column `account.plan`."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from measurefit.tables.names import find_names

MAX_FIELDS = 1_000
"""An object with more different keys than this is a lookup table, and stays one column."""
MAX_DEPTH = 20
_INDEX, _MOST_INDICES = re.compile(r"0|[1-9][0-9]{0,7}").fullmatch, 2**24


def is_vector(keys: Collection[Any]) -> bool:
    """Whether an object's keys are the indices of a vector, such as `{"3": 0.5}`."""
    return bool(keys) and all(_INDEX(key := str(name)) and int(key) < _MOST_INDICES for name in keys)


def members(row: Mapping[Any, Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Every value of a row at every depth under its dotted name, an object before its fields."""
    for key, value in row.items():
        yield f"{prefix}{key}", value
        if isinstance(value, Mapping) and depth < MAX_DEPTH and not is_vector(value):
            yield from members(value, f"{prefix}{key}.", depth + 1)


def parents(name: str) -> list[str]:
    """The objects that a dotted name may be a field of, the outermost first."""
    return [name[:at] for at, character in enumerate(name) if character == "."]


def fields_of_empty(empty: Sequence[str], wanted: Sequence[str], present: Sequence[str]) -> dict[str, str]:
    """The wanted names that are absent only because their object is null or empty, each with that object's name."""
    absent = (name for name, at in zip(wanted, find_names(wanted, present), strict=True) if at is None)
    return {name: empty[at] for name in absent for at in find_names(parents(name), empty) if at is not None}


def flattened(row: Mapping[Any, Any], wanted: Sequence[str]) -> dict[str, Any]:
    """A row to score, with its nested fields beside its own. Those of an empty object are missing values."""
    flat = dict(members(row))
    empty = [name for name, value in flat.items() if value is None or (isinstance(value, Mapping) and not value)]
    return flat | dict.fromkeys(fields_of_empty(empty, wanted, list(flat))) if empty else flat
