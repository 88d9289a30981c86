"""No one training row's values leave in an SMLM model, its report or its reasons."""

import io
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from measurefit.model.file import write_model
from measurefit.privacy import roundest
from measurefit.report.page import render_report


def staff(seed):
    random = np.random.default_rng(seed)
    surnames = ["Okafor"] * 20 + ["Lindqvist"] * 12 + [f"Rare{letter}name" for letter in "abcdefghijklmn" * 2]
    salary, hired = random.normal(60_000, 15_000, 60).round(2), random.integers(0, 9 * 10**7, 60)
    notes = [f"was seen with {name} at the usual weekly meeting number {n}" for n, name in enumerate(surnames)]
    frame = pd.DataFrame({"salary": salary, "surname": surnames, "note": notes})
    frame["hired"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(hired, "s")
    return frame.assign(y=random.logistic(np.abs(salary - 60_000) / 3000 - 4 + 2 * (frame.surname == "Okafor")) > 0)


def contents(model):
    """The model file's text, and every number in it."""
    with zipfile.ZipFile(io.BytesIO(write_model(model))) as archive:
        text = archive.read("model.json").decode()
        arrays = [np.load(io.BytesIO(archive.read(name))).ravel() for name in archive.namelist() if ".npy" in name]
    return text, np.concatenate([*arrays, np.array(re.findall(r"\d+\.?\d*", text), float)])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("job", [{}, {"params": {"C": 1000}}, {"params": {"C": 1000}, "as_of": "2024-01-01"}])
def test_a_model_holds_no_rare_name_and_no_rows_number(shop, seed, job):
    frame = staff(seed)
    model = shop.train(frame, "y", **job)
    text, numbers = contents(model)
    reasons = model.predict([{"salary": 1, "surname": "Nobody", "note": "", "hired": "2021-01-01"}], explain=50)[0]
    for shown in (text, str(render_report(model, "staff")), str(reasons)):
        assert not re.search("rare.name", shown, re.IGNORECASE)
        assert not any(str(value) in shown for value in (*frame.salary, *frame.hired))
    secrets = np.concatenate([frame.salary, (frame.hired - pd.Timestamp(0)).dt.total_seconds()])
    assert np.abs(numbers[:, None] - secrets).min() > 0.02
    # Nor can a row's number be worked out from a stored score.
    own = model.heads[0].calibration.logits(model.predict(frame, as_of=job.get("as_of")).scores[0])
    alone = [logit for logit in own if np.count_nonzero(own == logit) == 1]
    assert not any(np.isclose(model.held_out.served, logit, rtol=1e-9, atol=0).any() for logit in alone)


@given(st.integers(-(10**9), 10**9), st.integers(0, 10**6), st.integers(-20, 20))
def test_the_roundest_number_has_the_most_trailing_zeros(start, width, exponent):
    low, high = (float(f"{end}e{exponent}") for end in (start - 0.25, start + width + 0.25))
    step = next(10**power for power in range(10, -1, -1) if (start + width) // 10**power * 10**power >= start)
    [found] = roundest(np.array([low]), np.array([high]))
    assert low <= found <= high
    assert round(found / 10.0**exponent) % step == 0
