"""A model that reads dates goes on working as time passes."""

import numpy as np
import pandas as pd
import pytest

from measurefit.model.file import read_model, write_model
from measurefit.problems import InputError
from tests.problems import codes

DRAWN = pd.Timestamp("2024-01-20")


def customers(rows=1500, seed=0, mean_days=40):
    random = np.random.default_rng(seed)
    idle, calls = random.exponential(mean_days, rows).astype(int), random.poisson(2, rows)
    churned = random.logistic(-3 + 2 * np.minimum(idle / mean_days, 3) + 0.4 * (calls - 2)) > 0
    return pd.DataFrame({"last_login": DRAWN - pd.to_timedelta(idle, "D"), "calls": calls, "churned": churned})


def later(frame, days):
    return frame.assign(**{name: frame[name] + pd.Timedelta(days=days) for name in frame.select_dtypes("datetime")})


@pytest.mark.parametrize("algorithm", ["smlm", "lp_mkl"])
@pytest.mark.parametrize("mean_days", [3, 40, 300])
def test_without_as_of_the_same_share_is_flagged_as_the_months_pass(shop, algorithm, mean_days):
    frame = customers(mean_days=mean_days)
    model = shop.train(frame, algorithm=algorithm)
    shares = [model.predict(later(frame, days)).codes.mean() for days in (0, 31, 90, 183)]
    assert shares == pytest.approx([shares[0]] * 4, abs=0.03)
    assert "no_as_of" in codes(model)


@pytest.mark.parametrize("algorithm", ["smlm", "lp_mkl"])
def test_with_a_date_as_as_of_a_date_is_an_age(shop, algorithm):
    frame = customers()
    model = read_model(write_model(shop.train(frame, algorithm=algorithm, as_of="2024-01-20")))
    assert (model.summary.as_of, "days since last_login" in model.summary.ranges) == ("2024-01-20", True)
    assert model.summary.metrics["auroc"].value > 0.8
    then = model.predict(frame, as_of=DRAWN).scores
    np.testing.assert_array_equal(model.predict(later(frame, 183), as_of="2024-07-21T09:30:00Z").scores, then)
    longest_idle = frame.assign(last_login=pd.Timestamp("1990-01-01"))
    np.testing.assert_array_equal(model.predict(longest_idle).scores, model.predict(longest_idle, as_of=DRAWN).scores)


def test_a_reasons_typical_date_moves_with_the_moment_of_scoring(shop):
    model, row = shop.train(customers(), as_of="2024-01-20"), [{"last_login": "2025-01-01", "calls": 2}]
    [reason] = model.predict(row, as_of="2025-06-01", explain=1)[0]["reasons"]
    assert (pd.Timestamp("2025-06-01") - pd.Timestamp(reason["typical"])).days == pytest.approx(40 * np.log(2), abs=3)


@pytest.mark.parametrize("job", [{"as_of": "drawn"}, {"validation": {"time_column": "drawn"}}])
def test_ages_are_counted_to_the_as_of_column_which_is_by_default_the_time_column(shop, job):
    offsets = pd.to_timedelta(np.random.default_rng(1).integers(0, 10, 1500), "D")
    frame = customers().pipe(lambda f: f.assign(drawn=DRAWN + offsets, last_login=f.last_login + offsets))
    model = shop.train(frame, **job)
    assert any("days since last_login" in term.term for term in model.summary.terms)
    assert model.summary.columns_used == ["last_login", "calls", "drawn"]
    np.testing.assert_allclose(model.predict(later(frame, 400)).scores, model.predict(frame).scores)
    with pytest.raises(InputError, match="counts ages to its column 'drawn'"):
        model.predict(frame, as_of="2024-01-20")


def test_an_as_of_column_may_be_the_same_in_every_row(shop):
    assert shop.train(customers().assign(drawn=DRAWN), as_of="drawn").summary.metrics["auroc"].value > 0.8


def test_the_days_between_two_dates_are_read_and_count_as_two_columns(shop):
    random = np.random.default_rng(0)
    ordered, wait = DRAWN - pd.to_timedelta(random.integers(0, 300, 800), "D"), random.integers(0, 30, 800)
    frame = pd.DataFrame({"shipped": ordered + pd.to_timedelta(wait, "D"), "ordered": ordered, "y": wait > 20})
    frame["weight"] = (wait + random.normal(0, 15, 800)).round(1)
    model = shop.train(frame, "y")
    assert any("days from ordered to shipped" in term.term for term in model.summary.terms)
    assert (model.predict(later(frame, 1000)).codes == frame.y).mean() > 0.97
    assert len(shop.train(frame, "y", params={"max_columns": 1}).summary.columns_used) <= 1


@pytest.mark.parametrize(("days", "has_month"), [(400, False), (731, True)])
def test_the_month_is_read_once_the_table_spans_two_years(shop, days, has_month):
    dates = pd.Series(
        pd.Timestamp("2022-01-01") + pd.to_timedelta(np.random.default_rng(0).integers(0, days, 900), "D")
    )
    model = shop.train(pd.DataFrame({"when": dates, "y": dates.dt.month == 12}), "y")
    assert ("month(when)" in model.summary.ranges) == has_month


@pytest.mark.parametrize(
    ("as_of", "cause"),
    [("last_logn", "Did you mean 'last_login'"), ("calls", "must hold dates"), ("1/2/2024", "such as")],
)
def test_a_bad_as_of_is_refused_with_its_cause(shop, as_of, cause):
    with pytest.raises(InputError, match=cause):
        shop.train(customers(200), as_of=as_of)
