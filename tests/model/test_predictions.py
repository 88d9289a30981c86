from dataclasses import replace

import numpy as np
import pytest

from measurefit.model.csv_cells import cell_text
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


@pytest.mark.parametrize("text", ["=1", "+1+1", "-2+3", "-1-1", "@SUM(A1)", "-2+3+cmd|' /C calc'!A0", "\uff1d1+1"])
def test_a_formula_that_starts_like_a_number_gets_an_apostrophe_too(text):
    assert cell_text(text) == f"'{text}"


@pytest.mark.parametrize(
    "text", ["+4915112345678", "+1 (555) 010-0000", "+", "-", "--", "+/-", "@", "-5", "+1", "-1.5e-7", "-1,5 %", "a=b"]
)
def test_signs_numbers_and_phone_numbers_stay_as_they_are(text):
    assert cell_text(text) == text
