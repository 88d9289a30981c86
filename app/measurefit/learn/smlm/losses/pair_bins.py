"""The pair loss's Hessian, Σ over pairs in the curved band of (z₊ − z₋)(z₊ − z₋)ᵀ, from bins of similar score.

It is each bin's own scatter times its partners, plus the same sum over the bins' means. Both parts are positive
semidefinite, whichever rows were sampled.
"""

from typing import NamedTuple

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.smlm.losses.score_grid import Grid

NODES_PER_BAND = 256
MAX_BIN_WIDTH, MAX_FINE_BINS = 32, 512


class Bins(NamedTuple):
    """The bins of one class that have partners in the other."""

    places: Integers
    """Each bin's first node."""
    partners: Floats
    """The other class's mass within the band."""
    of_node: Integers
    """-1 for a node that is in none."""


def bins_of(positive: Grid, negative: Grid, smoothing: float) -> tuple[Bins, Bins]:
    """Coarse bins do for a wide band. In a narrow one a few pairs decide each step, so bins are as fine as is cheap."""
    width = MAX_BIN_WIDTH if smoothing >= 0.5 else 1
    while True:
        both = binned(positive, negative, width)
        if width == MAX_BIN_WIDTH or sum(len(bins.places) for bins in both) <= MAX_FINE_BINS:
            return both
        width = min(4 * width, MAX_BIN_WIDTH)


def binned(positive: Grid, negative: Grid, width: int) -> tuple[Bins, Bins]:
    def every_bin(grid: Grid, offset: int) -> tuple[Integers, Floats, Integers]:
        places = (grid.nodes + offset) // width * width - offset
        is_first = np.concatenate([[True], places[1:] != places[:-1]])
        of_node = is_first.cumsum() - 1
        return places[is_first], np.bincount(of_node, grid.masses).astype(float), of_node

    def with_partners(places: Integers, masses: Floats, of_node: Integers, partners: Floats) -> Bins:
        kept = partners > 0
        numbers = np.where(kept, kept.cumsum() - 1, -1).astype(np.int32)
        return Bins(places[kept], partners[kept], numbers[of_node])

    # Half a bin apart, so that no two bins are exactly on the band's edge.
    positives, negatives = every_bin(positive, 0), every_bin(negative, width // 2)
    return (
        with_partners(*positives, within_band(positives[0], negatives[0], negatives[1])),
        with_partners(*negatives, within_band(negatives[0], positives[0], positives[1])),
    )


def within_band(places: Integers, others: Integers, values: Floats) -> Floats:
    """For each place, the sum of the values of the others within half a band of it."""
    running = np.zeros((len(values) + 1, *values.shape[1:]))
    np.cumsum(values, axis=0, out=running[1:])
    first = np.searchsorted(others, places - NODES_PER_BAND // 2, "right")
    return running[np.searchsorted(others, places + NODES_PER_BAND // 2, "left")] - running[first]


def pair_hessian(positive: Bins, negative: Bins, positive_sums: Floats, negative_sums: Floats) -> Floats:
    """What to add to the rows' Gram matrix, weighted by partners. The sums' first column is the sampled mass."""
    positive_masses, negative_masses = positive_sums[:, :1], negative_sums[:, :1]
    positive_means = positive_sums / np.maximum(positive_masses, 1e-300)
    negative_means = negative_sums / np.maximum(negative_masses, 1e-300)

    def own_part(bins: Bins, masses: Floats, means: Floats, others: Bins, other_masses: Floats) -> Floats:
        weights = masses * within_band(bins.places, others.places, other_masses) - bins.partners[:, None] * masses
        return means * weights / 2

    partner_sums = within_band(positive.places, negative.places, negative_means * negative_masses)
    of_positives = own_part(positive, positive_masses, positive_means, negative, negative_masses)
    of_negatives = own_part(negative, negative_masses, negative_means, positive, positive_masses)
    half = positive_means.T @ (of_positives - partner_sums * positive_masses) + negative_means.T @ of_negatives
    return half + half.T
