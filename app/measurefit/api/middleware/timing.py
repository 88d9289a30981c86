"""Timing each request, for Prometheus and the access log."""

import re
import time
from functools import cache
from http import HTTPMethod

import structlog
from prometheus_client import Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from measurefit.api.metrics import REQUESTS
from measurefit.service.settings import Settings

log = structlog.get_logger()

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
