"""What a trained model says about itself."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from measurefit.learn.measures.base import Measure
from measurefit.metrics.estimate import Estimate
from measurefit.model.algorithms import AlgorithmName
from measurefit.model.scorers.linear import Term
from measurefit.problems import Notice, Record
from measurefit.specification.labels import Label
from measurefit.specification.measure import MeasureName, MeasureParams


class SolverReport(Record):
    name: str
    objective: float
    """In the paper's units."""
    gap: float
    """The relative duality gap: the objective is within this share of the optimum."""
    rounds: int
    """Map-reduce rounds, or Newton steps where the solver holds all rows."""
    converged: bool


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
    stability: dict[str, float] = {}
    """For each column that SMLM reads, the share of the tuning folds whose own model read it. Empty without folds."""


class ClassSummary(Explanation):
    """One class against the rest."""

    metrics: dict[str, Estimate]
    offset: float = 0.0
    """The label is the class with the largest log(probability) + offset. Offsets are tuned for the measure."""


class ValidationSummary(Record):
    method: Literal["cv", "holdout", "none"]
    rows: int
    """How many held-out rows the metrics come from."""
    folds: list[dict[str, float]]
    """The metrics of each test fold."""
    periods: list[dict[str, float]] = []
    """In time order, the metrics of each fifth of the held-out rows, oldest first."""
    time_column: str | None = None
    """The column that put the rows in time order, whether the job named it or `auto` found it."""
    group_column: str | None = None


class Comparison(Record):
    """A simpler model, measured on the same held-out rows by the job's measure."""

    name: Literal["trivial", "logistic_regression"]
    description: str
    metric: Estimate
    difference: Estimate
    """This model's metric less the simpler one's, paired row by row."""


class Goal(Record):
    """What a threshold has to do. Give exactly one."""

    min_precision: Annotated[float, Field(gt=0, le=1)] | None = None
    """Catch the most, while at least this share of the alerts is right."""
    min_recall: Annotated[float, Field(gt=0, le=1)] | None = None
    """Raise the fewest alerts that catch this share of the positive rows."""
    alert_rate: Annotated[float, Field(gt=0, le=1)] | None = None
    """Flag up to this share of the rows."""
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Flag the rows whose probability is at least this."""

    @model_validator(mode="after")
    def _is_one_goal(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("Give exactly one of min_precision, min_recall, alert_rate and threshold.")
        return self

    @property
    def name(self) -> str:
        return next(name for name, value in self if value is not None)

    @property
    def value(self) -> float:
        return float(getattr(self, self.name))


class OperatingPoint(Record):
    goal: Goal
    alert_rate: Estimate | None
    """The share of held-out rows that were flagged."""


class ModelSummary(Explanation):
    algorithm: AlgorithmName
    measure: MeasureName
    measure_params: MeasureParams
    target: str
    classes: list[Label]
    positive_label: Label | None
    """The label of a flagged row: a class, or "not …" where the job gave `negative_label`. None for one-vs-rest."""
    negative_label: Label | None
    """The label of a row that is not flagged: the other class, or "not …" where there are several."""
    threshold: float | None
    """A row gets the positive label exactly where its probability is at least this."""
    operating_point: OperatingPoint | None = None
    """What the threshold was moved for, after training."""
    rows: int
    """How many rows the model was trained on."""
    table_rows: int
    """How many labelled rows the training table had. A measure's `k` is out of this many."""
    metrics: dict[str, Estimate]
    """Of the served model, from held-out rows. Macro-averaged for one-vs-rest, except accuracy."""
    validation: ValidationSummary
    baselines: list[Comparison]
    columns_used: list[str]
    ranges: dict[str, tuple[float, float]] = {}
    """For each number that the model reads, its range in training. A value beyond it counts as the nearer end."""
    as_of: str | None = None
    """The column that ages are counted to, or the date that they were counted to in training."""
    id_column: str | None
    per_class: dict[str, ClassSummary] | None
    warnings: list[Notice]

    def judged_by(self) -> Measure:
        return self.measure_params.measure(self.measure, self.table_rows)
