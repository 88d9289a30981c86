"""Assessing a model: its report, operating points and evaluations."""

from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import Body, Response
from fastapi.responses import HTMLResponse

from measurefit.api.parameters import EXAMPLE_DATASET, IdempotencyKey, ModelId, ServiceDependency, example
from measurefit.api.responses import page_response, record_response
from measurefit.api.routing import strict_router
from measurefit.model.summary import Goal
from measurefit.report.page import render_report
from measurefit.service.resources.evaluations import Evaluation, EvaluationRequest
from measurefit.service.resources.models import ModelRecord

router = strict_router("/v1/models", "models")

# An evaluation holds a score for each row of its dataset, so many at once take turns.
_EVALUATORS = CapacityLimiter(2)


@router.get("/{model_id}/report", response_class=HTMLResponse)
def get_report(model_id: ModelId, service: ServiceDependency) -> Response:
    """One page to read, print or pass on. It needs no other file."""
    loaded = service.model_cache.load(model_id)
    return page_response(render_report(loaded.model, loaded.id, service.models.get(loaded.id).created_at))


@router.post("/{model_id}/operating-points", status_code=201, response_model=ModelRecord)
def create_operating_point(
    model_id: ModelId,
    goal: Annotated[Goal, Body(openapi_examples=example({"min_recall": 0.9}))],
    service: ServiceDependency,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """A new model with the same weights and a threshold for this goal. One out of reach is a 422 with the nearest."""
    model = service.models.add_operating_point(model_id, goal, idempotency_key)
    return record_response(model, 201, {"Location": f"{router.prefix}/{model.id}"})


@router.post("/{model_id}/evaluations")
async def evaluate(
    model_id: ModelId,
    request: Annotated[EvaluationRequest, Body(openapi_examples=example({"dataset_id": EXAMPLE_DATASET}))],
    service: ServiceDependency,
) -> Evaluation:
    """Drift by column, and on labelled rows metrics, calibration and the paired difference from another model."""
    return await to_thread.run_sync(service.evaluations.run, model_id, request, limiter=_EVALUATORS)
