"""A model, to take elsewhere."""

from fastapi import Request, Response

from measurefit.api.answers import download
from measurefit.api.parameters import ModelId, TheService, from_query, query_parameters
from measurefit.api.routing import strict_router
from measurefit.modeling.exports import FORMATS, ExportOptions, export

router = strict_router("/v1/models", "models")


@router.get(
    "/{model_id}/export",
    response_class=Response,
    responses={200: {"content": {each.media_type: {"schema": {"type": "string"}} for each in FORMATS.values()}}},
    openapi_extra={"parameters": query_parameters(ExportOptions)},
)
def export_model(model_id: ModelId, request: Request, service: TheService) -> Response:
    """The model file (the default), one SQL query, or an ONNX graph. Each takes raw columns.

    The model file is for `measurefit predict`, `load_model` or another service. Lp-MKL's exports hold training rows.
    """
    options = from_query(ExportOptions, request)
    if options.format == "measurefit":
        model_id, content = service.models.file(model_id)
    else:
        loaded = service.model_cache.load(model_id)
        model_id, content = loaded.id, export(loaded.model, options)
    return download(content, FORMATS[options.format].media_type, f"{model_id}.{options.format}")
