"""The Open Inference (KServe V2) REST protocol. A model's name is its id or an alias, and its version is its id."""

import re
from importlib.metadata import version
from typing import Any

import orjson
from fastapi import Request, Response
from pydantic import BaseModel
from pydantic_core import from_json

from measurefit.api.bodies import chunks
from measurefit.api.health import check_ready
from measurefit.api.metrics import PREDICTED_ROWS
from measurefit.api.parameters import EXAMPLE_MODEL, TheService
from measurefit.api.predictions import aside, is_quick, loaded_model
from measurefit.api.routing import strict_router
from measurefit.api.tensors import Attachment, InputTensor, OutputTensor, TensorMetadata, inputs_of, outputs_of, rows_of
from measurefit.modeling.predictions import Rule
from measurefit.problems import InputError, Record
from measurefit.service.errors import NotFound
from measurefit.service.faults import validated
from measurefit.service.model_cache import LoadedModel

router = strict_router("/v2", "open inference")
MOST_BYTES_ON_LOOP = 64 * 1024


class Live(Record):
    live: bool = True


class Ready(Live):
    ready: bool = True


class ServerMetadata(Record):
    name: str
    version: str
    extensions: list[str]


class ModelReady(Record):
    name: str
    ready: bool = True


class ModelMetadata(Record):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class WantedOutput(BaseModel):
    name: str


class InferenceRequest(BaseModel):
    """Clients add fields and parameters of their own, so unknown ones are ignored."""

    id: str | None = None
    parameters: dict[str, Any] | None = None
    inputs: list[InputTensor]
    outputs: list[WantedOutput] | None = None


class InferenceResponse(Record):
    model_name: str
    model_version: str
    id: str
    parameters: dict[str, str]
    outputs: list[OutputTensor]


def _operation(*names: str, **more: Any) -> dict[str, Any]:
    named = {"in": "path", "required": True, "schema": {"type": "string"}, "example": EXAMPLE_MODEL}
    return {"parameters": [{"name": name, **named} for name in names], **more}


_EXAMPLE = [("tenure", "FP64", [3, 40]), ("plan", "BYTES", ["basic", "plus"]), ("calls", "FP64", [4, 0])]
_INPUTS = [{"name": name, "datatype": datatype, "shape": [2], "data": data} for name, datatype, data in _EXAMPLE]
_SCHEMA = {
    "type": "object",
    "required": ["inputs"],
    "properties": {"inputs": {"items": InputTensor.model_json_schema()}},
}
_BODY = {"required": True, "content": {"application/json": {"schema": _SCHEMA, "example": {"inputs": _INPUTS}}}}


@router.post(
    "/models/{model_id}/infer",
    response_model=InferenceResponse,
    openapi_extra=_operation("model_id", requestBody=_BODY),
)
@router.post("/models/{model_id}/versions/{version}/infer", include_in_schema=False)
async def infer(request: Request) -> Response:
    """Score one tensor for each column. `parameters` may hold `threshold`, `top_k` and `explain`."""
    name, loaded = await _named_model(request)
    body = b"".join([chunk async for chunk in chunks(request, "max_json_bytes")])

    def read() -> tuple[InferenceRequest, list[dict[str, Any]], Rule]:
        asked, attachment = _parse(body, request.headers.get("inference-header-content-length"))
        given = {key: value for key, value in (asked.parameters or {}).items() if key in Rule.model_fields}
        return asked, rows_of(asked.inputs, attachment), validated(Rule, given)

    def answer() -> Response:
        predictions = loaded.model.predict_rows(rows, rule)
        outputs = outputs_of(predictions)
        wanted = [output.name for output in asked.outputs or []] or outputs
        if unknown := [each for each in wanted if each not in outputs]:
            raise InputError(f"There is no output {unknown[0][:80]!r}. The outputs are {', '.join(outputs)}.")
        PREDICTED_ROWS.inc(len(rows))
        # A parameter may not be a list.
        warnings = orjson.dumps([notice.model_dump() for notice in predictions.warnings]).decode()
        head = {
            "model_name": name,
            "model_version": loaded.id,
            "id": asked.id or "",
            "parameters": {"warnings": warnings},
        }
        content = orjson.dumps({**head, "outputs": [outputs[each] for each in dict.fromkeys(wanted)]})
        return Response(content, media_type="application/json")

    asked, rows, rule = read() if len(body) <= MOST_BYTES_ON_LOOP else await aside(read)
    return answer() if is_quick(loaded, len(rows), rule) else await aside(answer)


def _parse(body: bytes, json_length: str | None) -> tuple[InferenceRequest, Attachment]:
    if json_length is not None and not re.fullmatch("[0-9]{1,18}", json_length):
        raise InputError("Inference-Header-Content-Length must be a number of bytes.")
    end = int(json_length or len(body))
    try:
        # Clients write NaN for a gap in a tensor of floats, which orjson refuses.
        parsed = from_json(body[:end])
    except ValueError as error:
        raise InputError(f"The body is not valid JSON: {error}.") from None
    return validated(InferenceRequest, parsed), Attachment(body[end:])


@router.get("/models/{model_id}", openapi_extra=_operation("model_id"))
@router.get("/models/{model_id}/versions/{version}", include_in_schema=False)
async def describe_tensors(request: Request) -> ModelMetadata:
    """The tensors that `infer` takes and gives. Each path of a model may have `/versions/{id}` after the name."""
    name, loaded = await _named_model(request)
    outputs = [
        TensorMetadata(name=each["name"], datatype=each["datatype"], shape=[-1, *each["shape"][1:]])
        for each in outputs_of(loaded.model.predict_batches([])).values()
    ]
    inputs = inputs_of(loaded.model)
    return ModelMetadata(name=name, versions=[loaded.id], platform="measurefit", inputs=inputs, outputs=outputs)


@router.get("/models/{model_id}/ready", openapi_extra=_operation("model_id"))
@router.get("/models/{model_id}/versions/{version}/ready", include_in_schema=False)
async def check_model_ready(request: Request) -> ModelReady:
    """Loads the model, if it is not loaded yet."""
    return ModelReady(name=(await _named_model(request))[0])


async def _named_model(request: Request) -> tuple[str, LoadedModel]:
    name = request.path_params["model_id"]
    loaded = await loaded_model(request, name)
    if (asked := request.path_params.get("version", loaded.id)) != loaded.id:
        raise NotFound(f"{name} is at version {loaded.id}, not {asked[:80]!r}.")
    return name, loaded


@router.get("")
@router.get("/", include_in_schema=False)
async def describe_server() -> ServerMetadata:
    """The server's name and version."""
    return ServerMetadata(name="measurefit", version=version("measurefit"), extensions=[])


@router.get("/health/live")
async def check_server_live() -> Live:
    """As `/healthz`."""
    return Live()


@router.get("/health/ready")
def check_server_ready(service: TheService) -> Ready:
    """As `/readyz`."""
    check_ready(service)
    return Ready()
