"""Kernels and optima from scikit-learn and a conic solver, and banks to compare with them."""

import cvxpy as cp
import numpy as np
from sklearn.metrics.pairwise import linear_kernel, polynomial_kernel, rbf_kernel

from measurefit.learn.mkl.kernels import Bank, Kernel
from measurefit.learn.mkl.sample_statistics import view_of

MIXED = [
    Kernel("rbf", 0, 0.05, scale=2.0),
    Kernel("linear", 0, scale=0.2),
    Kernel("rbf", 0, 0.8),
    Kernel("poly", 0, 0.1, 2, 1.0, scale=0.5),
    Kernel("additive", 1, 0.7, scale=1.5),
    Kernel("rbf", 0, 0.3),
]
"""Every kind. The first and third are two rungs apart on one ladder."""


def bank_over(features, kernels=MIXED):
    every = np.arange(features.width)
    return Bank([view_of(every, features, centred=False, additive=kind) for kind in (False, True)], kernels)


def matrix(kernel, left, right):
    if kernel.kind == "additive":
        return kernel.scale * np.exp(-kernel.gamma * (left[:, None] - right) ** 2).mean(axis=2)
    if kernel.kind == "poly":
        return kernel.scale * polynomial_kernel(left, right, kernel.degree, kernel.gamma, kernel.coef0)
    return kernel.scale * (
        rbf_kernel(left, right, kernel.gamma) if kernel.kind == "rbf" else linear_kernel(left, right)
    )


def conic_optimum(matrices, signs, costs, p, intercept=True, smoothing=0):
    """The objective and θ, from the primal with a mixed norm over each kernel's explicit features."""
    roots = [vectors * np.sqrt(values.clip(0)) for values, vectors in map(np.linalg.eigh, matrices)]
    blocks, b, lengths = [cp.Variable(len(signs)) for _ in roots], cp.Variable(), cp.Variable(len(roots))
    scores = sum(root @ w for root, w in zip(roots, blocks, strict=True)) + (b if intercept else 0)
    penalty = cp.square(cp.pnorm(lengths, 2 * p / (p + 1))) + cp.square(b)
    limits = [cp.norm(w) <= lengths[m] for m, w in enumerate(blocks)]
    depths = cp.pos(1 - cp.multiply(signs, scores) + smoothing / 2)
    losses = cp.huber(depths, smoothing) / (2 * smoothing) if smoothing else depths
    problem = cp.Problem(cp.Minimize(penalty / 2 + costs @ losses), limits)
    objective, theta = problem.solve(cp.CLARABEL), lengths.value.clip(0) ** (2 / (p + 1))
    return objective, theta / np.linalg.norm(theta, p)


def curved(rows, seed=0, noise=0.3, rare=20):
    """Three numbers, then `rare` sparse columns of which the first is common, and labels with a bent boundary."""
    random = np.random.default_rng(seed)
    shown = random.random((rows, rare)) < np.where(np.arange(rare) == 0, 0.5, 0.03)
    X = np.hstack([random.normal(size=(rows, 3)), shown * random.uniform(0.5, 2, (rows, rare))])
    X = X.astype(np.float32).astype(float)
    signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3:5].sum(axis=1)
    return X, (signal + noise * random.normal(size=rows) > 1).astype(np.int16)
