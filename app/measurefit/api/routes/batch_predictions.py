"""Scoring a whole dataset as a job, and fetching the result."""

from typing import Annotated, Literal

from anyio import to_thread
from fastapi import Body, Query, Response
from fastapi.responses import StreamingResponse

from measurefit.api.job_watching import JOB_RESPONSES, job_response
from measurefit.api.parameters import (
    EXAMPLE_DATASET,
    IdempotencyKey,
    JobId,
    ModelId,
    ServiceDependency,
    WaitSeconds,
    example,
)
from measurefit.api.routing import strict_router
from measurefit.service.resources.jobs import BatchRequest

router = strict_router("/v1", "batch predictions")

MEDIA_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}


@router.post("/models/{model_id}/batch-predictions", **JOB_RESPONSES)
async def create_batch_prediction(
    model_id: ModelId,
    request: Annotated[BatchRequest, Body(openapi_examples=example({"dataset_id": EXAMPLE_DATASET}))],
    wait: WaitSeconds,
    service: ServiceDependency,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Score every row of a dataset. The job's `result` says where to download the predictions."""
    job_id = await to_thread.run_sync(service.batch_predictions.submit, model_id, request, idempotency_key)
    return await job_response(service, job_id, wait)


@router.get(
    "/jobs/{job_id}/predictions",
    response_class=StreamingResponse,
    responses={200: {"content": {kind: {"schema": {"type": "string"}} for kind in MEDIA_TYPES.values()}}},
)
def download_predictions(
    job_id: JobId, service: ServiceDependency, format: Annotated[Literal["csv", "parquet"], Query()] = "csv"
) -> StreamingResponse:
    """A row for each of the dataset's, in its order."""
    store = service.batch_predictions
    content = store.csv(job_id) if format == "csv" else store.parquet(job_id)
    headers = {"Content-Disposition": f'attachment; filename="{job_id}.{format}"'}
    return StreamingResponse(content, headers=headers, media_type=MEDIA_TYPES[format])


@router.delete("/jobs/{job_id}/predictions", status_code=204)
def delete_predictions(job_id: JobId, service: ServiceDependency) -> None:
    """They are also deleted with their model, and with their dataset."""
    service.batch_predictions.delete(job_id)
