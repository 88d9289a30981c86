"""Pair terms: the product of two conditions on number features, such as "tenure is low and charge is high".

There are too many to list, so they are found by their gradient: one weighted Gram matrix of the conditions gives
it for all pairs at once. Labels choose them, so each fit finds its own, on its own rows.
"""

from dataclasses import replace

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.executor import Executor, add
from measurefit.learn.shards import Shard
from measurefit.learn.smlm.basis import Basis, inner_quantiles
from measurefit.learn.smlm.curvature import draw_rows, gram
from measurefit.learn.smlm.objective import Derivatives, Objective
from measurefit.learn.smlm.ramps import HIGH, LOW, ORIGIN, Ramps
import os

PAIR_SCALE = float(os.environ.get("PS", 2.0))
"""A pair's value runs from 0 to this, which makes it a little dearer than a standardised term."""
MOST_FEATURES = int(os.environ.get("MF", 50))
"""Screening is quadratic in this number."""
NEWCOMERS = int(os.environ.get("NEW", 20))
SCREENING_FLOPS = 1e8


def conditions_of(dense: Floats) -> Ramps:
    """For each feature, a ramp over the lower half of its values and one over the upper half. It reads no label."""
    ordered = np.sort(dense, axis=1)
    tail = ordered.shape[1] // 50
    middle = inner_quantiles(ordered, np.array([0.5]))[:, 0]
    # The outer 2% are cut off, unless that leaves nothing, as in a feature that is nearly always the same.
    low, high = ordered[:, tail].astype(float), ordered[:, -1 - tail].astype(float)
    low, high = np.where(low < high, low, ordered[:, 0]), np.where(low < high, high, ordered[:, -1])
    middle = np.clip(np.where(np.isnan(middle), low, middle), low, high)
    lows, highs = np.column_stack([low, middle]), np.column_stack([middle, high])
    features, halves = np.nonzero(lows < highs)
    return Ramps.single(features, lows[features, halves], highs[features, halves], lows[features, halves])


def as_basis(conditions: Ramps) -> Basis:
    """The conditions as terms that rise from 0 to 1."""
    widths = conditions.bounds[:, 0, HIGH] - conditions.bounds[:, 0, LOW]
    return Basis("segments", np.empty(0), conditions, np.zeros(len(widths)), 1 / widths, np.ones(len(widths)))


def strongest(conditions: Ramps, basis: Basis, gradient: Floats) -> Ramps:
    """The conditions on the features whose own terms have the largest gradient, where there are too many."""
    features = conditions.features[:, 0]
    if len(np.unique(features)) <= MOST_FEATURES:
        return conditions
    strength = np.zeros(max(features.max(), basis.ramps.features.max()) + 1, np.float32)
    np.maximum.at(strength, basis.ramps.features[:, 0], np.abs(gradient[basis.first_ramp :]).astype(np.float32))
    return conditions.take(np.flatnonzero(np.isin(features, np.argsort(-strength, kind="stable")[:MOST_FEATURES])))


def promising_pairs(
    executor: Executor,
    objective: Objective,
    weights: Floats,
    mass: float,
    conditions: Ramps,
    known: Integers,
    price: float,
) -> Integers:
    """pairs × 2: pairs not yet `known` that are worth their price. Condition i + len(conditions) is i reversed."""
    basis, count = as_basis(conditions), len(conditions)
    rate = np.clip(SCREENING_FLOPS / count**2, 2_000, 20_000) / max(mass, 1e-100)
    derivatives = objective.loss.derivatives(executor, objective.rows, objective.basis.linear(weights))
    sums = executor.map_reduce(shard_products, (derivatives, basis, float(rate)), add)
    # A reversed condition is one less the condition, so its products follow from the same sums.
    lift = np.block([[np.zeros((count, 1)), np.eye(count)], [np.ones((count, 1)), -np.eye(count)]])
    features = np.tile(conditions.features[:, 0], 2)
    pull = (PAIR_SCALE * np.abs(lift @ sums @ lift.T) * (features[:, None] != features)).astype(np.float32)
    pull[known[:, 0], known[:, 1]] = pull[known[:, 1], known[:, 0]] = 0
    # One partner for each condition, or near-copies of the strongest pair would take every place.
    best = pull.max(axis=1)
    first = np.argsort(-best, kind="stable")[:NEWCOMERS]
    first = first[best[first] > price]
    found = {(min(pair), max(pair)) for pair in zip(first.tolist(), pull[first].argmax(axis=1).tolist(), strict=True)}
    return np.array(sorted(found), np.int64).reshape(-1, 2)


def shard_products(shard: Shard, argument: tuple[Derivatives, Basis, float]) -> Floats:
    """Σ derivative · z zᵀ over the conditions z, from rows drawn at the chance rate · |derivative|."""
    derivatives, basis, rate = argument
    alike, sums = shard.cached("ones", lambda: np.ones(len(shard), np.float32)), []
    for rows, values in derivatives.by_class(shard):
        places, weights, _ = draw_rows(rows, np.abs(values), alike, rate, shard.first_row)
        sums.append(gram(shard, basis, np.arange(len(basis)), rows[places], np.abs(values[places]) * weights))
    difference: Floats = sums[1] - sums[0]
    return difference


def with_pairs(basis: Basis, conditions: Ramps, pairs: Integers) -> Basis:
    """The basis with a term for each pair after its own."""
    reversed_, sources = np.divmod(pairs, len(conditions))
    bounds = conditions.bounds[sources, 0]
    bounds[..., ORIGIN] = np.where(reversed_, bounds[..., HIGH], bounds[..., LOW])
    scales = PAIR_SCALE / ((bounds[..., HIGH] - bounds[..., LOW]) * (1 - 2 * reversed_)).prod(axis=1)
    return replace(
        basis,
        ramps=Ramps.join([basis.ramps, Ramps(conditions.features[sources, 0], bounds)]),
        centres=np.concatenate([basis.centres, np.zeros(len(pairs))]),
        scales=np.concatenate([basis.scales, scales]),
        ramp_squares=np.concatenate([basis.ramp_squares, np.full(len(pairs), 0.25)]),
    )
