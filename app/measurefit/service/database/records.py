"""Reading records that were stored, perhaps by an earlier release. What was once accepted stays readable."""

from contextlib import suppress
from typing import Any, TypeVar, get_args, get_origin

import orjson
from pydantic import BaseModel, TypeAdapter, ValidationError

from measurefit.service.validation_messages import records_in

M = TypeVar("M", bound=BaseModel)


def restore(kind: type[M], text: str) -> M:
    """Parse a stored record.

    A value that today's checks refuse is kept as it was written. A field that has gone is dropped, and one that is
    newer than the record has its default, or else is null.
    """
    try:
        return kind.model_validate_json(text)
    except ValidationError:
        record: M = _without_checks(kind, orjson.loads(text))
        return record


def _without_checks(annotation: Any, value: Any) -> Any:
    with suppress(ValidationError):
        return TypeAdapter(annotation).validate_python(value)
    if isinstance(value, list) and (found := _container(annotation, list, tuple)):
        return get_origin(found)(_without_checks(get_args(found)[0], item) for item in value)
    if isinstance(value, dict) and (found := _container(annotation, dict)):
        return {key: _without_checks(get_args(found)[1], item) for key, item in value.items()}
    if isinstance(value, dict) and (kinds := list(records_in([annotation]))):
        nearest = min(kinds, key=lambda kind: len(_field_names_by_key(kind).keys() ^ value.keys()))
        return _unchecked_record(nearest, value)
    return value


def _unchecked_record(kind: type[BaseModel], written: dict[str, Any]) -> BaseModel:
    values: dict[str, Any] = {name: None for name, field in kind.model_fields.items() if field.is_required()}
    for key, name in _field_names_by_key(kind).items():
        if key in written:
            values[name] = _without_checks(kind.model_fields[name].annotation, written[key])
    return kind.model_construct(**values)


def _field_names_by_key(kind: type[BaseModel]) -> dict[str, str]:
    return {field.alias or name: name for name, field in kind.model_fields.items()}


def _container(annotation: Any, *origins: type) -> Any:
    """The annotation, or the member of its union, that is one of these."""
    if get_origin(annotation) in origins:
        return annotation
    return next(filter(None, (_container(member, *origins) for member in get_args(annotation))), None)
