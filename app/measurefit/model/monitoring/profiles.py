"""How each column was distributed in training. Models outlive their datasets, and drift and the report need this."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from measurefit.arrays import Floats, Integers, SparseRows
from measurefit.encoding.calendar import DAY
from measurefit.encoding.encoder import Encoder
from measurefit.encoding.quantities import Quantity, measure_quantities
from measurefit.model.monitoring.expectations import Expectations, fit_expectations
from measurefit.privacy import FEWEST_ROWS, rounded_quantiles
from measurefit.tables.batch import Batch, Cells, Words, words_in
from measurefit.tables.names import fold_case
from measurefit.tables.schema import Column

SHARES = np.linspace(0, 1, 21).clip(0.01, 0.99)
MOST_LEVELS, LEAST_LEVEL_ROWS = 20, 10
OTHER, MISSING = MOST_LEVELS, MOST_LEVELS + 1
BINS = MOST_LEVELS + 2
MOST_EDGES = 11


@dataclass(frozen=True)
class Profile:
    """A category by its commonest levels, and any other column by the quantiles of its cells' sizes."""

    column: Column
    quantiles: Floats
    """At `SHARES`."""
    levels: list[str]
    """Commonest first."""
    quantity: Quantity | None = None
    """Where the profile is not of a date column itself, but of something that the model reads of it."""

    @property
    def median(self) -> float:
        return float(self.quantiles[len(SHARES) // 2])

    @property
    def edges(self) -> Floats:
        """Each bin ends at one, except the last. The first bin lies below the lowest quantile."""
        return np.unique(np.append(np.nextafter(self.quantiles[0], -np.inf), self.quantiles[2::2]))

    @cached_property
    def _places(self) -> tuple[dict[str, int], dict[str, int]]:
        places = {level: place for place, level in enumerate(self.levels)}
        return places, {fold_case(level): place for level, place in reversed(places.items())}

    def count_levels(self, cells: Words) -> Integers:
        places, folded = self._places
        by_code = [places[word] if word in places else folded.get(fold_case(word), OTHER) for word in cells.values]
        return np.bincount(np.array([*by_code, MISSING])[cells.codes], minlength=BINS)


class Histograms:
    """Counts rows into the bins of many profiles at once. A bin is a level or a range, then `OTHER` and `MISSING`."""

    def __init__(self, profiles: Sequence[Profile]) -> None:
        self._profiles = profiles
        self._categories = [place for place, each in enumerate(profiles) if each.column.type == "category"]
        self._ranged = [place for place, each in enumerate(profiles) if each.column.type != "category"]
        self._edges = np.full((MOST_EDGES, len(self._ranged), 1), np.inf)
        for row, place in enumerate(self._ranged):
            edges = profiles[place].edges
            self._edges[: len(edges), row, 0] = edges

    def count(self, batch: Batch, moment: float | None) -> Integers:
        """Profiles × bins. Ages are counted to `moment`."""
        counts = np.zeros((len(self._profiles), BINS), np.int64)
        for place in self._categories:
            profile = self._profiles[place]
            counts[place] = profile.count_levels(words_in(batch, profile.column.name))
        ranged = (self._profiles[place] for place in self._ranged)
        values = np.array([_values(each.column, each.quantity, batch, moment) for each in ranged], float)
        values = values.reshape(len(self._ranged), batch.rows)
        # How many values lie above each edge. A missing one lies above none.
        above = np.array([np.bitwise_count(np.packbits(values > at, axis=1)).sum(axis=1) for at in self._edges], int)
        missing = np.count_nonzero(np.isnan(values), axis=1)
        counts[self._ranged, : MOST_EDGES + 1] = -np.diff(above, axis=0, prepend=[batch.rows - missing], append=0).T
        counts[self._ranged, MISSING] = missing
        return counts


@dataclass(frozen=True)
class DateProfiles:
    """An entry for each thing that the model reads of a date, such as its age or its hour."""

    quantities: list[Quantity]
    quantiles: Floats
    counts: Integers

    def __post_init__(self) -> None:
        _check_arrays(self.quantiles, self.counts, len(self.quantities))

    def of(self, columns: Sequence[Column]) -> list[Profile]:
        named = {column.name: column for column in columns}
        parts = zip(self.quantities, self.quantiles, strict=True)
        return [Profile(named[quantity.column], quantiles, [], quantity) for quantity, quantiles in parts]


@dataclass(frozen=True)
class Profiles:
    """An entry for each of the model's columns, in their order. Arrays keep a wide model quick to load."""

    quantiles: Floats
    levels: list[list[str]]
    counts: Integers
    """columns × bins, of a random sample of the training table."""
    dates: DateProfiles
    expectations: Expectations

    def __post_init__(self) -> None:
        _check_arrays(self.quantiles, self.counts, len(self.levels))
        if max(map(len, self.levels), default=0) > MOST_LEVELS:
            raise ValueError("a column's profile has too many levels")

    def of(self, columns: Sequence[Column]) -> list[Profile]:
        return [Profile(*parts) for parts in zip(columns, self.quantiles, self.levels, strict=True)]


def _check_arrays(quantiles: Floats, counts: Integers, profiles: int) -> None:
    if (quantiles.shape, counts.shape) != ((profiles, len(SHARES)), (profiles, BINS)):
        raise ValueError("the columns' profiles differ in shape")
    if not np.isfinite(quantiles).all() or (counts < 0).any():
        raise ValueError("a column's profile is out of range")


def profile_columns(sample: Batch, columns: Sequence[Column], encoder: Encoder) -> Profiles:
    """`columns` are those that the encoder reads, with their counts from the whole training table."""
    moment, dates = encoder.numbers.as_of.moment, {each.name: each for each in columns if each.type == "datetime"}
    quantities = [quantity for quantity in encoder.numbers.quantities if quantity.column in dates]
    profiles = [_profile(column, None, sample, moment) for column in columns]
    profiles += [_profile(dates[quantity.column], quantity, sample, moment) for quantity in quantities]
    quantiles = np.reshape([profile.quantiles for profile in profiles], (len(profiles), len(SHARES)))
    counts, width = Histograms(profiles).count(sample, moment).astype(np.int32), len(columns)
    return Profiles(
        quantiles[:width],
        [profile.levels for profile in profiles[:width]],
        counts[:width],
        DateProfiles(quantities, quantiles[width:], counts[width:]),
        fit_expectations(sample, columns, encoder),
    )


def sizes(cells: Cells) -> Floats:
    """A number or date as it is, a text's length, or a vector's. NaN for a missing value."""
    if isinstance(cells, Words):
        return np.array([*map(len, cells.values), np.nan])[cells.codes]
    if isinstance(cells, SparseRows):
        squares = np.nan_to_num(cells.values.astype(float)).clip(-1e100, 1e100) ** 2
        lengths = np.sqrt(np.bincount(cells.row_numbers(), squares, len(cells)))
        # Rows that were scaled to one length differ only by rounding, which is no change.
        fractions, exponents = np.frexp(lengths)
        return np.asarray(np.ldexp(np.round(fractions * 256) / 256, exponents))
    return cells


def _values(column: Column, quantity: Quantity | None, batch: Batch, moment: float | None) -> Floats:
    return sizes(batch.cells[column.name]) if quantity is None else measure_quantities([quantity], batch, moment)[0]


def _profile(column: Column, quantity: Quantity | None, sample: Batch, moment: float | None) -> Profile:
    if column.type == "category":
        return Profile(column, np.zeros(len(SHARES)), _common_levels(words_in(sample, column.name)))
    values = _values(column, quantity, sample, moment)
    if column.type == "datetime" and quantity is None:
        return Profile(column, _quantiles(np.floor(values / DAY)) // 1 * DAY, [])
    return Profile(column, _quantiles(values), [], quantity)


def _quantiles(values: Floats) -> Floats:
    known = np.sort(values[~np.isnan(values)])
    if len(known) < FEWEST_ROWS:
        return np.zeros(len(SHARES))
    rounded = rounded_quantiles(known[None], np.array([len(known)]), np.array([0, *SHARES, 1]))[0]
    quantiles: Floats = rounded[1:-1]
    if quantiles[0] == quantiles[-1]:
        # A flag that is seldom set would otherwise seem constant.
        quantiles[[0, -1]] = rounded[[0, -1]]
    return quantiles


def _common_levels(cells: Words) -> list[str]:
    """Of many rare levels, the commonest in a sample are so by luck, and would seem to fade in any later table."""
    rows: dict[str, int] = {}
    for word, count in zip(cells.values, np.bincount(cells.codes + 1)[1:].tolist(), strict=False):
        rows[word] = rows.get(word, 0) + count
    seen = sorted((word for word in rows if rows[word]), key=lambda word: (-rows[word], word))
    fewest = FEWEST_ROWS if len(seen) <= MOST_LEVELS else LEAST_LEVEL_ROWS
    return [word for word in seen[:MOST_LEVELS] if rows[word] >= fewest]
