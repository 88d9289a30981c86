"""Health checks and Prometheus metrics."""

from typing import Literal

from fastapi import Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from measurefit.api.metrics import exposition
from measurefit.api.parameters import ServiceDependency
from measurefit.api.routing import strict_router
from measurefit.problems import Record

router = strict_router("", "health")


class Health(Record):
    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def check_alive() -> Health:
    """The process is alive."""
    return Health()


@router.get("/readyz")
def check_ready(service: ServiceDependency) -> Health:
    """The database, the storage and the broker or the embedded runner answer. Otherwise a 503 says which does not."""
    for check in list(service.checks.values()):
        check()
    return Health()


@router.get(
    "/metrics", response_class=Response, responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}}
)
def get_metrics(service: ServiceDependency) -> Response:
    """Requests, predicted rows and jobs, in Prometheus's text format."""
    return Response(exposition(service.jobs), media_type=CONTENT_TYPE_PLAIN_0_0_4)
