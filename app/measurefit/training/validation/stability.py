"""How firm a model's choice of columns is. Among many columns and few rows, others often do as well."""

from collections import Counter

from measurefit.arrays import Integers
from measurefit.encoding.encoder import Encoder
from measurefit.training.search import Search, Selection

FEWEST_FOLDS = 3


def column_stability(search: Search, selection: Selection, encoder: Encoder, used: Integers) -> dict[str, float]:
    """For each column behind the features `used`, the share of the tuning folds whose own model read it too."""
    chosen = search.chosen(selection)
    folds = next((result.features for result in search.histories[selection] if result.candidate == chosen), [])
    if len(folds) < FEWEST_FOLDS:
        return {}
    counts = Counter(column for features in folds for column in encoder.columns_read(features))
    return {column: counts[column] / len(folds) for column in encoder.columns_read(used)}
