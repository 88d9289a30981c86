"""The kernel weights θ, and the p-norms that give them."""

import numpy as np

from measurefit.arrays import Floats


def conjugate(p: float) -> float:
    """The q with 1/p + 1/q = 1."""
    return p / (p - 1)


def norm(u: Floats, q: float) -> float:
    """‖u‖_q of the positive part. It is scaled first, since q is huge where p is near 1."""
    top = u.max()
    return float(top * ((np.maximum(u, 0) / top) ** q).sum() ** (1 / q)) if top > 0 else 0.0


def normalised(u: Floats, q: float) -> Floats:
    """u/‖u‖_q, kept positive. All are equal at u = 0."""
    ratios = np.maximum(u / u.max(), 1e-12) if u.max() > 0 else np.ones(len(u))
    scaled: Floats = ratios / (ratios**q).sum() ** (1 / q)
    return scaled


def dual_weights(u: Floats, q: float) -> Floats:
    """The θ on the unit p-ball that maximises θ·u: the gradient of ‖u‖_q."""
    theta = normalised(u, q) ** (q - 1)
    return theta / norm(theta, conjugate(q)) if q > 1 else theta


def dual_curvature(u: Floats, q: float) -> Floats:
    """The Hessian of ‖u‖_q, or zero at its kink."""
    if u.max() <= 0:
        return np.zeros((len(u), len(u)))
    ratios = normalised(u, q)
    theta = ratios ** (q - 1)
    hessian: Floats = (q - 1) / norm(u, q) * (np.diag(theta / ratios) - np.outer(theta, theta))
    return hessian


def primal_weights(squares: Floats, p: float) -> Floats:
    """The θ on the unit p-ball that minimises Σ ‖w_m‖²/θ_m, given each ‖w_m‖² (Kloft et al. 2011)."""
    ratios = np.maximum(squares / squares.max(), 1e-60) if squares.max() > 0 else np.ones(len(squares))
    theta: Floats = ratios ** (1 / (p + 1))
    return theta / norm(theta, p)
