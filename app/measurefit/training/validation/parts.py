"""Cutting rows into parts of given sizes: by class, by group, or by time."""

from collections.abc import Sequence

import numpy as np

from measurefit.arrays import Floats, Integers


def stratified(labels: Integers, shares: Sequence[float], units: Integers | None, seed: int) -> Integers:
    """Each class is spread over the parts by their shares. Rows of one unit stay together."""
    if units is None:
        return dealt(labels, np.ones(len(labels)), shares, seed)
    sizes = np.bincount(units)
    # A unit goes with the rarest class in it, and weighs as many of those rows as it has.
    rarity = np.argsort(np.argsort(np.bincount(labels), kind="stable")).astype(labels.dtype)[labels]
    rarest = np.full(len(sizes), rarity.max())
    np.minimum.at(rarest, units, rarity)
    weights = np.bincount(units, rarity == rarest[units], len(sizes)).astype(float)
    parts: Integers = dealt(rarest, weights, shares, seed)[units]
    return parts


def dealt(classes: Integers, weights: Floats, shares: Sequence[float], seed: int) -> Integers:
    """Within a class, heavy items go one by one to the part that lacks most; the light ones then fill up at random."""
    order = np.random.default_rng(seed).permutation(len(classes))
    order = order[np.argsort(classes[order], kind="stable")]
    wanted, parts = np.array(shares) / sum(shares), np.zeros(len(classes), np.int8)
    filled = np.zeros(len(wanted))
    for items in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
        sizes = weights[items]
        # A trace of the overall fill breaks ties, so that small classes do not all favour the first part.
        lack = wanted * sizes.sum() + 1e-3 * (wanted - filled / max(filled.sum(), 1))
        heavy, empty = sizes > sizes.sum() / 100, np.ones(len(wanted), bool)
        for left, item in enumerate(items[heavy][np.argsort(-sizes[heavy], kind="stable")]):
            must_fill = empty.any() and len(items) - left <= empty.sum()
            parts[item] = part = np.argmax(np.where(empty, lack, -np.inf) if must_fill else lack)
            lack[part], empty[part] = lack[part] - weights[item], False
        if sizes[~heavy].any():
            parts[items[~heavy]] = in_order(sizes[~heavy], lack.clip(0).tolist())
        filled += np.bincount(parts[items], sizes, len(wanted))
    return parts


def in_order(weights: Floats, shares: Sequence[float]) -> Integers:
    """Consecutive runs of items, whose weights come nearest to the shares."""
    edges = np.cumsum(shares)[:-1] / sum(shares) * weights.sum()
    return np.asarray(np.searchsorted(edges, weights.cumsum() - weights / 2), np.int8)


def by_time(times: Floats, shares: Sequence[float], units: Integers | None) -> Integers:
    """Earlier rows go to lower parts. Rows of one moment stay together, and a group goes with its last row."""
    if units is not None:
        latest = np.full(units.max() + 1, -np.inf)
        np.maximum.at(latest, units, times)
        times = latest[units]
    _, moments, sizes = np.unique(times, return_inverse=True, return_counts=True)
    parts = in_order(sizes.astype(float), shares)
    if len(sizes) >= len(shares) > len(np.unique(parts)):
        # A few large moments would leave a part empty, so count moments instead of rows.
        parts = (np.arange(len(sizes)) * len(shares) // len(sizes)).astype(np.int8)
    by_row: Integers = parts[moments]
    return by_row
