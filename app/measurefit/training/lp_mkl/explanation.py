"""What a trained Lp-MKL model says about itself."""

from typing import Any, Literal, TypeAlias

import numpy as np

from measurefit.arrays import Floats
from measurefit.encoding.encoder import Encoder
from measurefit.learn.executor import Executor
from measurefit.learn.mkl.basis import Expansion
from measurefit.learn.mkl.problem import Convergence
from measurefit.learn.shards import BinaryProblem, Features, Shard
from measurefit.model.summary import KernelWeight, SolverReport
from measurefit.problems import Notice
from measurefit.specification.lp_mkl_params import LpMklParams
from measurefit.training.lp_mkl.bank import NamedBank
from measurefit.training.lp_mkl.search import KernelCandidate

SolverName: TypeAlias = Literal["newton", "sublbfgs", "working_set", "landmarks"]
SHARE_ROWS = 512


def params_used(
    params: LpMklParams, named: NamedBank, candidate: KernelCandidate, solver: SolverName
) -> dict[str, Any]:
    """The parameters that give this model again."""
    solver_param = {"working_set": "newton", "landmarks": "smoothed" if candidate.smoothing else "auto"}
    return params.model_dump() | {
        "C": candidate.C,
        "p": candidate.p,
        "lambda": candidate.lambda_,
        "class_weight": params.class_weight if isinstance(params.class_weight, dict) else candidate.class_weight,
        "landmarks": candidate.landmarks if solver == "landmarks" else None,
        "solver": solver_param.get(solver, params.solver),
        "kernels": [spec.model_dump(exclude_none=True) for spec in named.specs],
    }


def solver_report(
    params: LpMklParams, candidate: KernelCandidate, convergence: Convergence, solver: SolverName
) -> SolverReport:
    return SolverReport(
        name=solver,
        objective=candidate.lambda_ * convergence.objective,
        gap=convergence.gap,
        rounds=convergence.steps,
        converged=convergence.gap <= params.tol,
    )


def solver_warnings(params: LpMklParams, solver: SolverName) -> list[Notice]:
    if params.solver != "sublbfgs" or solver == "sublbfgs":
        return []
    message = (
        "The solver 'sublbfgs' needs whole kernels, which did not fit in the memory or the time, so another was used. "
        "MEASUREFIT_MAX_KERNEL_BYTES and time_limit raise those limits."
    )
    return [Notice(code="solver_changed", message=message)]


def kernel_weights(
    executor: Executor,
    named: NamedBank,
    expansion: Expansion,
    theta: Floats,
    problem: BinaryProblem,
    encoder: Encoder,
) -> list[KernelWeight]:
    """A share is the variance of the kernel's part of the score, on some training rows, over the sum of them all."""
    share = SHARE_ROWS / sum(executor.shard_rows)
    variances = expansion.kernel_scores(executor.map_reduce(sample_rows, (problem, share), Features.stack)).var(axis=1)
    return [
        KernelWeight(
            name=spec.name or spec.type, columns=spec.columns or encoder.column_names, weight=weight, share=part
        )
        for spec, weight, part in zip(named.specs, theta, variances / max(variances.sum(), 1e-300), strict=True)
    ]


def sample_rows(shard: Shard, task: tuple[BinaryProblem, float]) -> Features:
    problem, share = task
    shuffled = np.random.default_rng(0).permutation(shard.members(problem.parts))
    return shard.features.take(shuffled[: int(share * len(shard)) + 1])
