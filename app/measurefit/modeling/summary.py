"""What a trained model says about itself."""

from typing import Any, Literal

from measurefit.modeling.request import Algorithm, Label, MeasureName, MeasureParams
from measurefit.problems import Notice, Record


class Estimate(Record):
    """A held-out figure with its 95% interval."""

    value: float
    low: float
    high: float


class SolverReport(Record):
    name: str
    objective: float
    """In the paper's units."""
    gap: float
    """The relative duality gap: the objective is within this share of the optimum."""
    rounds: int
    """Map-reduce rounds, or Newton steps where the solver holds all rows."""
    converged: bool


class Term(Record):
    """One part of an SMLM score: `weight` times the value of `term`, in the column's own units."""

    column: str
    term: str
    weight: float
    fill: float | None = None
    """The value that stands for a gap in a number column."""
    other_column: str | None = None
    """The second column of a term that is the product of two."""
    other_fill: float | None = None


class KernelWeight(Record):
    name: str
    columns: list[str]
    weight: float
    """θ."""
    share: float
    """The kernel's share of the score's variance."""


class Trial(Record):
    """A model that tuning tried."""

    columns: int
    """How many input columns it reads, at the median over the tuning folds."""
    value: float
    """The job's measure on the tuning folds. They chose the model, so this is higher than an honest score."""
    chosen: bool


class Explanation(Record):
    """The readable form of one two-class model."""

    params: dict[str, Any] = {}
    """The values used, which can be posted again."""
    solver: SolverReport | None = None
    intercept: float | None = None
    terms: list[Term] = []
    kernels: list[KernelWeight] = []
    path: list[Trial] = []


class ClassSummary(Explanation):
    """One class against the rest."""

    metrics: dict[str, Estimate]


class ValidationSummary(Record):
    method: Literal["cv", "holdout", "none"]
    rows: int
    """How many held-out rows the metrics come from."""
    folds: list[dict[str, float]]
    """The metrics of each test fold."""


class Comparison(Record):
    """A simpler model, measured on the same held-out rows by the job's measure."""

    name: Literal["trivial", "logistic_regression"]
    description: str
    metric: Estimate
    difference: Estimate
    """This model's figure less the simpler one's, paired row by row."""


class ModelSummary(Explanation):
    algorithm: Algorithm
    measure: MeasureName
    measure_params: MeasureParams
    target: str
    classes: list[Label]
    positive_label: Label | None
    """None for one-vs-rest."""
    negative_label: Label | None
    """The label of a row that is not flagged: the other class, or "not …" where there are several."""
    threshold: float | None
    """A row gets the positive label exactly where its probability is at least this."""
    rows: int
    """How many rows the model was trained on."""
    metrics: dict[str, Estimate]
    """From rows that had no part in any choice. Macro-averaged for one-vs-rest, except accuracy."""
    validation: ValidationSummary
    baselines: list[Comparison]
    columns_used: list[str]
    id_column: str | None
    per_class: dict[str, ClassSummary] | None
    warnings: list[Notice]
