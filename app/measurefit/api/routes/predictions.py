"""The hot path. It reads its own parameters and body, since FastAPI's checks would cost more than the scoring."""

from collections.abc import Callable
from typing import Any

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from measurefit.api.bodies import is_json, json_bytes, media_type
from measurefit.api.metrics import PREDICTED_ROWS
from measurefit.api.parameters import EXAMPLE_MODEL, from_query, query_parameters, service_of
from measurefit.api.prediction.dispatch import (
    MAX_BYTES_IN_PROCESS,
    MAX_BYTES_ON_LOOP,
    in_child_process,
    is_quick,
    loaded_model,
    on_thread,
)
from measurefit.api.prediction.v1 import EncodedResponse, JsonRows, PredictCall, as_json, csv_headers, parse_rows
from measurefit.api.routing import strict_router
from measurefit.api.uploads import RawBody, upload_body, uploaded
from measurefit.model.predictions import Prediction
from measurefit.problems import InputError, Notice, Record
from measurefit.service.resources.batch_predictions import chunks_of
from measurefit.specification.predict_options import PredictOptions
from measurefit.tables.schema import ReadOptions

router = strict_router("/v1/models", "models")

_DEFAULT_OPTIONS = PredictOptions()


class PredictResponse(Record):
    model_id: str
    predictions: list[Prediction]
    warnings: list[Notice]


_EXAMPLE = {"rows": [{"tenure": 3, "plan": "basic", "calls": 4}, {"tenure": 40, "plan": "plus", "calls": 0}]}
_MODEL_ID = {"name": "model_id", "in": "path", "required": True, "description": "A model's id, or an alias."}


@router.post(
    "/{model_id}/predict",
    response_model=PredictResponse,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
    openapi_extra={
        "parameters": [
            {**_MODEL_ID, "schema": {"type": "string"}, "example": EXAMPLE_MODEL},
            *query_parameters(PredictOptions, RawBody, ReadOptions),
        ],
        "requestBody": upload_body(
            **{"application/json": {"schema": JsonRows.model_json_schema(), "example": _EXAMPLE}}
        ),
    },
)
async def predict(request: Request) -> Response:
    """Score JSON rows, or any file that an upload takes.

    `Accept: text/csv` gets CSV, with the model's id in `Measurefit-Model` and warnings in `Measurefit-Warnings`.
    """
    loaded = await loaded_model(request, request.path_params["model_id"])
    options = from_query(PredictOptions, request) if request.scope["query_string"] else _DEFAULT_OPTIONS
    call = PredictCall(loaded, options, as_csv=_prefers_csv(request.headers.get("accept", "")))
    if _is_file(request):
        return await _predict_files(request, call)

    body = await json_bytes(request)
    if len(body) > MAX_BYTES_IN_PROCESS:
        return await _respond_from_child(request, len(body), call.score_json, body)
    if len(body) > MAX_BYTES_ON_LOOP:
        return await on_thread(lambda: _respond(call, parse_rows(body)))
    rows = parse_rows(body)
    if not is_quick(loaded, len(rows), options):
        return await on_thread(lambda: _respond(call, rows))
    return _respond(call, rows)


async def _predict_files(request: Request, call: PredictCall) -> Response:
    read_options, limits = from_query(ReadOptions, request), service_of(request).settings.limits
    async with uploaded(request) as sources:
        size = sum(source.path.stat().st_size for source in sources)
        return await _respond_from_child(request, size, call.score_files, sources, read_options, limits)


def _respond(call: PredictCall, rows: list[dict[str, Any]]) -> Response:
    predictions = call.loaded.model.predict_rows(rows, call.options)
    PREDICTED_ROWS.inc(len(predictions))
    if call.as_csv:
        return StreamingResponse(predictions.csv(), headers=csv_headers(call.loaded.id, predictions))
    return Response(as_json(call.loaded.id, predictions), media_type="application/json")


async def _respond_from_child(
    request: Request, size: int, score: Callable[..., EncodedResponse], *arguments: object
) -> Response:
    with service_of(request).scratch.folder() as folder:
        body = folder / "response"
        written = await in_child_process(request, size, score, body, *arguments)
        PREDICTED_ROWS.inc(written.rows)
        # The open file outlasts its folder.
        return StreamingResponse(chunks_of(body.open("rb")), headers=written.headers)


def _is_file(request: Request) -> bool:
    if request.scope["query_string"] and ("filename" in request.query_params or "format" in request.query_params):
        return True
    # Clients send these when they are not told a type, whatever the body holds.
    if (kind := media_type(request)) in ("", "application/x-www-form-urlencoded", "text/plain"):
        raise InputError(
            f"The Content-Type is {kind or 'missing'}. Send JSON rows as application/json, as curl's --json does, "
            "or name a raw file with ?filename=."
        )
    return not is_json(request)


def _prefers_csv(accept: str) -> bool:
    if "text/csv" not in accept.lower():
        return False
    weights = {}
    for choice in accept.lower().replace(" ", "").split(","):
        weight = choice.partition(";q=")[2] or "1"
        # A weight is a decimal between 0 and 1, so without trailing zeros its text sorts as its value does.
        weights[choice.partition(";")[0]] = weight.rstrip("0.")
    return weights.get("text/csv", "") > weights.get("application/json", "")
