"""From the solver's expansion to the scorer that a model file holds."""

import numpy as np

from measurefit.arrays import Floats, Integers, SparseRows
from measurefit.learn.mkl.basis import Expansion, Knots
from measurefit.learn.mkl.kernels import Points, View
from measurefit.model.scorers.kernel import Bumps, Curve, KernelScorer, Slopes, Support


def scorer_of(expansion: Expansion) -> KernelScorer:
    basis, bank, intercept = expansion.basis, expansion.basis.bank, expansion.intercept
    first_sparse, linear_weights = len(basis.rows.dense), np.zeros(basis.rows.width)
    bumps: list[tuple[Integers, Floats, Floats, Floats]] = [(*Knots.none(), np.empty(0))]
    curves: dict[int, list[Curve]] = {}
    for kernel, knots, weights in zip(bank.kernels, basis.knots, expansion.weights, strict=True):
        view, weights = bank.views[kernel.view], weights.astype(np.float64)
        if kernel.kind == "linear":
            dense, sparse = np.split(weights, [len(view.dense)])
            linear_weights[view.dense] += dense
            linear_weights[first_sparse : first_sparse + len(sparse)] += sparse
            intercept -= float(dense @ view.origin)
        elif kernel.kind == "additive":
            at = knots.at.astype(np.float64) + view.origin[knots.features]
            bumps.append((view.dense[knots.features], at, knots.gammas, weights))
        else:
            curve = Curve(kernel.kind, kernel.gamma, kernel.degree, kernel.coef0, weights)
            curves.setdefault(kernel.view, []).append(curve)
    supports = [support_of(bank.views[view], basis.centres[view], first_sparse, each) for view, each in curves.items()]
    used = np.flatnonzero(linear_weights)
    all_bumps = Bumps(*map(np.concatenate, zip(*bumps, strict=True)))
    return KernelScorer(intercept, Slopes(used, linear_weights[used]), all_bumps, supports)


def support_of(view: View, points: Points, first_sparse: int, curves: list[Curve]) -> Support:
    """The rows that these curves are centred on, as their view reads them."""
    runs = [np.arange(start, stop) for start, stop in view.edges.reshape(-1, 2)]
    rare = np.setdiff1d(np.concatenate([view.dense, *runs]), view.dense)
    indices = np.searchsorted(rare, points.sparse.indices + first_sparse).astype(np.int32)
    rows = SparseRows(points.sparse.starts, indices, points.sparse.values, len(rare))
    return Support(view.dense, view.origin, points.dense, rare, rows, sorted(curves, key=lambda curve: curve.gamma))
