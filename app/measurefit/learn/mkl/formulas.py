"""The kernels that compare whole rows. Each is a curve of u: gamma times a squared distance or an inner product.

Training, scoring, reasons and the ONNX export all follow the curve, so it may use arithmetic and NumPy's `exp`, `log`,
`sqrt`, `minimum` and `maximum`, and nothing else. Model files name their formulas, so a released one never changes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

HUGE = 1e25
"""Values are cut here, so that no power of one overflows."""
MIN_EXPONENT = -100.0
"""Exponents are cut here: a smaller result adds nothing, and is slow to compute."""


class Formula(NamedTuple):
    curve: Callable[[Any, int, float], Any]
    """Of u, `degree` and `coef0`."""
    of_distance: bool = True
    options: tuple[str, ...] = ("gamma",)


def gaussian(u: Any, degree: int, coef0: float) -> Any:
    return np.exp(np.maximum(-u, MIN_EXPONENT))


def polynomial(u: Any, degree: int, coef0: float) -> Any:
    return np.minimum(np.maximum(u + coef0, -HUGE), HUGE) ** degree


FORMULAS = {
    "rbf": Formula(gaussian),
    "poly": Formula(polynomial, of_distance=False, options=("gamma", "degree", "coef0")),
}
