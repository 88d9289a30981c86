"""Fitting the encoder to the training rows. No label is read."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from measurefit.arrays import Floats
from measurefit.modeling.encoding.blocks import (
    Category,
    GapFlag,
    Numbers,
    Text,
    Vector,
    raw_numbers,
    vectors_in,
    words_in,
)
from measurefit.modeling.encoding.calendar import PARTS
from measurefit.modeling.encoding.encoder import Encoder
from measurefit.modeling.encoding.words import words_of
from measurefit.modeling.params import SharedParams
from measurefit.modeling.sources import Source
from measurefit.problems import Notice
from measurefit.tables.batch import Batch
from measurefit.tables.schema import Column

MOST_LEVELS = 1_000
FEW_LEVELS = 50
"""A column with no more keeps even the levels that occur once."""
MOST_COUNTED = 100_000
MOST_WORDS = 20_000


def fit_encoder(
    source: Source, sample: Batch, columns: Sequence[Column], params: SharedParams
) -> tuple[Encoder, list[Notice]]:
    """Medians and words come from the sample. Levels come from all rows, because a rare one may be the event."""
    numeric, categories, texts, vectors = (
        [column for column in columns if column.type in types]
        for types in (("number", "datetime"), ("category",), ("text",), ("vector",))
    )
    levels = count_levels(source.batches(categories), categories) if categories else {}
    fitted = [category for name, counts in levels.items() if (category := fit_category(name, counts)).levels]
    used = {column.name for column in columns}
    encoder = Encoder(
        fit_numbers(sample, numeric, params),
        [GapFlag(column.name) for column in numeric if column.missing],
        fitted,
        [text for column in texts if len(text := fit_text(sample, column.name))],
        [vector for column in vectors if (vector := fit_vector(source, column, scale=params.scale))],
        [column.name for column in source.table.info.columns if column.name not in used],
    )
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
    never_repeat = sorted(levels.keys() - {category.column for category in fitted})
    return encoder, capped + [
        Notice(code="id_column", message=f"No value of {name!r} repeats, so it is left out.", column=name)
        for name in never_repeat
    ]


def fit_numbers(sample: Batch, columns: Sequence[Column], params: SharedParams) -> Numbers:
    sources = [(column, part) for column in columns for part in (PARTS if column.type == "datetime" else [""])]
    names, parts = [column.name for column, _ in sources], [part for _, part in sources]
    ordered = np.sort(raw_numbers(sample, names, parts), axis=1)
    known = np.count_nonzero(~np.isnan(ordered), axis=1)
    means = [0.0 if part else column.mean or 0.0 for column, part in sources]
    medians = np.where(known > 0, ordered[np.arange(len(known)), known // 2], means).astype(float)
    spreads = np.array(
        [
            float(np.std(ordered[i, : known[i]]) if known[i] else 0) if part else column.std or 0.0
            for i, (column, part) in enumerate(sources)
        ]
    )
    # The median, because shards hold float32: the mean of a column with one huge value would round the rest away.
    origins = medians if params.scale and params.fit_intercept else np.zeros_like(medians)
    spans = np.where(params.scale & (spreads > 0), spreads, 1.0)
    return Numbers(names, parts, medians, origins, spans).take(np.flatnonzero(spreads > 0))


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


def commonest(counts: Counter[str], least: int, most: int) -> list[str]:
    """Sorted, with ties settled by spelling, so that the order of the rows does not matter."""
    frequent = sorted((-count, value) for value, count in counts.items() if count >= least)
    return sorted(value for _, value in frequent[:most])


def fit_category(column: str, counts: Counter[str]) -> Category:
    return Category(column, commonest(counts, 1 if len(counts) <= FEW_LEVELS else 2, MOST_LEVELS))


def fit_text(sample: Batch, column: str) -> Text:
    cells = words_in(sample, column)
    texts = (cells.values[code] for code in cells.codes.tolist() if code >= 0)
    return Text(column, commonest(Counter(chain.from_iterable(map(words_of, texts))), 2, MOST_WORDS))


def fit_vector(source: Source, column: Column, *, scale: bool) -> Vector | None:
    """An index is scaled by the size of its values where it has one, so 0/1 entries stay 0/1, as levels do."""
    counts: Floats = np.zeros(column.width or 0)
    sizes: Floats = np.zeros(column.width or 0)
    for batch in source.batches([column]):
        cells = vectors_in(batch, column.name)
        values = np.abs(np.nan_to_num(cells.values))
        counts += np.bincount(cells.indices, values > 0, len(counts))
        sizes += np.bincount(cells.indices, values, len(counts))
    if not len(indices := np.flatnonzero(counts)):
        return None
    spans = np.minimum(sizes[indices] / counts[indices], 1e300) if scale else np.ones(len(indices))
    return Vector(column.name, indices.astype(np.int32), spans)
