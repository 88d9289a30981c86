"""/v1/jobs"""

import math
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Annotated

from anyio import to_thread
from fastapi import Body, Query, Response
from fastapi.responses import StreamingResponse

from measurefit.api.job_watching import JOB_RESPONSES, job_response, wait_for, watch
from measurefit.api.parameters import EXAMPLE_DATASET, IdempotencyKey, JobId, ServiceDependency, WaitSeconds, example
from measurefit.api.responses import record_response
from measurefit.api.routing import strict_router
from measurefit.service.database.rows import Page, PageRequest
from measurefit.service.errors import Unavailable
from measurefit.service.resources.jobs import Job, JobRequest, Status
from measurefit.service.service import Service

router = strict_router("/v1/jobs", "jobs")

EXAMPLE = {"dataset_id": EXAMPLE_DATASET, "target": "churned", "measure": "f1"}
EVENT = {"type": "object", "properties": {"data": {"type": "string", "contentMediaType": "application/json"}}}


class JobQuery(PageRequest):
    status: Status | None = None


@router.post("", **JOB_RESPONSES)
async def create_job(
    request: Annotated[JobRequest, Body(openapi_examples=example(EXAMPLE))],
    wait: WaitSeconds,
    service: ServiceDependency,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Train a model. A request that is known to fail is refused here, and does not become a failed job."""
    job_id = await to_thread.run_sync(service.jobs.submit, request, idempotency_key)
    return await job_response(service, job_id, wait)


@router.get("")
def list_jobs(query: Annotated[JobQuery, Query()], service: ServiceDependency) -> Page[Job]:
    """Newest first."""
    return service.jobs.page(query, query.status)


@router.get("/{job_id}", response_model=Job)
async def get_job(job_id: JobId, wait: WaitSeconds, service: ServiceDependency) -> Response:
    """The job's status and progress, and its `model_id` once it has succeeded."""
    return record_response(await wait_for(service, job_id, wait))


@router.get(
    "/{job_id}/events",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {"schema": EVENT}}}},
)
def follow_job(job_id: JobId, service: ServiceDependency) -> StreamingResponse:
    """Server-sent events: the job as it is now, then at each change. The stream closes when the job ends."""
    # An unknown id must be found out before the stream has answered 200.
    service.jobs.get(job_id)
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingResponse(_events(service, job_id), headers=headers, media_type="text/event-stream")


@router.post("/{job_id}/cancel")
def cancel_job(job_id: JobId, service: ServiceDependency) -> Job:
    """Stop a job that is queued or running. One that has ended is left as it is."""
    return service.jobs.cancel(job_id)


async def _events(service: Service, job_id: str) -> AsyncIterator[str]:
    sent = None
    # In an outage the stream just closes, and an event client connects again.
    with suppress(Unavailable):
        async with aclosing(watch(service, job_id, math.inf)) as states:
            async for job in states:
                # The comment keeps proxies from closing a quiet stream.
                yield ": unchanged\n\n" if job == sent else f"data: {job.model_dump_json(by_alias=True)}\n\n"
                sent = job
