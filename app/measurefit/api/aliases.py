"""/v1/aliases"""

from typing import Annotated

from fastapi import Body, Path

from measurefit.api.parameters import EXAMPLE_MODEL, Paging, TheService, example
from measurefit.api.routing import strict_router
from measurefit.problems import Record
from measurefit.service.aliases import Alias
from measurefit.service.rows import Page

router = strict_router("/v1/aliases", "aliases")

AliasName = Annotated[str, Path(openapi_examples=example("churn-example"))]


class AliasTarget(Record):
    model_id: str


@router.put("/{name}")
def put_alias(
    name: AliasName,
    target: Annotated[AliasTarget, Body(openapi_examples=example({"model_id": EXAMPLE_MODEL}))],
    service: TheService,
) -> Alias:
    """Create or move a name that can stand wherever a model's id does."""
    return service.aliases.point(name, target.model_id)


@router.get("")
def list_aliases(page: Paging, service: TheService) -> Page[Alias]:
    """Newest first."""
    return service.aliases.page(page)


@router.get("/{name}")
def get_alias(name: AliasName, service: TheService) -> Alias:
    """The model that the alias points at, and those that it pointed at before."""
    return service.aliases.get(name)


@router.post("/{name}/rollback")
def roll_back_alias(name: AliasName, service: TheService) -> Alias:
    """Point the alias at its previous model. Each further call goes one move further back."""
    return service.aliases.roll_back(name)


@router.delete("/{name}", status_code=204)
def delete_alias(name: AliasName, service: TheService) -> None:
    """The model stays."""
    service.aliases.delete(name)
