"""The hot path. It reads its own parameters and body, since FastAPI's checks would cost more than the scoring."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import orjson
from anyio import CapacityLimiter, to_thread
from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from measurefit.api.bodies import is_json, json_bytes, media_type, parse_json
from measurefit.api.metrics import PREDICTED_ROWS
from measurefit.api.parameters import EXAMPLE_MODEL, from_query, query_parameters, service_of
from measurefit.api.routing import strict_router
from measurefit.api.uploads import RawBody, upload_body, uploaded
from measurefit.modeling.predictions import Prediction, Predictions, Rule
from measurefit.problems import InputError, Notice, Record
from measurefit.service.faults import validated
from measurefit.service.model_cache import LoadedModel
from measurefit.tables.schema import ReadOptions

T = TypeVar("T")

router = strict_router("/v1/models", "models")

# Past either bound, a request would hold up the others, and moves to a thread.
MOST_BYTES_ON_LOOP, MOST_MICROSECONDS_ON_LOOP = 512 * 1024, 5000
REASONS_COST = 10
"""As a multiple of the cost of a score."""
LONGEST_WARNINGS_HEADER = 2000

# Apart from the threads of other routes, which a database outage can tie up.
_SCORERS = CapacityLimiter(4)
_MODELS_OWN_RULE = Rule()


class Rows(Record):
    rows: list[dict[str, Any]]
    """Raw values by column, as in the training file. Null is a gap, and columns that are not used are ignored."""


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
            *query_parameters(Rule, RawBody, ReadOptions),
        ],
        "requestBody": upload_body(**{"application/json": {"schema": Rows.model_json_schema(), "example": _EXAMPLE}}),
    },
)
async def predict(request: Request) -> Response:
    """Score JSON rows, or any file that an upload takes.

    `Accept: text/csv` gets CSV, with the model's id in `Measurefit-Model` and warnings in `Measurefit-Warnings`.
    """
    loaded = await loaded_model(request, request.path_params["model_id"])
    rule = from_query(Rule, request) if request.scope["query_string"] else _MODELS_OWN_RULE
    answer = _as_csv if _prefers_csv(request.headers.get("accept", "")) else _as_json

    if _is_file(request):
        options, limits = from_query(ReadOptions, request), service_of(request).settings.limits
        async with uploaded(request) as sources:
            return await aside(lambda: answer(loaded, loaded.model.predict_files(sources, options, limits, rule)))

    body = await json_bytes(request)
    if len(body) > MOST_BYTES_ON_LOOP:
        return await aside(lambda: answer(loaded, loaded.model.predict_rows(_rows_in(body), rule)))
    rows = _rows_in(body)
    if not is_quick(loaded, len(rows), rule):
        return await aside(lambda: answer(loaded, loaded.model.predict_rows(rows, rule)))
    return answer(loaded, loaded.model.predict_rows(rows, rule))


async def loaded_model(request: Request, name: str) -> LoadedModel:
    cache = service_of(request).model_cache
    return cache.peek(name) or await to_thread.run_sync(cache.load, name)


def is_quick(loaded: LoadedModel, rows: int, rule: Rule) -> bool:
    return rows * loaded.model.row_cost * (REASONS_COST if rule.explain else 1) <= MOST_MICROSECONDS_ON_LOOP


async def aside(work: Callable[[], T]) -> T:
    return await to_thread.run_sync(work, limiter=_SCORERS)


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


def _rows_in(body: bytes) -> list[dict[str, Any]]:
    parsed = parse_json(body)
    if type(parsed) is not dict:
        raise InputError('The body must be an object such as {"rows": [{"column": 1}]}. A JSON file needs ?filename=.')
    rows = parsed.get("rows")
    if len(parsed) == 1 and type(rows) is list and set(map(type, rows)) <= {dict}:
        return rows
    return validated(Rows, parsed).rows


def _prefers_csv(accept: str) -> bool:
    if "text/csv" not in accept.lower():
        return False
    weights = {}
    for choice in accept.lower().replace(" ", "").split(","):
        weight = choice.partition(";q=")[2] or "1"
        # A weight is a decimal between 0 and 1, so without trailing zeros its text sorts as its value does.
        weights[choice.partition(";")[0]] = weight.rstrip("0.")
    return weights.get("text/csv", "") > weights.get("application/json", "")


def _as_json(loaded: LoadedModel, predictions: Predictions) -> Response:
    records = predictions.records()
    PREDICTED_ROWS.inc(len(records))
    warnings = [notice.model_dump() for notice in predictions.warnings]
    body = orjson.dumps({"model_id": loaded.id, "predictions": records, "warnings": warnings})
    return Response(body, media_type="application/json")


def _as_csv(loaded: LoadedModel, predictions: Predictions) -> Response:
    PREDICTED_ROWS.inc(len(predictions))
    shown = [notice.model_dump() for notice in predictions.warnings]
    # JSON in ASCII is safe in a header, but proxies refuse a long one.
    while len(warnings := json.dumps(shown).replace("\x7f", "\\u007f")) > LONGEST_WARNINGS_HEADER:
        rest = f"Ask for JSON to see all {len(predictions.warnings)} warnings."
        shown = [*shown[: (len(shown) - 1) // 2], {"code": "more_warnings", "message": rest}]
    headers = {"Measurefit-Model": loaded.id, "Measurefit-Warnings": warnings}
    return StreamingResponse(predictions.csv(), headers=headers, media_type="text/csv")
