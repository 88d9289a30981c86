"""The pair loss's Hessian, Σ over pairs in the curved band of (z₊ − z₋)(z₊ − z₋)ᵀ, from bins of similar score.

It is each bin's own scatter times its partners, plus the same sum over the bins' means. Both parts are positive
semidefinite, whichever rows were sampled.
"""

from typing import NamedTuple

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.smlm.losses.score_grid import Grid

NODES_PER_BAND = 256
WIDEST, MOST_FINE_BINS = 32, 512


class Bins(NamedTuple):
    """The bins of one class that have partners in the other."""

    places: Integers
    """Each bin's first node."""
    partners: Floats
    """The other class's mass within the band."""
    of_node: Integers
    """-1 for a node that is in none."""


def bins_of(up: Grid, down: Grid, smoothing: float) -> tuple[Bins, Bins]:
    """Coarse bins do for a wide band. In a narrow one a few pairs decide each step, so bins are as fine as is cheap."""
    width = WIDEST if smoothing >= 0.5 else 1
    while True:
        both = binned(up, down, width)
        if width == WIDEST or sum(len(bins.places) for bins in both) <= MOST_FINE_BINS:
            return both
        width = min(4 * width, WIDEST)


def binned(up: Grid, down: Grid, width: int) -> tuple[Bins, Bins]:
    def every_bin(grid: Grid, offset: int) -> tuple[Integers, Floats, Integers]:
        places = (grid.nodes + offset) // width * width - offset
        fresh = np.concatenate([[True], places[1:] != places[:-1]])
        of_node = fresh.cumsum() - 1
        return places[fresh], np.bincount(of_node, grid.masses).astype(float), of_node

    def with_partners(places: Integers, masses: Floats, of_node: Integers, partners: Floats) -> Bins:
        kept = partners > 0
        numbers = np.where(kept, kept.cumsum() - 1, -1).astype(np.int32)
        return Bins(places[kept], partners[kept], numbers[of_node])

    # Half a bin apart, so that no two bins are exactly on the band's edge.
    ups, downs = every_bin(up, 0), every_bin(down, width // 2)
    return (
        with_partners(*ups, within_band(ups[0], downs[0], downs[1])),
        with_partners(*downs, within_band(downs[0], ups[0], ups[1])),
    )


def within_band(places: Integers, others: Integers, values: Floats) -> Floats:
    """For each place, the sum of the values of the others within half a band of it."""
    running = np.zeros((len(values) + 1, *values.shape[1:]))
    np.cumsum(values, axis=0, out=running[1:])
    first = np.searchsorted(others, places - NODES_PER_BAND // 2, "right")
    return running[np.searchsorted(others, places + NODES_PER_BAND // 2, "left")] - running[first]


def pair_hessian(up: Bins, down: Bins, up_sums: Floats, down_sums: Floats) -> Floats:
    """What to add to the rows' Gram matrix, weighted by partners. The sums' first column is the sampled mass."""
    up_means, down_means = (sums / np.maximum(sums[:, :1], 1e-300) for sums in (up_sums, down_sums))
    up_masses, down_masses = up_sums[:, 0], down_sums[:, 0]
    up_weights = up_masses * within_band(up.places, down.places, down_masses) - up.partners * up_masses
    down_weights = down_masses * within_band(down.places, up.places, up_masses) - down.partners * down_masses
    met = within_band(up.places, down.places, down_means * down_masses[:, None])
    half = up_means.T @ (up_means * up_weights[:, None] / 2 - met * up_masses[:, None])
    half += down_means.T @ (down_means * down_weights[:, None] / 2)
    return half + half.T
