"""SMLM's parameters."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from measurefit.learn.measures.base import Measure
from measurefit.problems import InputError
from measurefit.specification.params import Searched, SharedParams, choices


class SmlmParams(SharedParams):
    solver: Literal["auto", "newton", "cutting_plane", "fista"] = "auto"
    """`auto` is Newton, or cutting planes for exact F1. `fista` is the paper's method."""
    basis: Searched[Literal["auto", "linear", "additive", "pairs"]] = "auto"
    """`additive` lets each number column bend at four knots, and `pairs` adds products of two columns. `auto` is
    `pairs`, or `additive` with no smoothing or another solver than Newton. Sparse columns are always linear."""
    smoothing: Searched[Annotated[float, Field(ge=0, le=1000)]] | None = None
    """The width of the hinge's rounded corner: 4, or 2 for AUROC. 0 is the paper's exact objective."""
    ridge: Searched[Annotated[float, Field(ge=0, le=1000)]] | None = None
    """A squared penalty, as a multiple of the L1 one. With `pairs` it is 1, or 3 for AUROC; otherwise 0."""
    prune: Annotated[float, Field(ge=0, le=1)] | None = None
    """After solving, drop the terms that the others can stand in for, while the loss rises by at most this
    share of the objective. With `pairs` it is 0.01; otherwise 0."""
    max_columns: Annotated[int, Field(ge=1, le=10**9)] | None = None
    """The most input columns that the model may read. The classes of a one-vs-rest model share them."""

    @model_validator(mode="after")
    def _suits_the_solver(self) -> Self:
        smooth_newton = self.solver in ("auto", "newton") and 0 not in choices(self.smoothing)
        if not smooth_newton and ("pairs" in choices(self.basis) or any(choices(self.ridge))):
            raise ValueError("The basis 'pairs' and a ridge need Newton's solver and a smoothing above 0.")
        return self

    def check(self, measure: Measure) -> None:
        if self.solver == "newton" and measure.exact_loss == "tuples" and 0 in choices(self.smoothing):
            raise InputError(
                f"Newton cannot solve the exact loss of {measure.name!r} (smoothing 0), which is not a limit of "
                'smooth ones. Use the solver "auto", "cutting_plane" or "fista".'
            )
