"""Refusing a request none of whose kernels can be used, before it becomes a job."""

from collections.abc import Sequence

import numpy as np

from measurefit.modeling.encoding.fitting import fit_encoder
from measurefit.modeling.lp_mkl.params import LpMklParams
from measurefit.modeling.sources import Source
from measurefit.tables.schema import Column


def check_kernels(params: LpMklParams, source: Source, columns: Sequence[Column], seed: int) -> None:
    """Make the bank from the sample that the job would, unless some kernel is sure to suit its columns."""
    names = {column.name for column in columns}
    if params.kernels is None or any(
        kernel.gamma is None and kernel.type != "poly" and params.scale and names.intersection(kernel.columns or names)
        for kernel in params.kernels
    ):
        return
    from measurefit.modeling.lp_mkl.bank import bank_of  # its loops are compiled, and few requests need them here

    sample, _ = source.sample(columns, seed)
    encoder, _ = fit_encoder(source, sample, columns, params)
    bank_of(params, encoder, encoder.encode(sample, np.float32))
