"""Fitting the encoder to the training rows. No label is read."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from measurefit.arrays import Floats, mean_and_std
from measurefit.encoding.blocks import Category, MissingFlag, Numbers, Text, Vector
from measurefit.encoding.dates import AsOf, date_quantities, unaged_notices
from measurefit.encoding.encoder import Encoder
from measurefit.encoding.quantities import Quantity, measure_quantities
from measurefit.encoding.words import words_of
from measurefit.privacy import FEWEST_ROWS, rounded_quantiles, roundest
from measurefit.problems import Notice
from measurefit.specification.params import SharedParams
from measurefit.tables.batch import Batch, numbers_in, vectors_in, words_in
from measurefit.tables.labelled_rows import SAMPLE_CELLS, LabelledRows, concatenate_batches
from measurefit.tables.schema import Column
from measurefit.training.ranges import may_have_outliers, range_without_outliers, rounded_outwards

MOST_LEVELS = 1_000
MOST_COUNTED = 100_000
MOST_WORDS = 20_000
WIDEST_DENSE_VECTOR = 256
"""A vector no wider than this is a row of numbers that was merely stored as a vector, and is read as one."""
FARTHEST_ENTRY = 100.0
"""In a wider vector, an entry counts as at most this many times the usual size of its index."""


def fit_encoder(
    source: LabelledRows, sample: Batch, columns: Sequence[Column], params: SharedParams, as_of: AsOf
) -> tuple[Encoder, list[Notice]]:
    """Medians and words come from the sample. Levels come from all rows, because a rare one may be the event."""
    numbers, dates, categories, texts, vectors = (
        [column for column in columns if column.type == kind]
        for kind in ("number", "datetime", "category", "text", "vector")
    )
    date_names = [column.name for column in dates]
    narrow = [column for column in vectors if (column.width or 0) <= WIDEST_DENSE_VECTOR + 1]  # LIBSVM counts from 1
    quantities = [
        *(Quantity(column.name) for column in numbers),
        *date_quantities(sample, date_names, as_of),
        *(Quantity(column.name, "entry", index) for column in narrow for index in range(column.width or 0)),
    ]
    levels = count_levels(source.batches(categories), categories) if categories else {}
    fitted = [category for name, counts in levels.items() if (category := fit_category(name, counts)).levels]
    used = {column.name for column in columns}
    encoder = Encoder(
        fit_numbers(source, sample, quantities, params, as_of),
        [MissingFlag(column.name) for column in (*numbers, *dates) if column.missing],
        fitted,
        [text for column in texts if len(text := fit_text(sample, column.name))],
        [vector for c in vectors if c not in narrow and (vector := fit_vector(source, c, scale=params.scale))],
        [column.name for column in source.table.info.columns if column.name not in used],
    )
    return encoder, level_notices(levels, fitted) + unaged_notices(date_names, as_of)


def level_notices(levels: dict[str, Counter[str]], fitted: list[Category]) -> list[Notice]:
    capped = [
        Notice(
            code="capped_category",
            message=f"{category.column!r} has too many values to weigh each. Its {len(category.levels):,} commonest "
            'are kept, and the rest count as "other".',
            column=category.column,
        )
        for category in fitted
        if len(category.levels) == MOST_LEVELS < len(levels[category.column])
    ]
    return capped + [
        Notice(
            code="id_column", message=f"No value of {name!r} is in {FEWEST_ROWS} rows, so it is left out.", column=name
        )
        for name in sorted(levels.keys() - {category.column for category in fitted})
    ]


def fit_numbers(
    source: LabelledRows, sample: Batch, quantities: list[Quantity], params: SharedParams, as_of: AsOf
) -> Numbers:
    ordered = np.sort(measure_quantities(quantities, sample, as_of.moment), axis=1)
    counts = np.count_nonzero(~np.isnan(ordered), axis=1)
    known = [values[:count] for values, count in zip(ordered, counts, strict=True)]
    columns = {column.name: column for column in source.table.info.columns}

    def extremes_and_spread(quantity: Quantity, values: Floats) -> tuple[float | None, ...]:
        if quantity.kind == "value":
            column = columns[quantity.column]
            return column.min, column.max, column.std
        return (values[0], values[-1], mean_and_std(values)[1]) if len(values) else (None, None, None)

    low, high, spreads = np.nan_to_num(np.array([*map(extremes_and_spread, quantities, known)], float).reshape(-1, 3).T)
    suspects = np.flatnonzero(may_have_outliers(ordered, counts, low, high)).tolist() if params.scale else []
    # A lone outlier is unlikely to be in a sample, so these number columns are read whole.
    unread = [place for place in suspects if quantities[place].kind == "value" and sample.rows < len(source)]
    whole = zip(unread, sorted_columns(source, [columns[quantities[place].column] for place in unread]), strict=True)
    for place, values in chain(whole, ((place, known[place]) for place in set(suspects) - set(unread))):
        ends = range_without_outliers(values)
        if ends != (values[0], values[-1]):
            (low[place], high[place]), spreads[place] = ends, mean_and_std(values.clip(*ends))[1]
    low, high = rounded_outwards(low, high)
    medians = rounded_quantiles(ordered, counts, np.array([0.5]))[:, 0]
    medians = np.where(counts > 0, medians.clip(low, high), roundest(low, high))
    # The median, because shards hold float32: the mean of a column with a long tail would round the rest away.
    origins = medians if params.scale and params.fit_intercept else np.zeros_like(medians)
    spans = np.where(params.scale & (spreads > 0), spreads, 1.0)
    return Numbers(quantities, medians, origins, spans, low, high, as_of).take(np.flatnonzero(spreads > 0))


def sorted_columns(source: LabelledRows, columns: Sequence[Column]) -> Iterator[Floats]:
    """Each column's values, read as many columns at a time as a sample has cells."""
    step = max(SAMPLE_CELLS // len(source), 1)
    for some in (columns[start : start + step] for start in range(0, len(columns), step)):
        batch = concatenate_batches(list(source.batches(some)))
        for values in (numbers_in(batch, column.name) for column in some):
            yield np.sort(values[~np.isnan(values)])


def count_levels(batches: Iterable[Batch], columns: Sequence[Column]) -> dict[str, Counter[str]]:
    levels: dict[str, Counter[str]] = {column.name: Counter() for column in columns}
    for batch in batches:
        for name, counts in levels.items():
            cells = words_in(batch, name)
            seen = np.bincount(cells.codes[cells.codes >= 0])
            for code in np.flatnonzero(seen).tolist():
                counts[cells.values[code]] += int(seen[code])
            if len(counts) > MOST_COUNTED:
                levels[name] = Counter(dict(counts.most_common(MOST_COUNTED // 2)))
    return levels


def commonest(counts: Counter[str], most: int) -> list[str]:
    """Sorted, with ties settled by spelling, so that the order of the rows does not matter."""
    frequent = sorted((-count, value) for value, count in counts.items() if count >= FEWEST_ROWS)
    return sorted(value for _, value in frequent[:most])


def fit_category(column: str, counts: Counter[str]) -> Category:
    return Category(column, commonest(counts, MOST_LEVELS))


def fit_text(sample: Batch, column: str) -> Text:
    cells = words_in(sample, column)
    texts = (cells.values[code] for code in cells.codes.tolist() if code >= 0)
    return Text(column, commonest(Counter(chain.from_iterable(map(words_of, texts))), MOST_WORDS))


def fit_vector(source: LabelledRows, column: Column, *, scale: bool) -> Vector | None:
    """An index is scaled by the geometric mean of its sizes, so 0/1 entries stay 0/1, as levels do."""
    counts, log_sizes, low, high = np.zeros((4, column.width or 0))
    for batch in source.batches([column]):
        cells = vectors_in(batch, column.name)
        present = np.abs(cells.values) > 0
        indices, values = cells.indices[present], cells.values[present].astype(float)
        counts += np.bincount(indices, minlength=len(counts))
        log_sizes += np.bincount(indices, np.log(np.abs(values)), len(counts))
        np.minimum.at(low, indices, values)
        np.maximum.at(high, indices, values)
    if not len(seen := np.flatnonzero(counts)):
        return None
    usual = np.exp(log_sizes[seen] / counts[seen]).clip(1e-300, 1e300)
    spans = roundest(0.9 * usual, 1.1 * usual) if scale else np.ones(len(seen))
    reach = FARTHEST_ENTRY * spans if scale else np.inf
    ends = rounded_outwards(np.maximum(low[seen], -reach), np.minimum(high[seen], reach))
    return Vector(column.name, seen.astype(np.int32), spans, *ends)
