"""Finding that a table's rows are in the order of a date column, as a log's are."""

from collections.abc import Sequence

import numpy as np

from measurefit.arrays import Floats
from measurefit.tables.batch import numbers_in
from measurefit.tables.labelled_rows import LabelledRows
from measurefit.tables.schema import Column

MOST_COLUMNS, ROWS_COMPARED, FEWEST_ROWS, FEWEST_MOMENTS = 20, 400, 20, 3
MOST_DISORDER, MOST_MISSING = 0.02, 0.05
"""As shares of the pairs of rows, and of the rows. Real logs have late rows, and rows with no time."""


def sorting_dates(source: LabelledRows, columns: Sequence[Column]) -> tuple[Column, Floats] | None:
    """The date column that the rows are sorted by, oldest or newest first, and each row's time. A row with no date
    takes that of its neighbours."""
    rows = source.table.info.rows
    dates = [
        c for c in columns if c.type == "datetime" and c.distinct >= FEWEST_MOMENTS and c.missing <= MOST_MISSING * rows
    ]
    found, least = None, MOST_DISORDER
    for column in dates[:MOST_COLUMNS] if len(source) >= FEWEST_ROWS else []:
        times = np.concatenate([numbers_in(batch, column.name) for batch in source.batches([column])])
        known = np.flatnonzero(~np.isnan(times))
        if (share := disorder(times[known])) < least:
            next_known = known[np.searchsorted(known, np.arange(len(times))).clip(max=len(known) - 1)]
            found, least = (column, times[next_known]), share
    return found


def disorder(times: Floats) -> float:
    """Of the pairs of rows that differ in time, the share that stand against the commoner order."""
    some = times[:: len(times) // ROWS_COMPARED + 1]
    rising, falling = (np.count_nonzero(np.triu(later)) for later in (some[:, None] < some, some[:, None] > some))
    # A date that is nearly always the same puts few rows in any order.
    return min(rising, falling) / (rising + falling) if rising + falling > len(some) ** 2 / 8 else 1.0
