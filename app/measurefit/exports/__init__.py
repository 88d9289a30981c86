"""A model in forms that run elsewhere. Each format's library is imported only when that format is asked for."""

from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from measurefit.model.file import write_model
from measurefit.model.trained import Model
from measurefit.problems import InputError, Record
from measurefit.specification.as_of import DateText

Name = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]


class ExportOptions(Record):
    format: Literal["measurefit", "sql", "onnx"] = "measurefit"
    """The model file, one SQL query (SMLM only), or an ONNX graph."""
    dialect: Literal["sqlite", "postgres", "postgresql"] = "sqlite"
    """Of the SQL."""
    table: Name = "data"
    """The table or view that the SQL reads, or `schema.table`."""
    keep: Name | None = None
    """More columns for the SQL to return, such as a key, separated by commas."""
    as_of: DateText | None = None
    """The date that the SQL counts ages to. By default it is the time at which the query runs."""
    training_rows: bool = False
    """Allow an export that holds training rows, as an Lp-MKL model's file and graph do."""

    @model_validator(mode="after")
    def _fits_the_format(self) -> Self:
        if self.format != "sql" and (stray := sorted(self.model_fields_set - {"format", "training_rows"})):
            raise ValueError(f"{stray[0]} is an option of format=sql, and the format is {self.format}.")
        return self


class ExportFormat(NamedTuple):
    media_type: str
    write: Callable[[Model, ExportOptions], bytes]


def _sql(model: Model, options: ExportOptions) -> bytes:
    from measurefit.exports.sql.scores import model_query

    keep = [name.strip() for name in (options.keep or "").split(",") if name.strip()]
    moment = None if options.as_of is None else model.moment_of(options.as_of)
    return model_query(model, options.dialect.removesuffix("ql"), options.table, keep, moment).encode()


def _onnx(model: Model, _: ExportOptions) -> bytes:
    from measurefit.exports.onnx.scores import model_graph

    return model_graph(model)


FORMATS = {
    "measurefit": ExportFormat("application/zip", lambda model, _: write_model(model)),
    "sql": ExportFormat("text/plain", _sql),
    "onnx": ExportFormat("application/octet-stream", _onnx),
}


def check_training_rows(model: Model, options: ExportOptions) -> None:
    """Training rows leave only on request. SQL never holds any."""
    if options.format != "sql" and not options.training_rows and model.holds_training_rows:
        raise InputError(
            "This lp_mkl model holds training rows, and so would its export. To export it all the same, set "
            "training_rows=true (--training-rows), and guard the file as you do the data."
        )


def export(model: Model, options: ExportOptions) -> bytes:
    """Raises `InputError`, naming the column, for what the format cannot express."""
    check_training_rows(model, options)
    return FORMATS[options.format].write(model, options)
