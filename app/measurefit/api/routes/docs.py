"""/docs: the page that shows the OpenAPI document."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

router = APIRouter(include_in_schema=False)


@router.get("/docs")
def show_docs() -> HTMLResponse:
    # A frame on another site could trick a user into pressing Execute.
    page = (Path(__file__).parents[1] / "templates" / "docs.html").read_bytes()
    return HTMLResponse(page, headers={"Content-Security-Policy": "frame-ancestors 'none'"})
