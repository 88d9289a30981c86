"""The Hessian of a working set of terms, from a sample of the rows where the loss is curved.

The Hessian only sets the direction. The gradient and the duality gap are exact, so sampling costs steps, never
accuracy. Rows are drawn by their leverage, so the few that carry a rare level or an extreme value are always in.
"""

from typing import NamedTuple

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.compiled import compiled
from measurefit.learn.shards import Shard
from measurefit.learn.smlm import loops
from measurefit.learn.smlm.basis import Basis
from measurefit.learn.smlm.ramps import ORIGIN

CELLS_AT_ONCE = 2**18
NUMBER_WEIGHT = 3.0
"""In the leverage, a number feature counts for this many terms, since its bends come with it."""
MAX_LEVERAGE = 200
"""Times a typical row's. A row is drawn once at most, so more would only take the others' chances away."""
MAX_FLOAT64_TERMS = 100
"""With more terms than this, the product dominates a round, and float32 halves it."""


class Sampling(NamedTuple):
    """Which Hessian a round should bring."""

    terms: Integers
    """Ascending, and starting with the constant."""
    rate: float
    """A row is drawn with the chance rate · curvature · leverage."""
    ridge: float = 0.0

    @property
    def dtype(self) -> type[np.floating]:
        return hessian_dtype(self.terms, self.ridge)


def hessian_dtype(terms: Integers, ridge: float) -> type[np.floating]:
    """The precision of the Hessian's products. A ridge outweighs float32's rounding."""
    return np.float64 if len(terms) <= MAX_FLOAT64_TERMS and not ridge else np.float32


class RowSample(NamedTuple):
    places: Integers
    """Among the rows that were offered."""
    weights: Floats
    """One over the chance of being drawn."""
    importance: float
    """Σ curvature · leverage of all that were offered. A rate of m / importance draws at most about m rows."""


def sample_size(terms: int, rows: int) -> float:
    """Enough rows for a good direction, and more where they cost little beside the pass over all of them."""
    return max(18 * max(terms, 40), min(rows / 40, 300 * terms))


def leverage(shard: Shard, basis: Basis) -> Floats:
    """For each row, Σ term² / the term's mean square, over the terms that all fits share: the features as they are."""

    def compute() -> Floats:
        features, rows = shard.features, np.arange(len(shard), dtype=np.int32)
        singles = basis.with_ramps(np.flatnonzero(np.isinf(basis.ramps.bounds[:, 0, :ORIGIN]).all(axis=1)))
        out, sparse = np.ones(len(rows)), features.sparse
        add_leverage(sparse.starts, sparse.indices, sparse.values, 1 / basis.sparse_squares, out)
        # A term's square is its product with itself.
        twice, bounds = singles.ramps.features[:, [0, 0]].copy(), singles.ramps.bounds[:, [0, 0]].copy()
        bounds[..., ORIGIN] += singles.centres[:, None]
        loops.add_ramps(features.dense, rows, twice, bounds, NUMBER_WEIGHT / singles.ramp_squares, out)
        return np.minimum(out, MAX_LEVERAGE * (basis.first_ramp + NUMBER_WEIGHT * len(singles.ramps))).astype(
            np.float32
        )

    return shard.cached(("leverage", basis.centred), compute)


def draw(shard: Shard, basis: Basis, rows: Integers, curvatures: Floats, sampling: Sampling | None) -> RowSample:
    rate = 0.0 if sampling is None else sampling.rate
    return RowSample(*draw_rows(rows, curvatures, leverage(shard, basis), rate, shard.first_row))


def sampled_hessian(
    shard: Shard, basis: Basis, rows: Integers, curvatures: Floats, sampling: Sampling | None
) -> tuple[Floats, float]:
    """An estimate of Σ curvature · z zᵀ, which is empty without a `sampling`, and the rows' importance."""
    places, weights, importance = draw(shard, basis, rows, curvatures, sampling)
    if sampling is None:
        return np.empty(0), importance
    return gram(shard, basis, sampling.terms, rows[places], curvatures[places] * weights, sampling.dtype), importance


