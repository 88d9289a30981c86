"""Lp-MKL's parameters."""

from measurefit.modeling.params import SharedParams


class LpMklParams(SharedParams):
    pass
