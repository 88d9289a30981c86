"""Pydantic's validation errors as sentences for users."""

import re
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from measurefit.problems import InputError, suggestion

M = TypeVar("M", bound=BaseModel)

MAX_FIELDS_NAMED = 5


def validated(shape: type[M], values: object) -> M:
    """Build a record, or raise an `InputError` that says what is wrong with the values."""
    try:
        return shape.model_validate(values)
    except ValidationError as failure:
        raise InputError(describe_errors(failure.errors(include_url=False), shape)) from None


def describe_errors(errors: Sequence[Mapping[str, Any]], shape: object = None) -> str:
    """A sentence for each invalid field. `shape` is the type that was asked for, where it is known."""
    by_field: dict[str, list[Mapping[str, Any]]] = {}
    for error in errors[:200]:
        by_field.setdefault(_locate(error, shape)[0], []).append(error)
    # Where an item of a list is invalid, the list's not being a single value is beside the point.
    innermost = [field for field in by_field if not any(other.startswith(f"{field}.") for other in by_field)]
    return " ".join(_sentence(field, by_field[field], shape) for field in innermost[:MAX_FIELDS_NAMED])


def _sentence(field: str, errors: Sequence[Mapping[str, Any]], shape: object) -> str:
    first = errors[0]
    if first["type"] == "extra_forbidden":
        name = str(first["loc"][-1])
        others = [other for other in _locate(first, shape)[1] if other != name]
        return f"Unknown field {field!r}.{suggestion(name, others)}"
    if first["type"] == "missing":
        return f"{field or 'A JSON body'} is required."
    if first["type"] == "value_error":
        return f"{field}{': ' if field else ''}{first['msg'].removeprefix('Value error, ').rstrip('.')}."
    # A union reports each of its members. That a number is no list, or a list no number, says least.
    informative = [error for error in errors if not error["type"].endswith("_type")] or errors
    wanted = " or ".join(dict.fromkeys(error["msg"].removeprefix("Input ") for error in informative))
    # Pydantic spells out every digit of a bound such as 1e-100.
    wanted = re.sub(r"[0-9][0-9.]{20,}", lambda number: f"{float(number[0]):g}", wanted)
    return f"{field or 'The input'}: {wanted.replace(' or should be ', ' or ')}; got {reprlib.repr(first['input'])}."


def _locate(error: Mapping[str, Any], shape: object) -> tuple[str, list[str]]:
    """The error's path without the labels of union members, and the names that its last step could have had."""
    path: list[str] = []
    shapes: list[object] = [shape]
    siblings: dict[str, list[object]] = {}
    for depth, step in enumerate(error["loc"], start=1):
        siblings = _fields(shapes)
        if step in siblings:
            shapes = siblings[step]
        is_unknown_or_missing = depth == len(error["loc"]) and error["type"] in ("extra_forbidden", "missing")
        if step in siblings or is_unknown_or_missing or shape is None or isinstance(step, int):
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