def gram(
    shard: Shard, basis: Basis, terms: Integers, rows: Integers, weights: Floats, dtype: type[np.floating]
) -> Floats:
    """Σ over `rows` of weight · z zᵀ, where z holds the `terms`."""
    sparse_terms, ramp_terms = basis.split(terms)
    chosen, sparse, out = basis.with_ramps(ramp_terms), shard.features.sparse, np.zeros((len(terms), len(terms)))
    dense = np.concatenate([[0], np.arange(1 + len(sparse_terms), len(terms))])
    places = np.full(sparse.width, -1, np.int32)
    places[sparse_terms] = np.arange(len(sparse_terms))
    products, cross = np.zeros((len(dense), len(dense))), np.zeros((len(sparse_terms), len(dense)))
    block_rows = max(CELLS_AT_ONCE // len(dense), loops.BLOCK)
    for start in range(0, len(rows), block_rows):
        block, roots = rows[start : start + block_rows], np.sqrt(weights[start : start + block_rows])
        values = np.empty((len(dense), len(block)), dtype)
        values[0] = roots
        chosen.fill(shard.features, block, roots, values[1:])
        products += values @ values.T
        if len(sparse_terms):
            add_sparse_products(sparse.starts, sparse.indices, sparse.values, places, block, roots, values, out, cross)
    assemble(out, products, cross, dense)
    return out


def group_sums(
    shard: Shard, basis: Basis, terms: Integers, rows: Integers, weights: Floats, groups: Integers, count: int
) -> Floats:
    """groups × terms: Σ over a group's rows of weight · z."""
    sparse_terms, ramp_terms = basis.split(terms)
    chosen, sparse, out = basis.with_ramps(ramp_terms), shard.features.sparse, np.zeros((count, len(terms)))
    places = np.full(sparse.width, -1, np.int32)
    places[sparse_terms] = np.arange(len(sparse_terms))
    block_rows = max(CELLS_AT_ONCE // len(terms), loops.BLOCK)
    for start in range(0, len(rows), block_rows):
        block, weight, group = rows[start : start + block_rows], weights[start : start + block_rows], groups[start:]
        values = np.empty((len(ramp_terms), len(block)))
        chosen.fill(shard.features, block, weight, values)
        add_to_groups(sparse.starts, sparse.indices, sparse.values, places, block, weight, values, group, out)
    return out


@compiled
def add_leverage(starts: Integers, indices: Integers, values: Floats, inverse_squares: Floats, out: Floats) -> None:
    for row in range(len(out)):
        for entry in range(starts[row], starts[row + 1]):
            out[row] += inverse_squares[indices[entry]] * values[entry] * values[entry]


@compiled
def draw_rows(
    rows: Integers, curvatures: Floats, leverages: Floats, rate: float, first_row: int
) -> tuple[Integers, Floats, float]:
    places, weights = np.empty(len(rows) + 1, np.int32), np.empty(len(rows) + 1)
    count, importance, uniforms = 0, 0.0, loops.row_uniforms(rows, first_row)
    for i in range(len(rows)):
        share = curvatures[i] * leverages[np.uint32(rows[i])]
        importance += share
        places[count], weights[count] = i, share * rate
        count += uniforms[i] < share * rate
    for i in range(count):
        weights[i] = 1 / min(weights[i], 1.0)
    return places[:count], weights[:count], importance


@compiled
def add_sparse_products(
    starts: Integers,
    indices: Integers,
    values: Floats,
    places: Integers,
    rows: Integers,
    roots: Floats,
    dense: Floats,
    out: Floats,
    cross: Floats,
) -> None:
    """Add the sparse terms' products with each other to `out`, and with the dense terms to `cross`."""
    found, sizes, line = np.empty(len(cross) + 1, np.uint32), np.empty(len(cross) + 1), np.empty(len(dense))
    for i in range(len(rows)):
        count = 0
        for entry in range(np.uint64(starts[rows[i]]), np.uint64(starts[rows[i] + 1])):
            place = places[np.uint32(indices[entry])]
            found[count], sizes[count] = place + 1, values[entry] * roots[i]
            count += place >= 0
        for k in range(len(dense)):
            line[k] = dense[k, i]
        for a in range(count):
            size, place = sizes[a], found[a]
            for b in range(a + 1):
                out[place, found[b]] += size * sizes[b]
            for k in range(len(line)):
                cross[place - np.uint32(1), k] += size * line[k]


@compiled
def assemble(out: Floats, products: Floats, cross: Floats, dense: Integers) -> None:
    """Complete `out`, which holds each product of two sparse terms on one side of the diagonal or the other."""
    for a in range(1, len(cross) + 1):
        for b in range(1, a):
            out[a, b] = out[b, a] = out[a, b] + out[b, a]
        for k in range(len(dense)):
            out[a, dense[k]] = out[dense[k], a] = cross[a - 1, k]
    for a in range(len(dense)):
        for b in range(len(dense)):
            out[dense[a], dense[b]] = products[a, b]


@compiled
def add_to_groups(
    starts: Integers,
    indices: Integers,
    values: Floats,
    places: Integers,
    rows: Integers,
    weights: Floats,
    dense: Floats,
    groups: Integers,
    out: Floats,
) -> None:
    for i in range(len(rows)):
        total = out[groups[i]]
        total[0] += weights[i]
        for entry in range(starts[rows[i]], starts[rows[i] + 1]):
            if places[indices[entry]] >= 0:
                total[1 + places[indices[entry]]] += weights[i] * values[entry]
        ramps = total[len(total) - len(dense) :]
        for k in range(len(dense)):
            ramps[k] += dense[k, i]
