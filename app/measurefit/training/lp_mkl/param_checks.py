"""Refusing a request whose kernels or class weights cannot be used, before it becomes a job."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from measurefit.encoding.encoder import Encoder
from measurefit.problems import InputError
from measurefit.specification.lp_mkl_params import LpMklParams
from measurefit.tables.batch import Batch
from measurefit.tables.dataset.labels import Label, find_class
from measurefit.tables.schema import Column
from measurefit.training.encoder_fitting import fit_encoder
from measurefit.training.problem import TrainingProblem


def check_params(params: Any, problem: TrainingProblem) -> None:
    class_weights(params, problem.target.labels)
    if may_lack_kernels(params, problem.columns):
        sample, _ = problem.sources[0].sample(problem.columns_read, problem.request.seed)
        encoder, _ = fit_encoder(problem.sources[0], sample, problem.columns, params, problem.as_of)
        check_kernels(params, encoder, sample)


def may_lack_kernels(params: LpMklParams, columns: Sequence[Column]) -> bool:
    """False where some kernel is sure to suit its columns."""
    names = {column.name for column in columns}
    return params.kernels is not None and not any(
        kernel.gamma is None and kernel.type != "poly" and params.scale and names.intersection(kernel.columns or names)
        for kernel in params.kernels
    )


def check_kernels(params: LpMklParams, encoder: Encoder, sample: Batch) -> None:
    """Make the bank from the sample, as the job would."""
    from measurefit.training.lp_mkl.bank import bank_of  # its loops are compiled, and few requests need them here

    bank_of(params, encoder, encoder.encode(sample, np.float32))


def class_weights(params: LpMklParams, labels: Sequence[Label]) -> tuple[float, ...]:
    """For each of these labels, the cost of a row, unless the classes are balanced."""
    weights = [1.0] * len(labels)
    for label, weight in params.class_weight.items() if isinstance(params.class_weight, dict) else ():
        if (place := find_class(labels, label)) is None:
            known = ", ".join(map(repr, labels[:20]))
            raise InputError(f"class_weight names {label!r}, and the model's labels are {known}.")
        weights[place] = weight
    return tuple(weights)
