"""SMLM's parameters."""

from typing import Annotated, Literal

from pydantic import Field

from measurefit.modeling.params import Searched, SharedParams


class SmlmParams(SharedParams):
    solver: Literal["auto", "newton", "cutting_plane", "fista"] = "auto"
    """`auto` is Newton, or cutting planes for exact F1. `fista` is the paper's method."""
    basis: Searched[Literal["auto", "linear", "additive"]] = "auto"
    """`additive` lets each number column bend at four knots. `auto` is that, with sparse columns linear."""
    smoothing: Searched[Annotated[float, Field(ge=0, le=1000)]] | None = None
    """The width of the hinge's rounded corner: 4, or 2 for AUROC. 0 is the paper's exact objective."""
