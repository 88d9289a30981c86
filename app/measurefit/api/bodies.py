"""Reading request bodies, within the limits."""

from collections.abc import AsyncIterator

from fastapi import Request

from measurefit.api.parameters import service_of
from measurefit.problems import InputError


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def is_json(request: Request) -> bool:
    kind = media_type(request)
    return kind == "application/json" or kind.endswith("+json")


async def chunks(request: Request, limit: str) -> AsyncIterator[bytes]:
    """The body as it arrives. One that declares a length past the named limit is refused before it is read."""
    limits = service_of(request).settings.limits
    limits.enforce(limit, int(request.headers.get("content-length", 0)), "bytes in the request")
    received = 0
    async for chunk in request.stream():
        received += len(chunk)
        limits.enforce(limit, received, "bytes in the request so far")
        yield chunk


async def json_bytes(request: Request) -> bytes:
    if not is_json(request):
        raise InputError(
            f"The body must be JSON, but its Content-Type is {media_type(request)[:80] or 'missing'}. "
            "Send 'Content-Type: application/json', as curl's --json does."
        )
    return b"".join([chunk async for chunk in chunks(request, "max_json_bytes")])
