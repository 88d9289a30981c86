"""/v1/models, without predictions."""

from anyio import to_thread
from fastapi import Request, Response

from measurefit.api.parameters import IdempotencyKey, ModelId, Paging, ServiceDependency, query_parameters
from measurefit.api.responses import record_response
from measurefit.api.routing import strict_router
from measurefit.api.uploads import RawBody, upload_body, uploaded
from measurefit.problems import InputError
from measurefit.service.database.rows import Page
from measurefit.service.resources.models import ModelRecord

router = strict_router("/v1/models", "models")


@router.get("")
def list_models(page: Paging, service: ServiceDependency) -> Page[ModelRecord]:
    """Newest first."""
    return service.models.page(page)


@router.get("/{model_id}")
def get_model(model_id: ModelId, service: ServiceDependency) -> ModelRecord:
    """The held-out metrics, the parameters used, and the model in readable form."""
    return service.models.get(model_id)


@router.post(
    "/import",
    status_code=201,
    response_model=ModelRecord,
    openapi_extra={"parameters": query_parameters(RawBody), "requestBody": upload_body()},
)
async def import_model(
    request: Request, service: ServiceDependency, idempotency_key: IdempotencyKey = None
) -> Response:
    """Add a model from the file that an export or `measurefit train` wrote."""
    async with uploaded(request) as sources:
        if len(sources) > 1:
            raise InputError(f"An import takes one model file, and this has {len(sources)}.")
        model = await to_thread.run_sync(service.models.import_file, sources[0].path, idempotency_key)
    return record_response(model, 201, {"Location": f"{router.prefix}/{model.id}"})


@router.delete("/{model_id}", status_code=204)
def delete_model(model_id: ModelId, service: ServiceDependency) -> None:
    """Refused while an alias points at the model."""
    service.models.delete(model_id)
