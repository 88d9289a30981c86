"""How each column was distributed in training. Models outlive their datasets, and drift and the report need this."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from measurefit.arrays import Floats, Integers, SparseRows
from measurefit.tables.batch import Batch, Cells, Words
from measurefit.tables.names import fold
from measurefit.tables.schema import Column

SHARES = np.linspace(0, 1, 21).clip(0.01, 0.99)
MOST_LEVELS, LEAST_LEVEL_ROWS = 20, 10
OTHER, GAP = MOST_LEVELS, MOST_LEVELS + 1
BINS = MOST_LEVELS + 2


@dataclass(frozen=True)
class Profile:
    """A category by its commonest levels, and any other column by the quantiles of its cells' sizes."""

    column: Column
    quantiles: Floats
    """At `SHARES`."""
    levels: list[str]
    """Commonest first."""

    @property
    def median(self) -> float:
        return float(self.quantiles[len(SHARES) // 2])

    @property
    def edges(self) -> Floats:
        """Each bin ends at one, except the last. The first bin lies below the lowest quantile."""
        return np.unique(np.append(np.nextafter(self.quantiles[0], -np.inf), self.quantiles[2::2]))

    def count(self, cells: Cells) -> Integers:
        """How many cells fall in each bin: a level or a range, then `OTHER` and `GAP`."""
        if self.column.type == "category" and isinstance(cells, Words):
            places = {level: place for place, level in enumerate(self.levels)}
            folded = {fold(level): place for level, place in reversed(places.items())}
            by_code = [places[word] if word in places else folded.get(fold(word), OTHER) for word in cells.values]
            bins = np.array([*by_code, GAP])[cells.codes]
        else:
            values = sizes(cells)
            bins = np.where(np.isnan(values), GAP, np.searchsorted(self.edges, values))
        return np.bincount(bins, minlength=BINS)


@dataclass(frozen=True)
class Profiles:
    """An entry for each of the model's columns, in their order. Arrays keep a wide model quick to load."""

    quantiles: Floats
    levels: list[list[str]]
    counts: Integers
    """columns × bins, of a random sample of the training table."""

    def __post_init__(self) -> None:
        width = len(self.levels)
        if (self.quantiles.shape, self.counts.shape) != ((width, len(SHARES)), (width, BINS)):
            raise ValueError("the columns' profiles differ in shape")
        if not np.isfinite(self.quantiles).all() or max(map(len, self.levels), default=0) > MOST_LEVELS:
            raise ValueError("a column's profile is out of range")

    def of(self, columns: Sequence[Column]) -> list[Profile]:
        return [Profile(*parts) for parts in zip(columns, self.quantiles, self.levels, strict=True)]


def profile_columns(sample: Batch, columns: Sequence[Column]) -> Profiles:
    profiles = [_profile(column, sample.cells[column.name]) for column in columns]
    counts = [profile.count(sample.cells[profile.column.name]) for profile in profiles]
    return Profiles(
        np.reshape([profile.quantiles for profile in profiles], (len(columns), len(SHARES))),
        [profile.levels for profile in profiles],
        np.reshape(counts, (len(columns), BINS)).astype(np.int32),
    )


def sizes(cells: Cells) -> Floats:
    """A number or date as it is, a text's length, or a vector's. NaN for a gap."""
    if isinstance(cells, Words):
        return np.array([*map(len, cells.values), np.nan])[cells.codes]
    if isinstance(cells, SparseRows):
        squares = np.nan_to_num(cells.values.astype(float)).clip(-1e100, 1e100) ** 2
        lengths = np.sqrt(np.bincount(cells.row_numbers(), squares, len(cells)))
        # Rows that were scaled to one length differ only by rounding, which is no change.
        fractions, exponents = np.frexp(lengths)
        return np.asarray(np.ldexp(np.round(fractions * 256) / 256, exponents))
    return cells


def _profile(column: Column, cells: Cells) -> Profile:
    quantiles = np.zeros(len(SHARES))
    if column.type == "category" and isinstance(cells, Words):
        return Profile(column, quantiles, _common_levels(cells))
    values = sizes(cells)
    if len(known := np.sort(values[~np.isnan(values)])):
        quantiles = known[np.rint(SHARES * (len(known) - 1)).astype(int)]
        if quantiles[0] == quantiles[-1]:
            # A flag that is seldom set would otherwise seem constant.
            quantiles[[0, -1]] = known[[0, -1]]
    return Profile(column, quantiles, [])


def _common_levels(cells: Words) -> list[str]:
    """Of many rare levels, the commonest in a sample are so by luck, and would seem to fade in any later table."""
    rows: dict[str, int] = {}
    for word, count in zip(cells.values, np.bincount(cells.codes + 1)[1:].tolist(), strict=False):
        rows[word] = rows.get(word, 0) + count
    seen = sorted((word for word in rows if rows[word]), key=lambda word: (-rows[word], word))
    return [word for word in seen[:MOST_LEVELS] if len(seen) <= MOST_LEVELS or rows[word] >= LEAST_LEVEL_ROWS]
