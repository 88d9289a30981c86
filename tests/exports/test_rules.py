import math

import pytest

from measurefit.exports.rules import eased


@pytest.mark.parametrize("logit", [-30, 0, 5, 28])
def test_an_exported_threshold_forgives_rounding_and_no_more(logit):
    threshold, lower = (1 / (1 + math.exp(-each)) for each in (logit, logit - 0.01))
    assert lower < eased(threshold) < math.nextafter(threshold, 0)
