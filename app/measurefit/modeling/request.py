"""What a user asks for: the target, the measure, the algorithm's parameters and the validation."""

from dataclasses import MISSING, fields
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import (
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from measurefit.learn.measures import MEASURES, Measure
from measurefit.modeling.lp_mkl.params import LpMklParams
from measurefit.modeling.moments import DateOrName
from measurefit.modeling.smlm.params import SmlmParams
from measurefit.problems import InputError, Record, one_of

Label: TypeAlias = StrictBool | StrictInt | StrictFloat | StrictStr
Algorithm: TypeAlias = Literal["smlm", "lp_mkl"]
MeasureName: TypeAlias = Annotated[str, one_of(MEASURES)]
Params: TypeAlias = SmlmParams | LpMklParams

PARAMS: dict[str, type[Params]] = {"smlm": SmlmParams, "lp_mkl": LpMklParams}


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


class MeasureParams(Record):
    """The numbers of a measure that has some."""

    beta: Annotated[float, Field(ge=0.01, le=100)] | None = None
    """`fbeta`: recall matters this many times as much as precision."""
    k: Annotated[int, Field(ge=1, le=2**53)] | None = None
    """`precision_at_k`, `recall_at_k`: how many rows are flagged, in a table of the training table's size."""
    share: Annotated[float, Field(gt=0, lt=1)] | None = None
    """In place of `k`: the share of rows that are flagged."""
    miss_cost: Annotated[float, Field(ge=1e-6, le=1e12)] | None = None
    """`cost`: the price of a positive row that is not flagged."""
    false_alarm_cost: Annotated[float, Field(ge=1e-6, le=1e12)] | None = None
    """`cost`: the price of a negative row that is flagged; 1 if omitted."""

    def measure(self, name: str, rows: int) -> Measure:
        """The named measure with these numbers, for a table of so many rows."""
        numbers = self.model_dump(exclude_none=True)
        wanted = {field.name: field.default for field in fields(MEASURES[name]) if field.init}
        if "share" in wanted and "share" not in numbers and "k" in numbers:
            numbers["share"] = numbers.pop("k") / rows
        if extra := numbers.keys() - wanted.keys():
            raise InputError(f"measure_params.{min(extra)} has no meaning here, for the measure {name!r}. Remove it.")
        if absent := {key for key, default in wanted.items() if default is MISSING} - numbers.keys():
            raise InputError(f"The measure {name!r} needs measure_params.{min(absent).replace('share', 'k')}.")
        if numbers.get("share", 0) >= 1:
            raise InputError(f"measure_params.k is {self.k:,}, which flags all of the {rows:,} rows. Give a smaller k.")
        return MEASURES[name](**numbers)


class TrainingRequest(Record):
    target: str
    """The column to predict."""
    algorithm: Algorithm = "smlm"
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
            "params": [*PARAMS.values()],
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
        return PARAMS[info.data.get("algorithm", "smlm")].model_validate({} if value is None else value)
