"""measurefit export"""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from measurefit.commands.flags import from_flags
from measurefit.commands.output import replacing
from measurefit.exports import ExportOptions, export
from measurefit.model.file import read_model
from measurefit.service.settings import read_settings


def export_file(model_file: Path, out: Path | None, flags: Mapping[str, Any]) -> None:
    options = from_flags(ExportOptions, flags)
    content = export(read_model(model_file.read_bytes(), read_settings().limits), options)
    if out is None and options.format == "sql":
        sys.stdout.buffer.write(content)
        return
    with replacing(out or model_file.with_suffix(f".{options.format}"), [model_file]) as file:
        file.write(content)
