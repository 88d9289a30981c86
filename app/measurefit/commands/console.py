"""What commands show: progress, warnings and a model's summary. Results go to stdout, and the rest to stderr."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

from measurefit.metrics.estimate import spelled
from measurefit.model.summary import ModelSummary
from measurefit.problems import Notice

MAX_COLUMNS_SHOWN = 20
BASELINES = {"trivial": "The trivial rule", "logistic_regression": "Logistic regression"}

# Without markup, a column named "[bold]" is printed as it is.
stdout = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
stderr = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def printable(text: str) -> str:
    """Text from a user's file, without the control characters that a terminal would obey."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


@contextmanager
def progress_bar(stage: str) -> Iterator[Callable[[str, float], None]]:
    """Gives a function to call with each stage and fraction."""
    columns = TextColumn("{task.description:<16}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=stderr, redirect_stdout=False) as bar:
        task = bar.add_task(stage, total=1)
        yield lambda stage, fraction: bar.update(task, description=stage, completed=fraction)
        bar.update(task, description="done", completed=1)


def show_warnings(notices: Iterable[Notice]) -> None:
    for notice in notices:
        stderr.print(f"Warning: {printable(notice.message)}", style="yellow")


def show_model(model: ModelSummary) -> None:
    _show_headline(model)
    _show_metrics(model)
    _show_columns(model)
    show_warnings(model.warnings)


def _show_headline(model: ModelSummary) -> None:
    goal = f"{len(model.classes)} classes" if model.positive_label is None else repr(model.positive_label)
    headline = f"{model.algorithm} for {model.measure}: finds {goal} in {model.target!r}, from {model.rows:,} rows."
    stdout.print(printable(headline), style="bold")


def _show_metrics(model: ModelSummary) -> None:
    if model.metrics:
        table = Table(f"held out ({model.validation.method})", "value", "95% interval", box=None, padding=(0, 2))
        for name, estimate in model.metrics.items():
            interval = f"{spelled(estimate.low)} to {spelled(estimate.high)}"
            table.add_row(name, spelled(estimate.value), interval, style="bold" if name == model.measure else None)
        stdout.print(table)
    if periods := [spelled(each[model.measure]) for each in model.validation.periods if model.measure in each]:
        stdout.print(f"By period, oldest first, {model.measure} is {', '.join(periods)}.")
    for baseline in model.baselines:
        stdout.print(
            f"{BASELINES[baseline.name]} has {model.measure} {spelled(baseline.metric.value)} on the same rows. "
            f"This model differs by {baseline.difference}."
        )


def _show_columns(model: ModelSummary) -> None:
    used = model.columns_used
    more = f" and {len(used) - MAX_COLUMNS_SHOWN:,} more" if len(used) > MAX_COLUMNS_SHOWN else ""
    stdout.print(printable(f"Columns used: {', '.join(used[:MAX_COLUMNS_SHOWN]) or 'none'}{more}"))
    if unstable := [name for name in used[:MAX_COLUMNS_SHOWN] if model.stability.get(name, 1) <= 0.5]:
        stdout.print(printable(f"Chosen in half of the folds or fewer: {', '.join(unstable)}"))
