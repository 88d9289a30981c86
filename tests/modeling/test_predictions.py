from dataclasses import replace

import numpy as np
import pytest

from measurefit.modeling.predictions import cell_text
from tests.problems import churn


def test_a_row_exactly_at_the_threshold_is_flagged_and_one_just_below_is_not(shop):
    model, row = shop.train(churn(200), params={"C": 100}, validation={"method": "none"}), churn(1)
    chance = model.predict(row)[0]["probability"]
    for threshold, label in ((chance, "yes"), (float(np.nextafter(chance, 1)), "no")):
        own = replace(model, summary=model.summary.model_copy(update={"threshold": threshold}))
        assert own.predict(row)[0]["label"] == model.predict(row, threshold=threshold)[0]["label"] == label


@pytest.mark.parametrize("padding", ["", " ", "\t", "\r"])
@pytest.mark.parametrize("sign", "=+-@")
def test_text_that_a_spreadsheet_would_run_gets_an_apostrophe(padding, sign):
    assert cell_text(f"{padding}{sign}A1") == f"'{padding}{sign}A1"
