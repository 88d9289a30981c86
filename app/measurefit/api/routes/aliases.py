"""/v1/aliases"""

from typing import Annotated

from fastapi import Body, Path
from fastapi.openapi.models import Example

from measurefit.api.parameters import EXAMPLE_EARLIER_MODEL, EXAMPLE_MODEL, Paging, ServiceDependency, example
from measurefit.api.routing import strict_router
from measurefit.problems import Record
from measurefit.service.database.rows import Page
from measurefit.service.resources.aliases import Alias

router = strict_router("/v1/aliases", "aliases")

AliasName = Annotated[str, Path(openapi_examples=example("churn-example"))]
TARGETS = {
    "example": Example(summary="The last model", value={"model_id": EXAMPLE_MODEL}),
    "another": Example(summary="The model before it", value={"model_id": EXAMPLE_EARLIER_MODEL}),
}


class AliasTarget(Record):
    model_id: str
    force: bool = False
    """Move the alias even if that would break the programs that call it."""


@router.put("/{name}")
def put_alias(
    name: AliasName,
    target: Annotated[AliasTarget, Body(openapi_examples=TARGETS)],
    service: ServiceDependency,
) -> Alias:
    """Create or move a name that can stand wherever a model's id does. A move that would break callers is a 409."""
    return service.aliases.point(name, target.model_id, force=target.force)


@router.get("")
def list_aliases(page: Paging, service: ServiceDependency) -> Page[Alias]:
    """Newest first."""
    return service.aliases.page(page)


@router.get("/{name}")
def get_alias(name: AliasName, service: ServiceDependency) -> Alias:
    """The model that the alias points at, and those that it pointed at before."""
    return service.aliases.get(name)


@router.post("/{name}/rollback")
def roll_back_alias(name: AliasName, service: ServiceDependency) -> Alias:
    """Point the alias at its previous model. Each further call goes one move further back.

    To try it, create a second model, such as an operating point, and execute both examples of **PUT** above.
    """
    return service.aliases.roll_back(name)


@router.delete("/{name}", status_code=204)
def delete_alias(name: AliasName, service: ServiceDependency) -> None:
    """The model stays."""
    service.aliases.delete(name)
