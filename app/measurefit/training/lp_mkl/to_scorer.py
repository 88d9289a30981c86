"""From the solver's expansion to the scorer that a model file holds."""

import numpy as np

from measurefit.arrays import Floats, Integers, SparseRows
from measurefit.learn.mkl.basis import Expansion, Knots
from measurefit.learn.mkl.kernels import View
from measurefit.model.scorers.kernel import Bumps, Curve, KernelScorer, Slopes, Support


def scorer_of(expansion: Expansion) -> KernelScorer:
    basis, bank, intercept = expansion.basis, expansion.basis.bank, expansion.intercept
    first, slopes = len(basis.rows.dense), np.zeros(basis.rows.width)
    bumps: list[tuple[Integers, Floats, Floats, Floats]] = [(*Knots.none(), np.empty(0))]
    curves: dict[int, list[Curve]] = {}
    for kernel, knots, weights in zip(bank.kernels, basis.knots, expansion.weights, strict=True):
        view, weights = bank.views[kernel.view], weights.astype(np.float64)
        if kernel.kind == "linear":
            dense, sparse = np.split(weights, [len(view.dense)])
            slopes[view.dense] += dense
            slopes[first : first + len(sparse)] += sparse
            intercept -= float(dense @ view.origin)
        elif kernel.kind == "additive":
            at = knots.at.astype(np.float64) + view.origin[knots.features]
            bumps.append((view.dense[knots.features], at, knots.gammas, weights))
        else:
            curve = Curve(kernel.kind, kernel.gamma, kernel.degree, kernel.coef0, weights)
            curves.setdefault(kernel.view, []).append(curve)
    supports = []
    for number, shared in curves.items():
        view, points = bank.views[number], basis.centres[number]
        rare, block = rare_features(view), points.sparse
        indices = np.searchsorted(rare, block.indices + first).astype(np.int32)
        rows = SparseRows(block.starts, indices, block.values, len(rare))
        supports.append(
            Support(view.dense, view.origin, points.dense, rare, rows, sorted(shared, key=lambda c: c.gamma))
        )
    used = np.flatnonzero(slopes)
    return KernelScorer(
        intercept, Slopes(used, slopes[used]), Bumps(*map(np.concatenate, zip(*bumps, strict=True))), supports
    )


def rare_features(view: View) -> Integers:
    runs = [np.arange(start, stop) for start, stop in view.edges.reshape(-1, 2)]
    return np.setdiff1d(np.concatenate([view.dense, *runs]), view.dense)
