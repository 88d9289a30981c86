"""Routes that refuse unknown query options, and read JSON bodies strictly and within the limit."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from measurefit.api.bodies import json_bytes
from measurefit.api.json_text import parse_json
from measurefit.problems import InputError, suggestion


class _ParsedRequest(Request):
    """FastAPI turns any error in its own reading of a body into a bare 400, so it gets one that is read already."""

    def __init__(self, request: Request, raw: bytes) -> None:
        super().__init__(request.scope, request.receive)
        self._raw, self._parsed = raw, parse_json(raw)

    async def body(self) -> bytes:
        return self._raw

    async def json(self) -> Any:
        return self._parsed


class StrictRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def strictly(request: Request) -> Response:
            if request.scope["query_string"] and self.include_in_schema:
                self._refuse_unknown_options(request)
            if self.body_field is not None:
                request = _ParsedRequest(request, await json_bytes(request))
            return await handle(request)

        return strictly

    def _refuse_unknown_options(self, request: Request) -> None:
        operations = request.app.openapi()["paths"][self.path_format]
        parameters = operations["get" if request.method == "HEAD" else request.method.lower()].get("parameters", [])
        known = [parameter["name"] for parameter in parameters if parameter["in"] == "query"]
        for name in request.query_params:
            if name not in known:
                advice = suggestion(name, known) or f" This call takes {', '.join(known) or 'none'}."
                raise InputError(f"Unknown query option {name[:80]!r}.{advice}")


def strict_router(prefix: str, tag: str) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=StrictRoute)
