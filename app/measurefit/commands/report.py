"""measurefit report"""

from pathlib import Path

from measurefit.commands.output import replacing
from measurefit.model.file import read_model
from measurefit.report.page import render_report
from measurefit.service.settings import read_settings


def report(model_file: Path, out: Path) -> None:
    model = read_model(model_file.read_bytes(), read_settings().limits)
    with replacing(out, [model_file]) as page:
        page.write(render_report(model, model_file.name).text.encode(errors="replace"))
