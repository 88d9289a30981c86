"""The hot path. It reads its own parameters and body, since FastAPI's checks would cost more than the scoring."""

from collections.abc import Callable
from typing import Any, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from measurefit.api.bodies import is_json, json_bytes, media_type
from measurefit.api.metrics import PREDICTED_ROWS
from measurefit.api.parameters import EXAMPLE_MODEL, from_query, query_parameters, service_of
from measurefit.api.routing import strict_router
from measurefit.api.scoring import EncodedResponse, JsonRows, Question, as_json, csv_headers, rows_in
from measurefit.api.uploads import RawBody, upload_body, uploaded
from measurefit.limits import MIB
from measurefit.model.predictions import Prediction
from measurefit.problems import InputError, Notice, Record
from measurefit.service.resources.batch_predictions import chunks_of
from measurefit.service.resources.model_cache import LoadedModel
from measurefit.specification.predict_options import PredictOptions
from measurefit.tables.schema import ReadOptions

T = TypeVar("T")

router = strict_router("/v1/models", "models")

# Past either bound, a request would hold up the others, and moves to a thread.
MOST_BYTES_ON_LOOP, MOST_MICROSECONDS_ON_LOOP = 512 * 1024, 5000
REASONS_COST = 10
"""As a multiple of the cost of a score."""
MOST_BYTES_IN_PROCESS = 4 * MIB
"""Parsing JSON holds the interpreter lock throughout, so for a larger body a thread would not help."""

# Apart from the threads of other routes, which a database outage can tie up.
_SCORERS, _WAITERS = CapacityLimiter(4), CapacityLimiter(64)
_MODELS_OWN_RULE = PredictOptions()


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
    rule = from_query(PredictOptions, request) if request.scope["query_string"] else _MODELS_OWN_RULE
    as_csv = _prefers_csv(request.headers.get("accept", ""))

    def answer(rows: list[dict[str, Any]]) -> Response:
        predictions = loaded.model.predict_rows(rows, rule)
        PREDICTED_ROWS.inc(len(predictions))
        if as_csv:
            return StreamingResponse(predictions.csv(), headers=csv_headers(loaded.id, predictions))
        return Response(as_json(loaded.id, predictions), media_type="application/json")

    if _is_file(request):
        options, limits = from_query(ReadOptions, request), service_of(request).settings.limits
        async with uploaded(request) as sources:
            size = sum(source.path.stat().st_size for source in sources)
            return await _offloaded(request, size, Question(loaded, rule, as_csv).of_files, sources, options, limits)

    body = await json_bytes(request)
    if len(body) > MOST_BYTES_IN_PROCESS:
        return await _offloaded(request, len(body), Question(loaded, rule, as_csv).of_json, body)
    if len(body) > MOST_BYTES_ON_LOOP:
        return await aside(lambda: answer(rows_in(body)))
    rows = rows_in(body)
    if not is_quick(loaded, len(rows), rule):
        return await aside(lambda: answer(rows))
    return answer(rows)


async def loaded_model(request: Request, name: str) -> LoadedModel:
    cache = service_of(request).model_cache
    return cache.peek(name) or await to_thread.run_sync(cache.load, name)


def is_quick(loaded: LoadedModel, rows: int, rule: PredictOptions) -> bool:
    return rows * loaded.model.row_cost * (REASONS_COST if rule.explain else 1) <= MOST_MICROSECONDS_ON_LOOP


async def aside(work: Callable[[], T]) -> T:
    return await to_thread.run_sync(work, limiter=_SCORERS)


async def elsewhere(request: Request, size: int, function: Callable[..., T], *arguments: object) -> T:
    """As `aside`, in another process."""
    return await to_thread.run_sync(service_of(request).request_pool.run, size, function, *arguments, limiter=_WAITERS)


async def _offloaded(
    request: Request, size: int, write: Callable[..., EncodedResponse], *arguments: object
) -> Response:
    with service_of(request).scratch.folder() as folder:
        written = await elsewhere(request, size, write, folder / "answer", *arguments)
        PREDICTED_ROWS.inc(written.rows)
        # The open file outlasts its folder.
        return StreamingResponse(chunks_of((folder / "answer").open("rb")), headers=written.headers)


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
