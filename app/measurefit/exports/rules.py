"""What every export takes from the model's rule, and from the way that its columns were read."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from measurefit.arrays import Floats
from measurefit.encoding.blocks import LARGEST_FEATURE, Vector
from measurefit.specification.labels import label_text
from measurefit.tables.cells.words import USUAL_MISSING, missing_spellings_of
from measurefit.tables.schema import CellFormat

LARGEST_LOGIT = 700.0
"""exp() overflows not far past this, which some engines take for an error."""


def missing_dates(form: CellFormat) -> list[str]:
    """The spellings of a missing value in a date column, in lower case."""
    return sorted({*USUAL_MISSING, *missing_spellings_of(form)})


def entry_range(vector: Vector) -> tuple[Floats, Floats]:
    """What each entry is held between, once it is divided by its span."""
    low, high = (np.clip(end / vector.spans, -LARGEST_FEATURE, LARGEST_FEATURE) for end in (vector.low, vector.high))
    return low, high


def eased(threshold: float) -> float:
    """So that a row exactly at the threshold stays flagged where another engine's exp() differs in the last bit.

    The slack is in the odds: near 1, a fixed share of the probability would span rows whose scores are far apart.
    """
    return threshold - max(1e-12 * threshold * (1 - threshold), 4 * math.ulp(threshold))


def alike(labels: Sequence[Any]) -> list[Any]:
    """Labels of one type, as a column or a tensor needs them: 3 and "not 3" are both text."""
    kinds = set(map(type, labels))
    if kinds == {int, float}:
        return [float(label) for label in labels]
    fits = len(kinds) == 1 and all(abs(label) < 2**63 for label in labels if isinstance(label, int))
    return list(labels) if fits else [label_text(label) for label in labels]
