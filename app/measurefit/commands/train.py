"""measurefit train"""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from measurefit.commands.console import progress_bar, show_model, show_warnings, stderr
from measurefit.commands.flags import from_flags, given
from measurefit.commands.output import replacing
from measurefit.learn.executor import Monitor
from measurefit.limits import Limits
from measurefit.model.file import write_model
from measurefit.problems import InputError
from measurefit.service.settings import read_settings
from measurefit.service.validation_messages import validated
from measurefit.tables.dataset.ingest import ingest
from measurefit.tables.dataset.stored import StoredTable
from measurefit.tables.schema import ReadOptions, SourceFile
from measurefit.training.pipeline import train as train_model
from measurefit.training.problem import Tables, check_request
from measurefit.training.request import TrainingRequest, Validation
from measurefit.training.sharding import local_executor


class _BarMonitor(Monitor):
    def __init__(self, deadline: float, show: Callable[[str, float], None]) -> None:
        super().__init__(deadline)
        self._show = show

    def report(self, stage: str, fraction: float) -> None:
        self._show(stage, fraction)


def train(files: Sequence[Path], out: Path, flags: Mapping[str, Any], as_json: bool) -> None:
    settings, options = read_settings(), from_flags(ReadOptions, flags)
    held_out = {role: Path(file) for role in ("validation", "test") if (file := flags[f"{role}_file"])}
    request = _request(flags, held_out)
    files_by_role = {"train": files} | {role: [file] for role, file in held_out.items()}
    with (
        replacing(out, [*files, *held_out.values()]) as model_file,
        TemporaryDirectory(prefix="measurefit-") as scratch,
        progress_bar("reading") as show,
    ):
        folder, limits = Path(scratch), settings.limits
        by_role = {role: _read_table(paths, options, limits, folder / role) for role, paths in files_by_role.items()}
        tables = Tables(**by_role)
        check_request(request, tables, limits)
        monitor = _BarMonitor(time.time() + request.time_limit, show)
        model = train_model(request, tables, limits, monitor, local_executor(tables, folder, settings.threads))
        model_file.write(write_model(model))
    if as_json:
        print(model.summary.model_dump_json(by_alias=True, indent=2))
    else:
        show_model(model.summary)
    stderr.print(f"Wrote {out}")
    if model.holds_training_rows:
        stderr.print("The model file holds training rows, so guard it as you do the data.")


def _read_table(files: Sequence[Path], options: ReadOptions, limits: Limits, parquet: Path) -> StoredTable:
    info = ingest([SourceFile(file, file.name) for file in files], options, limits, parquet)
    show_warnings(info.warnings)
    return StoredTable(parquet.name, info, lambda: parquet)


def _request(flags: Mapping[str, Any], held_out: Mapping[str, Path]) -> TrainingRequest:
    validation = given(Validation, {**flags, "method": flags["validation"]})
    validation |= {f"{role}_dataset_id": file.name for role, file in held_out.items()}
    fields = given(TrainingRequest, flags) | {"validation": validation, "params": _params(flags)}
    if "measure_params" in fields:
        fields["measure_params"] = _json_or_text(flags["measure_params"])
    return validated(TrainingRequest, fields)


def _params(flags: Mapping[str, Any]) -> dict[str, Any]:
    params = _json_or_text(flags["params"] or "{}")
    if not isinstance(params, dict):
        raise InputError("""--params must be a JSON object, such as '{"C": 10}'.""")
    for setting in flags["param"] or ():
        name, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"--param takes NAME=VALUE, such as C=10, and got {setting!r}.")
        params[name] = _json_or_text(text)
    return params if flags["max_columns"] is None else params | {"max_columns": flags["max_columns"]}


def _json_or_text(text: str) -> Any:
    """JSON, or else the text itself, so that a word needs no quotes."""
    try:
        return json.loads(text)
    except ValueError:
        return text
