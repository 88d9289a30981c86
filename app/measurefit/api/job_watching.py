"""Following a job from the event loop."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import ExitStack, aclosing, suppress
from functools import partial
from typing import Any

from anyio import to_thread
from fastapi import Response

from measurefit.api.responses import record_response
from measurefit.service.database.notifications import job_changed, job_ended
from measurefit.service.errors import Unavailable
from measurefit.service.resources.jobs import Job
from measurefit.service.service import Service

POLL_SECONDS = 1.0
JOB_RESPONSES: dict[str, Any] = {
    "status_code": 202,
    "response_model": Job,
    "response_description": "The job, which `Location` names.",
    "responses": {200: {"model": Job, "description": "The job ended within the wait."}},
}
"""How a route that answers with `job_response` is declared."""


async def watch(service: Service, job_id: str, seconds: float, *, each_step: bool = True) -> AsyncGenerator[Job]:
    """The job now, then at each notification or poll, until it ends, the time is up or the service closes."""
    loop, changed, until = asyncio.get_running_loop(), asyncio.Event(), time.monotonic() + seconds
    wake = partial(loop.call_soon_threadsafe, changed.set)
    with ExitStack() as stack:
        for topic in (job_ended, job_changed) if each_step else (job_ended,):
            stack.enter_context(service.notifications.listening(topic(job_id), wake))
        while True:
            changed.clear()
            job = await to_thread.run_sync(service.jobs.get, job_id)
            yield job
            if job.ended or service.closing.is_set() or (left := until - time.monotonic()) <= 0:
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, POLL_SECONDS)):
                    await changed.wait()


async def wait_for(service: Service, job_id: str, seconds: float) -> Job:
    async with aclosing(watch(service, job_id, seconds, each_step=False)) as states:
        latest = await anext(states)
        # An outage only cuts the wait short: a client that has just posted the job still needs its id.
        with suppress(Unavailable):
            async for job in states:
                latest = job
    return latest


async def job_response(service: Service, job_id: str, seconds: float) -> Response:
    """The answer to a POST that queued a job: 200 where the client waited to its end, else 202."""
    job = await wait_for(service, job_id, seconds)
    return record_response(job, 200 if seconds and job.ended else 202, {"Location": f"/v1/jobs/{job_id}"})
