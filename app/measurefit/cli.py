"""The `measurefit` command's flags. Each command imports its work only when it runs, so that the others stay light."""

import os
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperGroup

from measurefit.problems import InputError
from measurefit.service.errors import Unavailable
from measurefit.service.processes.start_up import rare_garbage_collection


class _PlainErrors(TyperGroup):
    """Shows an expected error of any command as one line, with no traceback."""

    def invoke(self, context: Any) -> Any:
        try:
            return super().invoke(context)
        except BrokenPipeError:
            raise  # Typer ends quietly on this one, as `| head` expects.
        except (InputError, Unavailable, OSError, MemoryError) as error:
            from measurefit.commands.console import printable

            typer.echo(f"Error: {printable(str(error)) or 'Out of memory.'}", err=True)
            raise typer.Exit(1) from None


app = typer.Typer(cls=_PlainErrors, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _reading_option(meaning: str) -> Any:
    return Option(help=meaning, rich_help_panel="Reading the file (detected if omitted)")


def _validation_option(meaning: str, **checks: Any) -> Any:
    return Option(help=meaning, rich_help_panel="Validation", **checks)


Files = Annotated[list[Path], Argument(exists=True, dir_okay=False, help="Several must have the same columns.")]
DataDir = Annotated[Path | None, Option(help="Where the service keeps its files.", show_default="./measurefit-data")]
Format = Annotated[str | None, _reading_option("Such as csv, parquet or libsvm.")]
Delimiter = Annotated[str | None, _reading_option("What separates cells.")]
Decimal = Annotated[str | None, _reading_option("The decimal mark.")]
Encoding = Annotated[str | None, _reading_option("Of a file that is not UTF-8, such as windows-1252.")]
Header = Annotated[bool | None, _reading_option("Whether the first row names the columns.")]
Sheet = Annotated[str | None, _reading_option("Of a workbook.")]
Missing = Annotated[str | None, _reading_option("More spellings of a missing value, separated by commas.")]
DateOrder = Annotated[str | None, _reading_option("The order of day and month, such as dmy.")]
Types = Annotated[str | None, _reading_option("Such as zip:category,notes:text.")]


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(version("measurefit"))
        raise typer.Exit


@app.callback()
def main(
    _: Annotated[bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")] = False,
) -> None:
    """Small, readable classifiers, fitted to the measure that they are judged on."""
    # Jobs have threads of their own, and libraries that started more would fight them for the cores.
    # The libraries read these once, as they are imported.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[name] = "1"


@app.command()
def serve(
    host: Annotated[str, Option(help="Any address but loopback needs MEASUREFIT_API_KEYS.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    data_dir: DataDir = None,
) -> None:
    """Run the API. With no broker set, it also trains."""
    with rare_garbage_collection():
        from measurefit.commands.serve import serve

    serve(host, port, data_dir)


@app.command()
def worker(
    concurrency: Annotated[
        int | None, Option(min=1, help="How many tasks it computes at once.", show_default="the cores")
    ] = None,
    data_dir: DataDir = None,
) -> None:
    """Run a node of a cluster: a job runner and a Celery worker."""
    with rare_garbage_collection():
        from measurefit.commands.worker import worker

    worker(concurrency, data_dir)


@app.command()
def train(
    context: typer.Context,
    files: Files,
    target: Annotated[str, Option(help="The column to predict.")],
    out: Annotated[Path, Option(dir_okay=False, help="The model file to write.")] = Path("model.measurefit"),
    algorithm: Annotated[str | None, Option(help="smlm or lp_mkl.", show_default="smlm")] = None,
    measure: Annotated[str | None, Option(help="Such as f1, auroc or recall_at_k.", show_default="f1")] = None,
    measure_params: Annotated[str | None, Option(help="""The measure's numbers as JSON: '{"beta": 2}'.""")] = None,
    positive_label: Annotated[str | None, Option(help="The class to find.")] = None,
    negative_label: Annotated[str | None, Option(help="Or find every class but this one.")] = None,
    ignore: Annotated[list[str] | None, Option(help="A column that is no feature. Repeat it for more.")] = None,
    keep: Annotated[list[str] | None, Option(help="A column to use although it looks like an id.")] = None,
    id_column: Annotated[str | None, Option(help="No feature, and echoed in predictions.")] = None,
    as_of: Annotated[str | None, Option(help="A date column or a date. Other dates become ages up to it.")] = None,
    params: Annotated[str | None, Option(help="""The algorithm's parameters as JSON: '{"C": [1, 10]}'.""")] = None,
    param: Annotated[list[str] | None, Option(help="One parameter, such as C=10 or basis=linear.")] = None,
    max_columns: Annotated[int | None, Option(help="SMLM reads at most this many columns.")] = None,
    shards: Annotated[int | None, Option(help="Row shards.", show_default="by size")] = None,
    time_limit: Annotated[float | None, Option(help="Seconds; the best model by then is kept.")] = None,
    seed: Annotated[int | None, Option(help="Of the splits.", show_default="0")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the model's whole summary as JSON.")] = False,
    validation: Annotated[str | None, _validation_option("auto, cv, holdout or none.")] = None,
    folds: Annotated[int | None, _validation_option("For cv.")] = None,
    fraction: Annotated[float | None, _validation_option("The share of rows that a holdout tests on.")] = None,
    validation_file: Annotated[Path | None, _validation_option("Rows to make choices on.", exists=True)] = None,
    test_file: Annotated[Path | None, _validation_option("Rows to measure on.", exists=True)] = None,
    group_column: Annotated[str | None, _validation_option("Rows that share a value stay together.")] = None,
    time_column: Annotated[str | None, _validation_option("Train on earlier rows, and test on later ones.")] = None,
    ordered: Annotated[bool | None, _validation_option("The same, where the rows are in time order.")] = None,
    format: Format = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    header: Header = None,
    sheet: Sheet = None,
    missing: Missing = None,
    date_order: DateOrder = None,
    types: Types = None,
) -> None:
    """Train a model on a file, without a server."""
    from measurefit.commands.train import train

    train(files, out, context.params, as_json)


@app.command()
def predict(
    context: typer.Context,
    model: Annotated[Path, Argument(exists=True, dir_okay=False, help="From `train`, or a service's export.")],
    files: Files,
    out: Annotated[Path | None, Option(dir_okay=False, help="The CSV to write.", show_default="stdout")] = None,
    threshold: Annotated[float | None, Option(help="Flag rows from this probability up.")] = None,
    top_k: Annotated[int | None, Option(help="Flag this many rows.")] = None,
    explain: Annotated[int | None, Option(help="Add this many of each row's largest reasons.")] = None,
    as_of: Annotated[str | None, Option(help="The date that ages are counted to.", show_default="now")] = None,
    format: Format = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    header: Header = None,
    sheet: Sheet = None,
    missing: Missing = None,
    date_order: DateOrder = None,
    types: Types = None,
) -> None:
    """Score a file with a model file, as CSV."""
    from measurefit.commands.predict import predict

    predict(model, files, out, context.params)


@app.command()
def report(
    model: Annotated[Path, Argument(exists=True, dir_okay=False, help="From `train`, or a service's export.")],
    out: Annotated[Path, Option(dir_okay=False, help="The page to write.")] = Path("report.html"),
) -> None:
    """Write a model's report, as one page that needs no other file."""
    from measurefit.commands.report import report

    report(model, out)


@app.command()
def export(
    context: typer.Context,
    model: Annotated[Path, Argument(exists=True, dir_okay=False, help="A model file.")],
    format: Annotated[str, Option(help="sql or onnx.")],
    out: Annotated[Path | None, Option(dir_okay=False, show_default="stdout for SQL, or MODEL.onnx")] = None,
    dialect: Annotated[str | None, Option(help="sqlite or postgres.", show_default="sqlite")] = None,
    table: Annotated[str | None, Option(help="What the SQL reads.", show_default="data")] = None,
    keep: Annotated[str | None, Option(help="More columns for the SQL to return, separated by commas.")] = None,
    as_of: Annotated[str | None, Option(help="The date that the SQL counts ages to.", show_default="now")] = None,
    training_rows: Annotated[bool, Option("--training-rows", help="Allow an export that holds them.")] = False,
) -> None:
    """Write a model as one SQL query, or as ONNX."""
    from measurefit.commands.export import export_file

    export_file(model, out, context.params)


@app.command()
def example() -> None:
    """Print the made-up table of customers that the manual's examples use."""
    from measurefit.service.example import example_csv

    typer.echo(example_csv(), nl=False)


@app.command()
def demo() -> None:
    """Take a real table through a temporary service, with both algorithms."""
    from measurefit.commands.demo import demo

    demo()
