"""Pydantic's validation errors as sentences for users."""

import re
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from measurefit.problems import InputError, suggestion

M = TypeVar("M", bound=BaseModel)

MOST_FAULTS = 5


def validated(shape: type[M], values: object) -> M:
    try:
        return shape.model_validate(values)
    except ValidationError as error:
        raise InputError(describe(error.errors(include_url=False), shape)) from None


def describe(faults: Sequence[Mapping[str, Any]], shape: object = None) -> str:
    """A sentence for each field at fault. `shape` is the type that was asked for, where it is known."""
    by_field: dict[str, list[Mapping[str, Any]]] = {}
    for fault in faults[:200]:
        by_field.setdefault(_locate(fault, shape)[0], []).append(fault)
    # Where an item of a list is at fault, the list's not being a single value is beside the point.
    innermost = [field for field in by_field if not any(other.startswith(f"{field}.") for other in by_field)]
    return " ".join(_sentence(field, by_field[field], shape) for field in innermost[:MOST_FAULTS])


def _sentence(field: str, faults: Sequence[Mapping[str, Any]], shape: object) -> str:
    first = faults[0]
    if first["type"] == "extra_forbidden":
        name = str(first["loc"][-1])
        others = [other for other in _locate(first, shape)[1] if other != name]
        return f"Unknown field {field!r}.{suggestion(name, others)}"
    if first["type"] == "missing":
        return f"{field or 'A JSON body'} is required."
    if first["type"] == "value_error":
        return f"{field}{': ' if field else ''}{first['msg'].removeprefix('Value error, ').rstrip('.')}."
    # A union reports each of its members. That a number is no list, or a list no number, says least.
    telling = [fault for fault in faults if not fault["type"].endswith("_type")] or faults
    wanted = " or ".join(dict.fromkeys(fault["msg"].removeprefix("Input ") for fault in telling))
    # Pydantic spells out every digit of a bound such as 1e-100.
    wanted = re.sub(r"[0-9][0-9.]{20,}", lambda number: f"{float(number[0]):g}", wanted)
    return f"{field or 'The input'}: {wanted.replace(' or should be ', ' or ')}; got {reprlib.repr(first['input'])}."


def _locate(fault: Mapping[str, Any], shape: object) -> tuple[str, list[str]]:
    """The fault's path without the labels of union members, and the names that its last step could have had."""
    path: list[str] = []
    shapes: list[object] = [shape]
    siblings: dict[str, list[object]] = {}
    for place, step in enumerate(fault["loc"], start=1):
        siblings = _fields(shapes)
        if step in siblings:
            shapes = siblings[step]
        is_stray = place == len(fault["loc"]) and fault["type"] in ("extra_forbidden", "missing")
        if step in siblings or is_stray or shape is None or isinstance(step, int):
            path.append(str(step)[:80])
    return ".".join(path), list(siblings)


def _fields(shapes: Sequence[object]) -> dict[str, list[object]]:
    fields: dict[str, list[object]] = {}
    for record in records_in(shapes):
        for name, field in record.model_fields.items():
            fields.setdefault(field.alias or name, []).append(field.annotation)
    return fields


def records_in(shapes: Sequence[object]) -> Iterator[type[BaseModel]]:
    for shape in shapes:
        if arguments := get_args(shape):
            yield from records_in(arguments)
        elif isinstance(shape, type) and issubclass(shape, BaseModel):
            yield shape
