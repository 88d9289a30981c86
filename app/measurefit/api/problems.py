"""The one place where errors become statuses, in the format of RFC 9457."""

import errno
from collections.abc import Mapping
from http import HTTPStatus

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from measurefit.problems import InputError, LimitError, Record
from measurefit.service.errors import Conflict, NotFound, QueueFull, Unavailable
from measurefit.service.validation_messages import describe_errors

log = structlog.get_logger()

MEDIA_TYPE = "application/problem+json"
STATUSES: dict[type[Exception], int] = {
    NotFound: 404,
    Conflict: 409,
    LimitError: 413,
    InputError: 422,
    QueueFull: 429,
    Unavailable: 503,
}


class ProblemDetails(Record):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    """The cause, and what to do about it."""


class InferenceError(Record):
    """What the Open Inference protocol has in place of a problem."""

    error: str


def is_open_inference(path: str) -> bool:
    return f"{path}/".startswith("/v2/")


class _ProblemResponse(Response):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not is_open_inference(scope["path"]):
            return await super().__call__(scope, receive, send)
        body = InferenceError(error=ProblemDetails.model_validate_json(bytes(self.body)).detail).model_dump_json()
        headers = {name: value for name, value in self.headers.items() if not name.startswith("content-")}
        status = 400 if self.status_code == 422 else self.status_code
        return await Response(body, status, headers, "application/json")(scope, receive, send)


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    # A message may quote a user's text, which need not be valid Unicode.
    detail = detail.encode(errors="backslashreplace").decode()
    body = ProblemDetails(title=HTTPStatus(status).phrase, status=status, detail=detail)
    retry = {"Retry-After": "2"} if status in (429, 503) else {}
    return _ProblemResponse(body.model_dump_json(), status, {**retry, **(headers or {})}, MEDIA_TYPE)


def add_error_handlers(app: FastAPI) -> None:
    for kind in STATUSES:
        app.exception_handler(kind)(_on_known_error)
    app.exception_handler(HTTPException)(_on_http_error)
    app.exception_handler(RequestValidationError)(_on_invalid_request)
    app.exception_handler(ClientDisconnect)(_on_disconnect)
    app.exception_handler(MemoryError)(_on_system_error)
    app.exception_handler(OSError)(_on_system_error)
    app.exception_handler(Exception)(_on_bug)


async def _on_known_error(_: Request, error: Exception) -> Response:
    return problem(next(status for kind, status in STATUSES.items() if isinstance(error, kind)), str(error))


async def _on_http_error(request: Request, error: HTTPException) -> Response:
    path = request.scope["path"][:200]
    if error.status_code == 404:
        return problem(404, f"There is nothing at {path}. /docs lists the calls.")
    if error.status_code == 405:
        # The router names only the methods of the first route that has this path.
        template = getattr(request.scope.get("route"), "path_format", None)
        allowed = ", ".join(request.app.openapi()["paths"].get(template, ["get"])).upper()
        return problem(405, f"{path} takes {allowed}, not {request.method}.", {"Allow": allowed})
    return problem(error.status_code, error.detail, error.headers)


async def _on_invalid_request(request: Request, error: RequestValidationError) -> Response:
    # Each location starts with "body", "query", "header" or "path".
    errors = [{**each, "loc": each["loc"][1:]} for each in error.errors()]
    in_body = all(each["loc"][0] == "body" for each in error.errors())
    shape = request.scope["route"].body_field.field_info.annotation if in_body else None
    return problem(422, describe_errors(errors, shape))


async def _on_disconnect(_: Request, error: Exception) -> Response:
    return problem(400, "The connection closed before the body had arrived.")


async def _on_system_error(_: Request, error: Exception) -> Response:
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        log.warning("disk full")
        return problem(503, "The disk of MEASUREFIT_DATA_DIR is full. Delete datasets, or free some space.")
    log.error("request failed", exc_info=error)
    cause = getattr(error, "strerror", None) or type(error).__name__
    return problem(503, f"The service's machine could not carry out this request: {cause}.")


async def _on_bug(_: Request, error: Exception) -> Response:
    # Starlette raises the error again after this answer, and the server logs it.
    return problem(500, "This is a bug in measurefit. The service's log has the details.")
