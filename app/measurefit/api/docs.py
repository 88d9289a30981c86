"""The OpenAPI document's shared parts, and the page that shows it."""

from pathlib import Path
from typing import Any

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from measurefit.api.guard import OPEN
from measurefit.api.problems import MEDIA_TYPE, InferenceError, ProblemDetails, speaks_open_inference

router = APIRouter(include_in_schema=False)

INTRODUCTION = """\
Upload a table, name the measure that you are judged on, and get a small, readable classifier with an honest score.

To try it, press **Execute** on these three, as they are: **POST /v1/datasets**, **POST /v1/jobs** and
**POST /v1/models/{model_id}/predict**. On this page, `ds_example`, `job_example` and `mod_example` stand for the last
dataset, job and model that you created here, and `mod_earlier` for the model before that. An import with no file
chosen sends the last model's.
"""


@router.get("/docs")
def show_docs() -> HTMLResponse:
    # A frame on another site could trick a user into pressing Execute.
    page = (Path(__file__).parent / "templates" / "docs.html").read_bytes()
    return HTMLResponse(page, headers={"Content-Security-Policy": "frame-ancestors 'none'"})


def complete(document: dict[str, Any], has_keys: bool) -> None:
    """Add what holds for every operation: problem responses, and keys where they are set."""
    schemas = document["components"]["schemas"]
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    schemas["ProblemDetails"] = ProblemDetails.model_json_schema()
    errors = {"application/json": {"schema": InferenceError.model_json_schema()}}
    problems = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    if has_keys:
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        content = errors if speaks_open_inference(path) else problems
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"] |= {
                "4XX": {"description": "The request was refused, and the body says why.", "content": content},
                "503": {"description": "Something that the service needs is down. Try again.", "content": content},
            }
            if has_keys and not OPEN.fullmatch(path):
                operation["security"] = [{"key": []}]
