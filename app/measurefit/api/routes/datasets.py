"""/v1/datasets"""

from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import Query, Request, Response

from measurefit.api.parameters import (
    DatasetId,
    IdempotencyKey,
    Paging,
    ServiceDependency,
    example,
    from_query,
    query_parameters,
)
from measurefit.api.responses import record_response
from measurefit.api.routing import strict_router
from measurefit.api.uploads import RawBody, upload_body, uploaded
from measurefit.service.database.rows import Page
from measurefit.service.example import example_csv
from measurefit.service.resources.datasets import Dataset
from measurefit.tables.schema import ReadOptions

router = strict_router("/v1/datasets", "datasets")

# Each reader has buffers of its own, so many uploads at once take turns.
_READERS = CapacityLimiter(4)


@router.post(
    "",
    status_code=201,
    response_model=Dataset,
    openapi_extra={
        "parameters": query_parameters(RawBody, ReadOptions),
        "requestBody": upload_body(**{"text/csv": {"schema": {"type": "string"}, "example": example_csv()}}),
    },
)
async def create_dataset(
    request: Request,
    service: ServiceDependency,
    name: Annotated[
        str | None, Query(max_length=200, description="By default, the file's name.", openapi_examples=example("churn"))
    ] = None,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Upload a table, as the raw body or as parts named `file`. Files with the same columns make one dataset."""
    options = from_query(ReadOptions, request)
    async with uploaded(request) as sources:
        create = service.datasets.create
        dataset = await to_thread.run_sync(create, sources, options, name, idempotency_key, limiter=_READERS)
    return record_response(dataset, 201, {"Location": f"{router.prefix}/{dataset.id}"})


@router.get("")
def list_datasets(page: Paging, service: ServiceDependency) -> Page[Dataset]:
    """Newest first."""
    return service.datasets.page(page)


@router.get("/{dataset_id}")
def get_dataset(dataset_id: DatasetId, service: ServiceDependency) -> Dataset:
    """The columns' types and profiles, and every choice that the reader made."""
    return service.datasets.get(dataset_id)


@router.get("/{dataset_id}/rows")
def list_rows(dataset_id: DatasetId, page: Paging, service: ServiceDependency) -> Page[dict[str, Any]]:
    """The rows as they were read, in the file's order."""
    return service.datasets.rows(dataset_id, page)


@router.delete("/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: DatasetId, service: ServiceDependency) -> None:
    """Refused while a job uses the dataset. Models that were trained on it keep working."""
    service.datasets.delete(dataset_id)
