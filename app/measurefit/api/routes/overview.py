"""The page at /: what the service holds, and forms that make the same calls as any other client."""

from fastapi import APIRouter, Response

from measurefit.api.parameters import ServiceDependency
from measurefit.api.responses import page_response
from measurefit.learn.measures import MEASURES
from measurefit.report.rendering import render
from measurefit.service.database.rows import PageRequest
from measurefit.service.errors import NotFound
from measurefit.service.resources.datasets import Dataset
from measurefit.tables.schema import Column

router = APIRouter(include_in_schema=False)

NEWEST = PageRequest(page_size=10)
MAX_COLUMNS_OFFERED, FEW_CLASSES = 500, 20


@router.get("/")
def show_overview(service: ServiceDependency, dataset: str | None = None, only: str | None = None) -> Response:
    """`dataset` opens the training form. `only=jobs` is the part that the page fetches again while jobs run."""
    jobs = service.jobs.page(NEWEST)
    if only == "jobs":
        return page_response(render("measurefit.api", "overview", jobs=jobs, only_jobs=True))
    try:
        chosen = None if dataset is None else service.datasets.get(dataset)
    except NotFound:
        chosen = None
    page = render(
        "measurefit.api",
        "overview",
        scripted=True,
        only_jobs=False,
        jobs=jobs,
        datasets=service.datasets.page(NEWEST),
        models=service.models.page(NEWEST),
        aliases=service.aliases.page(NEWEST),
        chosen=chosen,
        gone=dataset is not None and chosen is None,
        targets=_likely_targets(chosen) if chosen else [],
        offered=chosen.columns[:MAX_COLUMNS_OFFERED] if chosen else [],
        measures=MEASURES,
    )
    return page_response(page)


def _likely_targets(dataset: Dataset) -> list[Column]:
    """The likeliest first: those with few values, and of those the last in the table."""
    columns = [column for column in reversed(dataset.columns) if column.type != "vector"]
    columns.sort(key=lambda column: (column.distinct != 2, not 2 <= column.distinct <= FEW_CLASSES))
    return columns[:MAX_COLUMNS_OFFERED]
