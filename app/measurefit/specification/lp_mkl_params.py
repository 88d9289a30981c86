"""Lp-MKL's parameters."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from measurefit.learn.mkl.formulas import FORMULAS
from measurefit.problems import Record, one_of
from measurefit.specification.params import Searched, SharedParams

MAX_KERNELS, MAX_LANDMARKS = 256, 8192
OPTIONS = {name: formula.options for name, formula in FORMULAS.items()} | {"linear": (), "additive": ("gamma",)}


class KernelSpec(Record):
    type: Annotated[str, one_of(OPTIONS)]
    """`rbf`, `linear` and `poly` have scikit-learn's formulas. `additive` is the mean of one-column Gaussians."""
    columns: Annotated[list[str], Field(min_length=1)] | None = None
    """All columns if omitted."""
    name: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    gamma: Annotated[float, Field(ge=-1e30, le=1e30)] | None = None
    """If omitted: one over the median squared distance (`rbf`), over the count of features (`poly`), or over twice
    their median variance (`additive`)."""
    degree: Annotated[int, Field(ge=1, le=10)] | None = None
    """Of `poly`; 3 if omitted."""
    coef0: Annotated[float, Field(ge=-1e30, le=1e30)] | None = None
    """Of `poly`; 1 if omitted."""

    @field_validator("columns", mode="before")
    @classmethod
    def _positions_as_names(cls, value: Any) -> Any:
        if isinstance(value, str | dict) or not hasattr(value, "__iter__"):
            return value
        return [str(int(column)) if hasattr(column, "__index__") else column for column in value]

    @model_validator(mode="after")
    def _is_a_kernel(self) -> Self:
        subject = f"The {self.type} kernel" + (f" {self.name!r}" if self.name else "")
        for option in ("gamma", "degree", "coef0"):
            if getattr(self, option) is not None and option not in OPTIONS[self.type]:
                raise ValueError(f"{subject} takes no {option}.")
        if self.gamma is not None and self.gamma < 0:
            raise ValueError(f"{subject} is not positive semidefinite with a negative gamma. Give one above 0.")
        if self.coef0 is not None and self.coef0 < 0:
            raise ValueError(f"{subject} is not positive semidefinite with a negative coef0. Give 0 or more.")
        return self


class LpMklParams(SharedParams):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    solver: Literal["auto", "newton", "sublbfgs", "smoothed"] = "auto"
    """`newton` solves the dual. `sublbfgs` is the paper's method, which is slower and needs whole kernels. `smoothed`
    rounds the hinge, on landmarks. `auto` is `newton`, but a large, noisy table whose C is tuned tries `smoothed`."""
    p: Searched[Annotated[float, Field(gt=1, le=1e6)]] | None = None
    """The norm that bounds the kernel weights: near 1 picks few kernels, and a large p weighs all alike. If omitted
    it is 2, or 4/3 where kernels name their columns."""
    lambda_: Searched[Annotated[float, Field(ge=1e-100, le=1e100)]] = Field(default=1.0, alias="lambda")
    """The weight of the penalty. Only C/lambda affects the model."""
    kernels: Annotated[list[KernelSpec], Field(min_length=1, max_length=MAX_KERNELS)] | None = None
    """If omitted: four Gaussians, a linear kernel and two additive ones."""
    normalize: Literal["variance", "none"] = "variance"
    """`variance` divides each kernel by its mean diagonal less its mean entry."""
    class_weight: Searched[Literal["balanced"] | None] | dict[str, Annotated[float, Field(gt=0, le=1e12)]] = "balanced"
    """`balanced` gives both classes the same total cost, and null gives every row the same. An object such as
    `{"yes": 20}` gives the cost of a row by its label, with 1 for a label that it leaves out."""
    landmarks: Searched[Annotated[int, Field(ge=1, le=MAX_LANDMARKS)]] | None = None
    """Approximate the kernels with this many rows. If omitted, they are used only where the exact problem does not
    fit in memory, and grow while held-out quality rises."""

    @property
    def asks_for_landmarks(self) -> bool:
        return self.landmarks is not None or self.solver == "smoothed"

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.solver == "sublbfgs" and self.landmarks is not None:
            raise ValueError("The solver 'sublbfgs' needs whole kernels. Leave out either solver or landmarks.")
        for name, count in Counter(kernel.name for kernel in self.kernels or [] if kernel.name).items():
            if count > 1:
                raise ValueError(f"{count} kernels are named {name!r}. Give each its own name.")
        return self

    def named_columns(self) -> list[str]:
        return list(dict.fromkeys(column for kernel in self.kernels or [] for column in kernel.columns or []))
