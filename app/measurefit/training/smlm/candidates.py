"""What SMLM's search tries, in which order, and when it stops."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from measurefit.learn.measures.base import Measure
from measurefit.learn.smlm.knots import Shape
from measurefit.learn.smlm.losses.of_measure import default_smoothing
from measurefit.specification.params import choices
from measurefit.specification.smlm_params import SmlmParams

PATH_RATIO, PATH_LENGTH = 3.0, 10
"""Each λ of a path is a third of the last."""
MIN_GAIN, CLEAR_FALL, FAST_FALL = 0.002, 0.01, 0.005
MANY_FEATURES = 300
RIDGE, AUROC_RIDGE, PRUNE = 1.0, 3.0, 0.01


class Recipe(NamedTuple):
    """All of a candidate but its C."""

    shape: Shape
    pairs: bool
    smoothing: float
    ridge: float
    prune: float
    solver: str

    def params(self) -> dict[str, Any]:
        basis = "linear" if self.shape == "linear" else "pairs" if self.pairs else "additive"
        return {"basis": basis, **{name: getattr(self, name) for name in ("smoothing", "ridge", "prune", "solver")}}

    @property
    def is_smooth_newton(self) -> bool:
        return self.solver == "newton" and self.smoothing > 0


class SmlmCandidate(NamedTuple):
    recipe: Recipe
    C: float
    lambda_: float
    """What C comes to on all training rows. Folds share it, so that their scores are on the final model's scale."""


class HeldOutResult(NamedTuple):
    """A candidate on held-out rows."""

    quality: float
    loss: float
    features: int


class RegularisationPath(NamedTuple):
    """Candidates from the sparsest on."""

    candidates: list[SmlmCandidate]
    exhaustive: bool
    """Whether all are tried. Otherwise the search ends once they stop getting better."""

    def next_candidate(self, known: dict[SmlmCandidate, HeldOutResult]) -> SmlmCandidate | None:
        tried = [known[candidate] for candidate in self.candidates if candidate in known]
        if len(tried) < len(self.candidates) and (self.exhaustive or should_continue(tried)):
            return self.candidates[len(tried)]
        return None


def should_continue(tried: list[HeldOutResult]) -> bool:
    """The last candidates cost the most, so one clear fall ends a path. So do two steps that gain next to nothing.

    While the loss still falls fast the model is too small, and its measure can dip on the way up. Once it is large,
    the step past the peak would cost more than all before it, so the path ends where the gains have nearly stopped.
    """
    if len(tried) < 3:
        return True
    qualities = [each.quality for each in tried]
    if tried[-1].features > MANY_FEATURES and qualities[-1] - qualities[-2] < (qualities[-2] - qualities[-3]) / 3:
        return False
    if tried[-1].loss < min(earlier.loss for earlier in tried[:-1]) - FAST_FALL:
        return True
    best = max(qualities)
    return qualities[-1] > best - CLEAR_FALL and (len(qualities) < 4 or best > max(qualities[:-2]) + MIN_GAIN)


def recipes_of(params: SmlmParams, measure: Measure) -> list[Recipe]:
    ranked = measure.exact_loss == "pairs"
    smoothings = [default_smoothing(measure)] if params.smoothing is None else choices(params.smoothing)
    recipes = []
    for basis, smoothing, ridge in product(choices(params.basis), smoothings, choices(params.ridge)):
        solver: str = params.solver
        if solver == "auto":
            solver = "cutting_plane" if smoothing == 0 and measure.exact_loss == "tuples" else "newton"
        pairs = basis == "pairs" or (basis == "auto" and solver == "newton" and smoothing > 0)
        shape: Shape = "linear" if basis == "linear" else "segments" if ranked else "hinges"
        ridge = (AUROC_RIDGE if ranked else RIDGE) * pairs if ridge is None else ridge
        prune = PRUNE * pairs if params.prune is None else params.prune
        recipes.append(Recipe(shape, pairs, smoothing, ridge, prune, solver))
    return list(dict.fromkeys(recipes))


def lambda_grid(lambda_max: float) -> list[float]:
    """A λ that leaves every fold's model empty, then a path down from `lambda_max`, at which the first term enters.

    They are powers of the ratio, so the labels of held-out rows cannot shift a candidate, only the path's ends.
    """
    top = int(np.floor(np.log(lambda_max / 1.5) / np.log(PATH_RATIO)))
    return [PATH_RATIO ** (top + 8), *(PATH_RATIO ** (top - step) for step in range(PATH_LENGTH))]
