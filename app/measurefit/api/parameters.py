"""Parameters that several routes take."""

import re
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Header, Path, Query, Request
from pydantic import BaseModel

from measurefit.service.database.rows import PageRequest
from measurefit.service.service import Service
from measurefit.service.validation_messages import validated

M = TypeVar("M", bound=BaseModel)

# The docs page replaces each of these with the id of the last thing of its kind that was created on it.
EXAMPLE_DATASET, EXAMPLE_JOB, EXAMPLE_MODEL = "ds_example", "job_example", "mod_example"
EXAMPLE_EARLIER_MODEL = "mod_earlier"
MAX_WAIT_SECONDS = 3600


def example(value: object) -> dict[str, Any]:
    return {"example": {"value": value}}


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _service(request: Request) -> Service:
    return service_of(request)


async def _wait(
    prefer: Annotated[
        str | None,
        Header(
            alias="Prefer",
            description="`wait=N` holds the answer until the job ends, or N seconds pass.",
            openapi_examples=example("wait=60"),
        ),
    ] = None,
) -> float:
    """RFC 7240: a preference that is not understood is ignored."""
    asked = re.search(r'(?:^|[,;])\s*wait\s*=\s*"?([0-9]+(?:\.[0-9]+)?)', prefer or "", re.IGNORECASE)
    return min(float(asked[1]), MAX_WAIT_SECONDS) if asked else 0


ServiceDependency = Annotated[Service, Depends(_service)]
WaitSeconds = Annotated[float, Depends(_wait)]
Paging = Annotated[PageRequest, Query()]
DatasetId = Annotated[str, Path(openapi_examples=example(EXAMPLE_DATASET))]
JobId = Annotated[str, Path(openapi_examples=example(EXAMPLE_JOB))]
ModelId = Annotated[str, Path(description="A model's id, or an alias.", openapi_examples=example(EXAMPLE_MODEL))]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        description="A request that is sent again under the same key gets what it created the first time.",
    ),
]


def from_query(shape: type[M], request: Request) -> M:
    """Those query options that are fields of `shape`. FastAPI itself can fill only one record from a query."""
    given = request.query_params
    names = {field.alias or name for name, field in shape.model_fields.items()}
    return validated(shape, {name: ",".join(given.getlist(name)) for name in names if name in given})


def query_parameters(*shapes: type[BaseModel]) -> list[dict[str, Any]]:
    """The OpenAPI description of what `from_query` reads."""
    return [
        {"name": name, "in": "query", "description": schema.get("description", ""), "schema": _given(schema)}
        for shape in shapes
        for name, schema in shape.model_json_schema()["properties"].items()
    ]


def _given(schema: dict[str, Any]) -> dict[str, Any]:
    """A field's schema as it is in a query, which has no null."""
    [member] = (member for member in schema.get("anyOf", [schema]) if member.get("type") != "null")
    return {key: value for key, value in member.items() if key not in ("description", "title", "default")}
