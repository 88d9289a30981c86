"""Scores as masses on a fine grid: a summary that shards can add, whose size does not grow with the rows.

A score between two nodes gives each a share of its mass, by nearness. Only nodes with mass are listed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.compiled import compiled

MAX_NODE = 2.0**60


class Grid(NamedTuple):
    nodes: Integers
    """Ascending. Node i is at the score i · spacing."""
    masses: Floats


def grid_of(scores: Floats, spacing: float) -> Grid:
    nodes, masses, ordered = deposit(scores, 1 / spacing)
    return Grid(nodes, masses) if ordered else summed_by_node(nodes, masses)


def merge(grids: Sequence[Grid]) -> Grid:
    if len(grids) == 1:
        return grids[0]
    return summed_by_node(np.concatenate([g.nodes for g in grids]), np.concatenate([g.masses for g in grids]))


def summed_by_node(nodes: Integers, masses: Floats) -> Grid:
    distinct, places = np.unique(nodes, return_inverse=True)
    return Grid(distinct, np.bincount(places, masses, len(distinct)).astype(float))


@compiled
def cell_of(score: float, density: float) -> tuple[int, float]:
    """The node below a score, and the share of the way to the next."""
    place = min(max(score * density, -MAX_NODE), MAX_NODE)
    return int(np.floor(place)), place - np.floor(place)


@compiled
def window(scores: Floats, density: float) -> tuple[int, int]:
    """The first node and the length of a stretch that holds most scores, and is short enough to index directly."""
    low, high, probes = np.inf, -np.inf, min(len(scores), 33)
    for score in scores:
        low, high = min(low, score), max(high, score)
    middle, least = 0.0, np.inf
    for i in range(probes):
        candidate, distance = scores[i * len(scores) // probes], 0.0
        for j in range(probes):
            distance += abs(candidate - scores[j * len(scores) // probes])
        if distance < least:
            middle, least = candidate, distance
    if probes == 0:
        return 0, 0
    radius = min(2 * len(scores) + 4096, 2**20)
    first = max(cell_of(low, density)[0], cell_of(middle, density)[0] - radius)
    return first, min(cell_of(high, density)[0], cell_of(middle, density)[0] + radius) + 2 - first


@compiled
def deposit(scores: Floats, density: float) -> tuple[Integers, Floats, bool]:
    """Nodes and masses, and whether they are ascending and distinct, which they are if all fell in the window."""
    first, length = window(scores, density)
    direct, touched = np.zeros(length), np.zeros(length, np.bool_)
    nodes, masses, count = np.empty(2 * len(scores), np.int64), np.empty(2 * len(scores)), 0
    for score in scores:
        cell, share = cell_of(score, density)
        if 0 <= cell - first < length - 1:
            direct[cell - first] += 1 - share
            direct[cell - first + 1] += share
            touched[cell - first] = touched[cell - first + 1] = True
        else:
            nodes[count], nodes[count + 1], masses[count], masses[count + 1] = cell, cell + 1, 1 - share, share
            count += 2
    ordered = count == 0
    for i in range(length):
        if touched[i]:
            nodes[count], masses[count] = first + i, direct[i]
            count += 1
    return nodes[:count].copy(), masses[:count].copy(), ordered


@compiled
def interpolate(scores: Floats, density: float, nodes: Integers, values: Floats) -> tuple[Floats, Integers]:
    """The nodes' values at each score, and the place in `nodes` of the node below it."""
    first, length = window(scores, density)
    direct = np.full(length, -1, np.int32)
    for place in range(len(nodes)):
        if 0 <= nodes[place] - first < length:
            direct[nodes[place] - first] = place
    out, places = np.empty(len(scores)), np.empty(len(scores), np.int32)
    for i in range(len(scores)):
        cell, share = cell_of(scores[i], density)
        place = direct[cell - first] if 0 <= cell - first < length else -1
        if place < 0:
            place = int(np.searchsorted(nodes, cell))
        place = min(place, len(nodes) - 2)
        out[i], places[i] = (1 - share) * values[place] + share * values[place + 1], place
    return out, places
