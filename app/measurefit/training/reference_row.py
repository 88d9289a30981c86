"""The reference row: a typical value for each column. A model's reasons are measured against it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from measurefit.arrays import Floats
from measurefit.encoding.calendar import DAY, calendar_part
from measurefit.encoding.encoder import Encoder
from measurefit.privacy import rounded_quantiles
from measurefit.tables.batch import Batch, numbers_in
from measurefit.tables.cells.dates import spell_date
from measurefit.tables.schema import Column


def reference_row(encoder: Encoder, columns: Sequence[Column], rows: int, sample: Batch) -> dict[str, Any]:
    """Raw values: each number's and date's median, each category's commonest value, no text and no vector entries.

    A column that is mostly missing is missing. `columns` need their profiles, which count `rows` rows.
    """
    numbers = encoder.numbers
    fills = {each.column: fill for each, fill in zip(numbers.quantities, numbers.fill.tolist(), strict=True)}

    def value(column: Column) -> Any:
        if column.type == "category":
            return column.top[0].value if column.top and column.top[0].rows >= column.missing else None
        if column.type in ("text", "vector") or 2 * column.missing > rows:
            return None
        values = numbers_in(sample, column.name)
        if column.type == "datetime":
            return spell_date(_median(values // DAY) // 1 * DAY + _median(calendar_part("hour", values)) // 1 * 3600)
        return fills[column.name] if column.name in fills else _median(values)

    return {column.name: value(column) for column in columns}


def _median(values: Floats) -> float:
    count = np.count_nonzero(~np.isnan(values))
    return float(rounded_quantiles(np.sort(values)[None], np.array([count]), np.array([0.5]))[0, 0]) if count else 0.0
