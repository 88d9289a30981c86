"""Pages that need nothing but themselves, and may load nothing else."""

import base64
import hashlib
from functools import cache
from typing import Any, NamedTuple

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from measurefit.model.algorithms import ALGORITHMS
from measurefit.report import wording

FILTERS = ("clipped", "figure", "percent", "brief", "counted", "odds_change", "measure_title", "measure_terms")


class Html(NamedTuple):
    text: str
    policy: str
    """Its Content-Security-Policy, which the page also holds, so that a saved copy keeps it."""


def render(package: str, name: str, /, *, scripted: bool = False, **values: Any) -> Html:
    """The template `name`.html of a package, with `name`.css and, if it is scripted, `name`.js written into it."""
    templates = _templates(package)
    style = _asset(package, "base.css") + _asset(package, f"{name}.css")
    script = _asset(package, f"{name}.js") if scripted else ""
    policy = f"default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src {_hash(style)}"
    if scripted:
        policy += f"; script-src {_hash(script)}; connect-src 'self'"
    page = templates.get_template(f"{name}.html")
    return Html(page.render(values, style=Markup(style), script=Markup(script), policy=policy), policy)


@cache
def _templates(package: str) -> Environment:
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("measurefit.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {name: getattr(wording, name) for name in FILTERS}
    templates.globals |= {"ALGORITHMS": ALGORITHMS, "MEANINGS": wording.MEANINGS}
    return templates


@cache
def _asset(package: str, name: str) -> str:
    templates = _templates(package)
    assert templates.loader is not None
    return templates.loader.get_source(templates, name)[0]


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
