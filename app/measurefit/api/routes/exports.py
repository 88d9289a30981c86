"""/v1/models/{id}/export"""

from fastapi import Request, Response

from measurefit.api.parameters import ModelId, ServiceDependency, from_query, query_parameters
from measurefit.api.responses import download
from measurefit.api.routing import strict_router
from measurefit.exports import FORMATS, ExportOptions, check_training_rows, export

router = strict_router("/v1/models", "models")


@router.get(
    "/{model_id}/export",
    response_class=Response,
    responses={200: {"content": {each.media_type: {"schema": {"type": "string"}} for each in FORMATS.values()}}},
    openapi_extra={"parameters": query_parameters(ExportOptions)},
)
def export_model(model_id: ModelId, request: Request, service: ServiceDependency) -> Response:
    """The model file (the default), one SQL query, or an ONNX graph. Each takes raw columns.

    The model file is for `measurefit predict`, `load_model` or another service.
    An Lp-MKL model that holds training rows is exported only with `training_rows=true`.
    """
    options = from_query(ExportOptions, request)
    loaded = service.model_cache.load(model_id)
    if options.format == "measurefit":
        check_training_rows(loaded.model, options)
        _, content = service.models.file(loaded.id)
    else:
        content = export(loaded.model, options)
    return download(content, FORMATS[options.format].media_type, f"{loaded.id}.{options.format}")
