"""The Open Inference (KServe V2) REST protocol. A model's name is its id or an alias, and its version is its id."""

from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import Request, Response

from measurefit.api.bodies import chunks
from measurefit.api.metrics import PREDICTED_ROWS
from measurefit.api.parameters import EXAMPLE_MODEL, ServiceDependency
from measurefit.api.prediction.dispatch import (
    MAX_BYTES_IN_PROCESS,
    MAX_BYTES_ON_LOOP,
    in_child_process,
    is_quick,
    loaded_model,
    on_thread,
)
from measurefit.api.prediction.tensors import InputTensor, OutputTensor, TensorMetadata, inputs_of, outputs_of
from measurefit.api.prediction.v2 import InferenceCall, read_and_respond
from measurefit.api.routing import strict_router
from measurefit.problems import Record
from measurefit.service.errors import NotFound
from measurefit.service.resources.model_cache import LoadedModel

router = strict_router("/v2", "open inference")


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
    """Score one tensor for each column. `parameters` may hold `threshold`, `top_k`, `explain` and `as_of`."""
    name, loaded = await _named_model(request)
    body = b"".join([chunk async for chunk in chunks(request, "max_json_bytes")])
    json_length = request.headers.get("inference-header-content-length")
    # Binary tensors pack several times as many cells into a byte.
    size = len(body) * (1 if json_length is None else 8)
    if size > MAX_BYTES_IN_PROCESS:
        rows, content = await in_child_process(request, size, read_and_respond, body, json_length, name, loaded)
    else:
        read = partial(InferenceCall.read, body, json_length)
        call = read() if size <= MAX_BYTES_ON_LOOP else await on_thread(read)
        rows, respond = call.rows, partial(call.respond, name, loaded)
        content = respond() if is_quick(loaded, rows, call.options) else await on_thread(respond)
    PREDICTED_ROWS.inc(rows)
    return Response(content, media_type="application/json")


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
def check_server_ready(service: ServiceDependency) -> Ready:
    """Models can be loaded. Unlike `/readyz` it asks nothing of what only jobs need."""
    service.database.check()
    return Ready()
