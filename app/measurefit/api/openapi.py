"""The parts of the OpenAPI document that every operation shares."""

from typing import Any

from measurefit.api.middleware.access_control import PUBLIC_PATHS
from measurefit.api.problems import MEDIA_TYPE, InferenceError, ProblemDetails, is_open_inference

INTRODUCTION = """\
Upload a table, name the measure that you are judged on, and get a small, readable classifier with an honest score.

To try it, press **Execute** on these three, as they are: **POST /v1/datasets**, **POST /v1/jobs** and
**POST /v1/models/{model_id}/predict**. On this page, `ds_example`, `job_example` and `mod_example` stand for the last
dataset, job and model that you created here, and `mod_earlier` for the model before that. An import with no file
chosen sends the last model's.
"""


def add_shared_parts(document: dict[str, Any], has_keys: bool) -> None:
    """Add what holds for every operation: problem responses, and keys where they are set."""
    schemas = document["components"]["schemas"]
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    schemas["Problem"] = ProblemDetails.model_json_schema() | {"title": "Problem"}
    errors = {"application/json": {"schema": InferenceError.model_json_schema()}}
    problems = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    if has_keys:
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        content = errors if is_open_inference(path) else problems
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"] |= {
                "4XX": {"description": "The request was refused, and the body says why.", "content": content},
                "503": {"description": "Something that the service needs is down. Try again.", "content": content},
            }
            if has_keys and not PUBLIC_PATHS.fullmatch(path):
                operation["security"] = [{"key": []}]
