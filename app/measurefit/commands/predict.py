"""measurefit predict"""

import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from measurefit.commands.console import show_warnings
from measurefit.commands.flags import from_flags
from measurefit.commands.output import replacing
from measurefit.model.file import read_model
from measurefit.service.settings import read_settings
from measurefit.specification.predict_options import PredictOptions
from measurefit.tables.schema import ReadOptions, SourceFile


def predict(model_file: Path, files: Sequence[Path], out: Path | None, flags: Mapping[str, Any]) -> None:
    read_options, options = from_flags(ReadOptions, flags), from_flags(PredictOptions, flags)
    sources, limits = [SourceFile(file, file.name) for file in files], read_settings().limits
    model = read_model(model_file.read_bytes(), limits)
    with nullcontext(sys.stdout.buffer) if out is None else replacing(out, [model_file, *files]) as csv:
        predictions = model.predict_files(sources, read_options, limits, options)
        show_warnings(predictions.warnings)
        csv.writelines(predictions.csv())
        csv.flush()
