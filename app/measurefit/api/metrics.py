"""Prometheus metrics of one API process, and its access log."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from http import HTTPMethod
from typing import get_args

import structlog
from prometheus_client import REGISTRY, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from measurefit.service.errors import Unavailable
from measurefit.service.resources.jobs import Jobs, Status
from measurefit.service.settings import Settings

log = structlog.get_logger()

REQUESTS = Histogram(
    "measurefit_request_seconds",
    "Time from a request's arrival to the start of its answer.",
    ["method", "route", "status"],
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 30, 120),
)
PREDICTED_ROWS = Counter("measurefit_predicted_rows", "Rows scored by predict calls.")

_METHODS = frozenset(HTTPMethod)
_FREQUENT = re.compile(r"/(healthz|readyz|metrics|v2/health/.*|v1/models/\{model_id\}/predict|v2/.*/infer)")


class Timing:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._access_log = app, settings.access_log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def timed_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                # Labels come from fixed sets, so that no caller can make their number grow.
                method = scope["method"] if scope["method"] in _METHODS else "other"
                route = getattr(scope.get("route"), "path", "none")
                status, seconds = message["status"], time.perf_counter() - start
                _series(method, route, status).observe(seconds)
                if _is_logged(self._access_log, route, status):
                    _log_request(scope, method, status, seconds)
            await send(message)

        await self._app(scope, receive, timed_send)


@cache
def _series(method: str, route: str, status: int) -> Histogram:
    return REQUESTS.labels(method, route, status)


@cache
def _is_logged(access_log: str, route: str, status: int) -> bool:
    return access_log == "all" or (access_log == "most" and (status >= 400 or not _FREQUENT.fullmatch(route)))


def _log_request(scope: Scope, method: str, status: int, seconds: float) -> None:
    """Without the query, which holds users' file and column names."""
    client, path = (scope.get("client") or [None])[0], scope["path"][:200]
    log.info("request", method=method, path=path, status=status, ms=round(seconds * 1e3, 1), client=client)


class _JobCounts:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    def collect(self) -> Iterator[Metric]:
        family = GaugeMetricFamily("measurefit_jobs", "Jobs in the database.", labels=["status"])
        with suppress(Unavailable):
            counts = self._jobs.count_by_status()
            for status in get_args(Status):
                family.add_metric([status], counts.get(status, 0))
            yield family


def exposition(jobs: Jobs) -> bytes:
    return generate_latest(REGISTRY) + generate_latest(_JobCounts(jobs))
