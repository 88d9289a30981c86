"""Refusing a request none of whose kernels can be used, before it becomes a job."""

from collections.abc import Sequence

import numpy as np

from measurefit.modeling.encoding.encoder import Encoder
from measurefit.modeling.lp_mkl.params import LpMklParams
from measurefit.tables.batch import Batch
from measurefit.tables.schema import Column


def may_lack_kernels(params: LpMklParams, columns: Sequence[Column]) -> bool:
    """False where some kernel is sure to suit its columns."""
    names = {column.name for column in columns}
    return params.kernels is not None and not any(
        kernel.gamma is None and kernel.type != "poly" and params.scale and names.intersection(kernel.columns or names)
        for kernel in params.kernels
    )


def check_kernels(params: LpMklParams, encoder: Encoder, sample: Batch) -> None:
    """Make the bank from the sample, as the job would."""
    from measurefit.modeling.lp_mkl.bank import bank_of  # its loops are compiled, and few requests need them here

    bank_of(params, encoder, encoder.encode(sample, np.float32))
