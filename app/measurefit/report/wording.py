"""Numbers and names as a page shows them."""

import math

from measurefit.learn.measures import MEASURES
from measurefit.learn.measures.base import Measure
from measurefit.learn.measures.counts import Precision, Recall
from measurefit.metrics.estimate import spelled
from measurefit.model.summary import ModelSummary
from measurefit.specification.labels import Label, label_text

LONGEST_NAME = 120
_DESCRIBED: list[type[Measure]] = [*MEASURES.values(), Precision, Recall]
MEANINGS = {measure.name: measure.meaning for measure in _DESCRIBED}


def measure_title(name: str) -> str:
    return MEASURES[name].title if name in MEASURES else name.capitalize()


def measure_terms(summary: ModelSummary) -> str:
    """The numbers of a measure that has some."""
    params = summary.measure_params
    if params.k is not None:
        return f"top {params.k:,} of {summary.table_rows:,} rows"
    if params.share is not None:
        return f"top {percent(params.share)} of rows"
    if params.miss_cost is not None:
        return f"a miss costs {brief(params.miss_cost)}, a false alarm {brief(params.false_alarm_cost or 1)}"
    return "" if params.beta is None else f"β = {params.beta:g}"


def clipped(value: Label) -> str:
    text = label_text(value)
    return text if len(text) <= LONGEST_NAME else text[: LONGEST_NAME - 1] + "…"


def figure(value: float, sign: str = "") -> str:
    return spelled(value, sign).replace("-", "−")


def odds_change(log_odds: float) -> str:
    factor = math.exp(min(log_odds, 700))
    return "×" + brief(float(f"{factor:.2g}"))


def percent(share: float) -> str:
    """Never rounded to none or all."""
    if 0.995 <= share < 1:
        return f"{100 * share:.{min(max(-math.floor(math.log10(100 - 100 * share)), 1), 6)}f}%"
    return f"{100 * share:.2g}%" if share < 0.095 else f"{100 * share:.0f}%"


def brief(value: float) -> str:
    for size, suffix in ((1e9, "bn"), (1e6, "m"), (1e3, "k")):
        if max(size, 1e4) <= abs(value) < 1e3 * size:
            return brief(value / size) + suffix
    return f"{value + 0.0:.4g}".replace("-", "−")


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
