"""The fields of an earlier model file, as those of today's. An upgraded model gives the answers that it always did."""

from collections.abc import Callable
from typing import Any

import numpy as np

from measurefit.arrays import Floats
from measurefit.encoding.blocks import LARGEST_FEATURE


def upgrade_from_1(model: dict[str, Any], array: Callable[[str], Floats]) -> None:
    """In place. `array` reads an array of the file by its name; a field may then hold the array itself."""
    _upgrade_encoder(model, array)
    _upgrade_profiles(model, array)


def _upgrade_profiles(model: dict[str, Any], array: Callable[[str], Floats]) -> None:
    """Format 1 has the distribution of each date itself. It does not say which values were extreme, missing or rare."""
    profiles, encoder = model["profiles"], model["encoder"]
    quantiles = profiles["quantiles"] = array(profiles["quantiles"])
    counts = profiles["counts"] = array(profiles["counts"])
    dates = [place for place, column in enumerate(model["columns"]) if column["type"] == "datetime"]
    profiles["dates"] = {
        "quantities": [{"column": model["columns"][place]["name"]} for place in dates],
        "quantiles": quantiles[dates],
        "counts": counts[dates],
    }
    no_limit = np.full(len(encoder["numbers"]["quantities"]), np.inf)
    profiles["expectations"] = {
        "lowest": -no_limit,
        "highest": no_limit,
        "outliers": np.zeros((len(no_limit), 2), np.int64),
        "complete": [],
        "rare_rows": np.zeros(len(encoder["categories"]), np.int64),
        "rows": 0,
    }


def _upgrade_encoder(model: dict[str, Any], array: Callable[[str], Floats]) -> None:
    numbers = model["encoder"]["numbers"]
    sources = zip(numbers.pop("columns"), numbers.pop("parts"), strict=True)
    numbers["quantities"] = [{"column": column, "kind": part or "value"} for column, part in sources]
    numbers["as_of"] = {}
    # Format 1 has no training ranges. It cut values off only where they would overflow.
    origin, span = numbers["origin"], numbers["span"] = array(numbers["origin"]), array(numbers["span"])
    with np.errstate(over="ignore"):
        numbers["low"], numbers["high"] = origin - LARGEST_FEATURE * span, origin + LARGEST_FEATURE * span
        for vector in model["encoder"]["vectors"]:
            spans = vector["spans"] = array(vector["spans"])
            vector["low"], vector["high"] = -LARGEST_FEATURE * spans, LARGEST_FEATURE * spans
