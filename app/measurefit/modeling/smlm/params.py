"""SMLM's parameters."""

from typing import Annotated, Literal

from pydantic import Field

from measurefit.learn.measures import Measure
from measurefit.modeling.params import Searched, SharedParams, choices
from measurefit.problems import InputError


class SmlmParams(SharedParams):
    solver: Literal["auto", "newton", "cutting_plane", "fista"] = "auto"
    """`auto` is Newton, or cutting planes for exact F1. `fista` is the paper's method."""
    basis: Searched[Literal["auto", "linear", "additive", "pairs"]] = "auto"
    """`additive` lets each number column bend at four knots. `auto` is that, with sparse columns linear."""
    smoothing: Searched[Annotated[float, Field(ge=0, le=1000)]] | None = None
    """The width of the hinge's rounded corner: 4, or 2 for AUROC. 0 is the paper's exact objective."""
    ridge: Searched[Annotated[float, Field(ge=0, le=1000)]] | None = None
    max_columns: Annotated[int, Field(ge=1, le=10**9)] | None = None
    """The most input columns that the model may read."""

    def check(self, measure: Measure) -> None:
        if (
            self.solver == "newton"
            and measure.exact_loss == "tuples"
            and self.smoothing is not None
            and 0 in choices(self.smoothing)
        ):
            raise InputError(
                f"Newton cannot solve the exact loss of {measure.name!r} (smoothing 0), which is not a limit of "
                'smooth ones. Use the solver "auto", "cutting_plane" or "fista".'
            )
