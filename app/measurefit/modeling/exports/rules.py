"""What every export takes from the reader of cells and from the model's rule."""

import math
from collections.abc import Sequence
from typing import Any

from measurefit.modeling.encoding.blocks import Category
from measurefit.modeling.target import label_text
from measurefit.tables.cells.words import TRUTH, gaps_of, read_word
from measurefit.tables.names import fold
from measurefit.tables.schema import Form

LARGEST_LOGIT = 700.0
"""exp() overflows not far past this, which some engines take for an error."""


def caseless_spellings(form: Form) -> dict[str | None, list[str]]:
    """The spellings that are read whatever their case, by the word that they stand for. None is a gap."""
    spellings: dict[str | None, list[str]] = {}
    for spelling in sorted({*gaps_of(form), *TRUTH, "0", "1"}):
        word = read_word(spelling, form)
        if word is None or word in (form.truth or ("true", "false")):
            spellings.setdefault(word, []).append(spelling)
    return spellings


def twins(category: Category) -> list[str]:
    """The levels that only their exact spelling finds, since an earlier one differs from them in case alone."""
    return [level for level, place in category.places.items() if category.folded_places[fold(level)] != place]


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
