"""Responses that more than one route gives."""

from collections.abc import Mapping

from fastapi import Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel

from measurefit.report.rendering import Html


def record_response(record: BaseModel, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(record.model_dump_json(by_alias=True), status, headers, "application/json")


def page_response(page: Html) -> Response:
    # A frame on another site could trick a user into pressing a button.
    policy = f"{page.policy}; frame-ancestors 'none'"
    return HTMLResponse(page.text, headers={"Content-Security-Policy": policy, "Cache-Control": "no-store"})


def download(content: bytes, media_type: str, filename: str) -> Response:
    """`filename` goes into a header as it is, so it must be ours and not a user's."""
    return Response(content, 200, {"Content-Disposition": f'attachment; filename="{filename}"'}, media_type)
