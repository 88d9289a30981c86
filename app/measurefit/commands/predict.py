"""measurefit predict"""

import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from measurefit.commands.console import show_warnings
from measurefit.commands.flags import from_flags
from measurefit.commands.output import replacing
from measurefit.modeling.model import Model
from measurefit.modeling.predictions import Rule
from measurefit.service.settings import read_settings
from measurefit.tables.schema import ReadOptions, Source


def predict(model_file: Path, files: Sequence[Path], out: Path | None, flags: Mapping[str, Any]) -> None:
    options, rule, limits = from_flags(ReadOptions, flags), from_flags(Rule, flags), read_settings().limits
    model = Model.from_bytes(model_file.read_bytes(), limits)
    with nullcontext(sys.stdout.buffer) if out is None else replacing(out, [model_file, *files]) as csv:
        predictions = model.predict_files([Source(file, file.name) for file in files], options, limits, rule)
        show_warnings(predictions.warnings)
        csv.writelines(predictions.csv())
        csv.flush()
