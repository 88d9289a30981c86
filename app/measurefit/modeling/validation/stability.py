"""How firm a model's choice of columns is. Among many columns and few rows, others often do as well."""

import numpy as np

from measurefit.arrays import Integers
from measurefit.modeling.encoding.encoder import Encoder
from measurefit.modeling.search import Choice, Search

FEWEST_FOLDS = 3


def column_stability(search: Search, choice: Choice, encoder: Encoder, used: Integers) -> dict[str, float]:
    """For each column behind the features `used`, the share of the tuning folds whose own model read it too."""
    chosen, owners = search.chosen(choice), encoder.feature_columns()
    folds = next((tried.features for tried in search.histories[choice] if tried.candidate == chosen), [])
    if len(folds) < FEWEST_FOLDS:
        return {}
    counts = np.bincount(np.concatenate([np.unique(owners[each]) for each in folds]), minlength=owners.max() + 1)
    return {encoder.column_names[column]: float(counts[column] / len(folds)) for column in np.unique(owners[used])}
