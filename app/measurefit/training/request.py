"""What a user asks for: the target, the measure, the algorithm's parameters and the validation."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from measurefit.model.algorithms import ALGORITHMS, AlgorithmName, Params
from measurefit.problems import Record
from measurefit.specification.as_of import DateOrName
from measurefit.specification.labels import Label
from measurefit.specification.measure import MeasureName, MeasureParams


class Validation(Record):
    """Which rows measure the model. They have no part in training or tuning the model that they measure."""

    method: Literal["auto", "cv", "holdout", "none"] = "auto"
    """`auto` follows the other fields; without any, it is nested folds, or a holdout where every class is large. It
    validates in time order where the rows are in the order of a date column."""
    folds: Annotated[int, Field(ge=2, le=20)] | None = None
    fraction: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The share of rows that a holdout tests on; 0.2 if omitted."""
    validation_dataset_id: str | None = None
    """Rows to make the choices on."""
    test_dataset_id: str | None = None
    """Rows to measure on. The model never trains on them."""
    group_column: str | None = None
    """Rows that share a value stay on one side of every split."""
    time_column: str | None = None
    """Every split trains on earlier rows and tests on later ones."""
    ordered: bool = False
    """The same, for a table whose rows are in time order and have no time column."""

    @model_validator(mode="after")
    def _agrees_with_method(self) -> Self:
        given = [name for name in ("validation_dataset_id", "test_dataset_id") if getattr(self, name) is not None]
        if given and self.fraction is not None:
            raise ValueError(f"Give either fraction or {given[0]}: each says which rows are held out.")
        holdout = [*given, *(["fraction"] if self.fraction is not None else [])]
        if self.folds is not None and (holdout or self.method in ("holdout", "none")):
            raise ValueError("folds belongs to the method 'cv', and cannot be combined with a holdout or 'none'.")
        if holdout and self.method in ("cv", "none"):
            raise ValueError(f"{holdout[0]} belongs to the method 'holdout', not {self.method!r}.")
        if self.group_column is not None and self.group_column == self.time_column:
            raise ValueError("group_column and time_column must be different columns.")
        if self.ordered and self.time_column is not None:
            raise ValueError("Give either ordered or time_column: each says what the order in time is.")
        return self


class TrainingRequest(Record):
    target: str
    """The column to predict."""
    algorithm: AlgorithmName = "smlm"
    measure: MeasureName = "f1"
    """What the model is judged on. SMLM trains on it, and both algorithms tune for it."""
    measure_params: MeasureParams = MeasureParams()
    positive_label: Label | None = None
    """By default 1, true or yes where the target has one, else the rarer of two classes. With more than two
    classes: this one against the rest; without it, a model for each class."""
    negative_label: Label | None = None
    """In place of `positive_label`: the one class that is not flagged, such as `normal` among kinds of attack."""
    ignore: list[str] = []
    """Columns that are never used as features."""
    keep: list[str] = []
    """Columns to use although they look like ids, or are the time column."""
    id_column: str | None = None
    """Never used as a feature, and echoed in predictions."""
    as_of: DateOrName | None = None
    """A date column, or a date: the moment at which each row is scored. Other dates are then read as ages, such as
    `days since last_login`. By default it is the time column."""
    params: Params = Field(default={}, validate_default=True)
    """The algorithm's parameters. What is given is fixed, a list is searched, and the rest is tuned."""
    validation: Validation = Validation()
    shards: Annotated[int, Field(ge=1, le=4096)] | None = None
    """Row shards of the map-reduce; by size if omitted."""
    time_limit: Annotated[float, Field(gt=0, le=30 * 86_400)] = 3600
    """Seconds. At the limit the best model so far is kept, with a warning."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    @model_validator(mode="before")
    @classmethod
    def _nested_fields_are_in_place(cls, given: Any) -> Any:
        homes: dict[str, list[type[Record]]] = {
            "validation": [Validation],
            "measure_params": [MeasureParams],
            "params": [algorithm.params for algorithm in ALGORITHMS.values()],
        }
        for name in given.keys() - cls.model_fields.keys() if isinstance(given, dict) else ():
            for home, shapes in homes.items():
                if any(name in shape.model_fields for shape in shapes):
                    raise ValueError(f"""Unknown field {name!r}. It belongs in {home}: "{home}": {{"{name}": …}}.""")
        return given

    @model_validator(mode="after")
    def _names_one_class(self) -> Self:
        if self.positive_label is not None and self.negative_label is not None:
            raise ValueError("Give either positive_label or negative_label: the other side is every other class.")
        return self

    @field_validator("params", mode="before")
    @classmethod
    def _of_the_algorithm(cls, value: Any, info: ValidationInfo) -> Params:
        return ALGORITHMS[info.data.get("algorithm", "smlm")].params.model_validate({} if value is None else value)
