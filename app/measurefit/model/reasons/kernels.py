"""Each step's share of an Lp-MKL score, at a few times the cost of the score.

A kernel is a curve of a distance or an inner product, and both are sums over features. Its change is shared in
proportion to each feature's part in the change of that sum (the rescale rule of Shrikumar et al. 2017), so the shares
add up exactly.
"""

import numpy as np

from measurefit.arrays import Floats
from measurefit.learn.shards import Features
from measurefit.model.reasons.changes import Changes
from measurefit.model.scorers.kernel import Bumps, Curve, KernelScorer, Support, decayed


def kernel_contributions(scorer: KernelScorer, changes: Changes, reference: Features) -> Floats:
    shares = changes.weighted(scorer.slopes.features, scorer.slopes.weights) + bump_shares(scorer.bumps, changes)
    for support in scorer.supports:
        shares += support_shares(support, changes, reference)
    return shares


def bump_shares(bumps: Bumps, changes: Changes) -> Floats:
    order = np.argsort(bumps.features, kind="stable")
    first, last = (np.searchsorted(bumps.features[order], changes.features, side) for side in ("left", "right"))
    steps = np.repeat(np.arange(len(first)), last - first)
    knots = order[np.arange(len(steps)) - (np.cumsum(last - first) - last)[steps]]
    squares = (np.stack([changes.before[steps], changes.after[steps]]) - bumps.knots[knots]) ** 2
    before, after = decayed(squares, bumps.gammas[knots], squares)
    return np.bincount(steps, (after - before) * bumps.weights[knots], len(first)).astype(float)


def support_shares(support: Support, changes: Changes, reference: Features) -> Floats:
    """A step from a to b moves the inner product with a support row s by (b − a)·s, and the squared distance to it by
    (b − a)(b + a − 2s). Each is multiplied by the slope of the kernels' chords."""
    (rows, _), moves = support.rows_and_squares, changes.moves
    count, width = changes.count, len(support.sparse)
    dense, dense_places = changes.among(support.dense_features)
    sparse, sparse_places = changes.among(support.sparse_features)
    # A match is a sparse step together with a support row that has the same feature.
    matches = support.postings.take(sparse_places)
    match_steps = sparse[matches.row_numbers()]
    cells = changes.rows[match_steps] * width + matches.indices

    dense_moves = np.zeros((count, len(rows)))
    np.add.at(dense_moves, (changes.rows[dense], dense_places), moves[dense])
    product_moves = dense_moves @ rows
    product_moves += np.bincount(cells, moves[match_steps] * matches.values, count * width).reshape(count, width)
    sums = np.zeros(len(moves))
    sums[sparse] = (changes.before + changes.after)[sparse]
    sums[dense] = (changes.before + changes.after)[dense] - 2 * support.origin[dense_places]
    distance_moves = np.bincount(changes.rows, moves * sums, count)[:, None] - 2 * product_moves

    [products], [distances] = support.products_and_distances(reference)
    by_product, by_distance = np.zeros((2, count, width))
    for curve in support.curves:
        if curve.of_distance:
            by_distance += curve.weights * chord_slopes(curve, distances, np.maximum(distance_moves, -distances))
        else:
            by_product += curve.weights * chord_slopes(curve, products, product_moves)
    by_product -= 2 * by_distance

    slopes = np.bincount(match_steps, by_product.ravel()[cells] * matches.values, len(moves)).astype(float)
    slopes[dense] = (by_product @ rows.T)[changes.rows[dense], dense_places]
    shares: Floats = moves * (slopes + sums * by_distance.sum(axis=1)[changes.rows])
    return shares


def chord_slopes(curve: Curve, starts: Floats, moves: Floats) -> Floats:
    """A chord so short that rounding would swamp its rise is lengthened, which makes it the tangent."""
    shortest = 1e-7 * (np.abs(starts) + curve.coef0 / max(curve.gamma, 1e-100)) + 1e-100
    moves = np.where(np.abs(moves) < shortest, shortest, moves)
    slopes: Floats = (curve.at(starts + moves) - curve.at(starts)) / moves
    return slopes
