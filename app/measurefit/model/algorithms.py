"""The table of algorithms. All else about one is in its parameters, its scorer and its folder in `training`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, TypeAlias

from measurefit.model.reasons.changes import Contributions
from measurefit.model.reasons.kernels import kernel_contributions
from measurefit.model.reasons.linear import linear_contributions
from measurefit.model.scorers.kernel import KernelScorer
from measurefit.model.scorers.linear import LinearScorer
from measurefit.model.scorers.protocol import Scorer
from measurefit.problems import one_of
from measurefit.specification.lp_mkl_params import LpMklParams
from measurefit.specification.smlm_params import SmlmParams

if TYPE_CHECKING:
    from measurefit.training.learner import Method
    from measurefit.training.problem import TrainingProblem

Params: TypeAlias = SmlmParams | LpMklParams


@dataclass(frozen=True)
class Algorithm:
    title: str
    params: type[Params]
    scorer: type[Scorer]
    contributions: Contributions
    load_method: Callable[[], "Method"]
    """The solvers are imported only to train, since scoring must not wait for them."""
    check: Callable[["TrainingProblem"], None] = lambda problem: None
    """Raises `InputError` if the parameters are sure to fail on this table."""


def _smlm_method() -> "Method":
    from measurefit.training.smlm import learner

    return learner


def _lp_mkl_method() -> "Method":
    from measurefit.training.lp_mkl import learner

    return learner


def _check_lp_mkl(problem: "TrainingProblem") -> None:
    from measurefit.training.lp_mkl.param_checks import check_params

    check_params(problem.request.params, problem)


ALGORITHMS = {
    "smlm": Algorithm("Sparse additive model (SMLM)", SmlmParams, LinearScorer, linear_contributions, _smlm_method),
    "lp_mkl": Algorithm(
        "Kernel model (Lp-MKL)", LpMklParams, KernelScorer, kernel_contributions, _lp_mkl_method, _check_lp_mkl
    ),
}
AlgorithmName: TypeAlias = Annotated[str, one_of(ALGORITHMS)]
