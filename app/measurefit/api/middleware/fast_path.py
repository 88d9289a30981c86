"""The commonest request, taken straight to its endpoint. FastAPI's routing would cost about as much as its scoring."""

import re
from collections.abc import Mapping
from typing import Any

from fastapi import Request
from fastapi.routing import APIRoute
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from measurefit.api.routes.predictions import predict, router

[_ROUTE] = (route for route in router.routes if isinstance(route, APIRoute) and route.endpoint is predict)
_PLAIN_QUERY = re.compile(rb"(as_of=[^&]*)?")


class FastPath:
    """A request with any query option but `as_of` goes the long way, where they are checked."""

    def __init__(self, app: ASGIApp, handlers: Mapping[Any, Any]) -> None:
        # An unforeseen error has to reach the server, which logs it.
        known = {kind: handler for kind, handler in handlers.items() if kind is not Exception}
        self._app, self._predict = app, ExceptionMiddleware(_predict, known)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_plain = scope.get("method") == "POST" and _PLAIN_QUERY.fullmatch(scope["query_string"])
        if is_plain and (match := _ROUTE.path_regex.fullmatch(scope["path"])):
            scope["route"], scope["path_params"] = _ROUTE, match.groupdict()
            await self._predict(scope, receive, send)
        else:
            await self._app(scope, receive, send)


async def _predict(scope: Scope, receive: Receive, send: Send) -> None:
    response = await predict(Request(scope, receive))
    await response(scope, receive, send)
