"""The routes and middleware, put together."""

import warnings
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from pydantic.warnings import UnsupportedFieldAttributeWarning

from measurefit.api import openapi
from measurefit.api.middleware.access_control import AccessControl
from measurefit.api.middleware.fast_path import FastPath
from measurefit.api.middleware.timing import Timing
from measurefit.api.problems import add_error_handlers
from measurefit.api.routes import (
    aliases,
    assessment,
    batch_predictions,
    datasets,
    docs,
    exports,
    health,
    jobs,
    models,
    open_inference,
    overview,
    predictions,
)
from measurefit.service.service import Service

# Routes are tried in this order, so the hot path leads.
ROUTERS = [
    predictions.router,
    open_inference.router,
    datasets.router,
    jobs.router,
    models.router,
    exports.router,
    assessment.router,
    batch_predictions.router,
    aliases.router,
    health.router,
    docs.router,
    overview.router,
]
TAGS = ["datasets", "jobs", "models", "batch predictions", "aliases", "open inference", "health"]


def create_app(service: Service) -> FastAPI:
    # FastAPI causes this warning and silences it, but not for records that are built on first use, as ours are.
    warnings.simplefilter("ignore", UnsupportedFieldAttributeWarning)
    app = FastAPIOffline(
        docs_url=None,
        redoc_url=None,
        static_url="/docs-assets",
        title="measurefit",
        version=version("measurefit"),
        description=openapi.INTRODUCTION,
        openapi_tags=[{"name": tag} for tag in TAGS],
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
        redirect_slashes=False,
    )
    app.state.service = service
    for router in ROUTERS:
        app.include_router(router)
    add_error_handlers(app)
    app.add_middleware(FastPath, handlers=app.exception_handlers)
    app.add_middleware(AccessControl, settings=service.settings)
    app.add_middleware(Timing, settings=service.settings)
    openapi.add_shared_parts(app.openapi(), service.settings.has_keys)
    return app
