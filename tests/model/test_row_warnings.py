import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

from measurefit.evaluation.evaluate import evaluate
from measurefit.limits import Limits
from measurefit.model.file import read_model, write_model
from measurefit.model.monitoring.drift import chi_square_tail
from tests.problems import Workshop

QUICK = {"params": {"C": 100, "basis": "additive"}, "validation": {"method": "none"}}
ROW = {"age": 50, "income": 30_000, "plan": "basic", "town": "town 1"}


def people(rows, seed):
    """`income` has a long tail, and `town` has many rare levels."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.integers(20, 81, rows),
            "income": random.lognormal(10, 1, rows).round(2),
            "plan": random.choice(["basic", "plus"], rows),
            "town": [f"town {number}" for number in random.zipf(2, rows)],
        }
    )
    signal = frame.age / 15 + np.log(frame.income) + (frame.plan == "basic") + (frame.town == "town 1")
    return frame.assign(churned=signal + random.normal(0, 0.5, rows) > 15)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return read_model(write_model(Workshop(tmp_path_factory.mktemp("warnings")).train(people(2000, 0), **QUICK)))


def found(answer):
    return {(notice.code, notice.column) for notice in answer.warnings}


@pytest.mark.parametrize(
    ("column", "value", "code"),
    [
        ("age", -999, "out_of_range"),
        ("age", 9_999_999, "out_of_range"),
        ("age", 150, "out_of_range"),
        ("income", 1e9, "out_of_range"),
        ("income", -999, "out_of_range"),
        ("age", None, "unexpected_missing"),
        ("plan", None, "unexpected_missing"),
        ("plan", "student", "unseen_category"),
    ],
)
def test_one_odd_cell_is_a_warning_that_names_its_column(model, column, value, code):
    usual = people(300, 1)[[*ROW]].to_dict("records")
    for rows in ([ROW | {column: value}], [*usual, ROW | {column: value}]):
        [notice] = model.predict(rows).warnings
        assert (notice.code, notice.column, repr(column) in notice.message) == (code, column, True)


def test_fresh_rows_like_the_training_rows_give_no_warning(model):
    assert not found(model.predict([ROW | {"age": 83, "income": 2 * people(2000, 0).income.max()}]))
    for seed, rows in enumerate([1, 10, 60, 200] * 10 + [20_000], start=1):
        assert not found(model.predict(people(rows, seed)))


@pytest.mark.parametrize("column", ["age", "income"])
@pytest.mark.parametrize("factor", [100, 0.01, 0, -1, np.nan])
def test_a_column_in_another_unit_or_all_blank_is_drift(model, column, factor):
    frame = people(200, 2)
    warnings = found(model.predict(frame.assign(**{column: frame[column] * factor})))
    assert ("drift", column) in warnings
    assert {name for _, name in warnings} == {column}


def test_more_rare_levels_than_training_had_are_a_warning(model):
    frame = people(200, 3)
    frame.loc[:49, "town"] = "new town"
    assert ("unseen_category", "town") in found(model.predict(frame))


def test_the_warnings_are_the_same_however_the_rows_arrive(model, shop, tmp_path):
    frame = people(240, 4).assign(income=lambda frame: frame.income / 100)
    frame.loc[[0, 239], "age"], frame.loc[5, "plan"] = [-999, 9_999_999], None
    frame.loc[100:139, "plan"] = [f"plan {number}" for number in range(40, 0, -1)]
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    frame.to_csv(tmp_path / "rows.csv", index=False)
    expected = model.predict(frame).warnings
    assert {notice.code for notice in expected} == {"out_of_range", "unexpected_missing", "unseen_category", "drift"}
    pieces = [(model.reader.read(rows[start : start + 7]), []) for start in range(0, 240, 7)]
    for answer in (model.predict(rows), model.predict(tmp_path / "rows.csv"), model.predict_batches(pieces)):
        assert answer.warnings == expected
    assert evaluate(model, shop.table(frame), Limits()).warnings[-len(expected) :] == expected


@pytest.mark.parametrize("width", [3, 3000])
def test_a_vector_entry_far_out_of_range_is_a_warning(shop, width):
    values = np.random.default_rng(0).normal(size=(300, 2)).round(3)
    text = "".join(f"{int(a > 0)} 1:{a} {width}:{b}\n" for a, b in values)
    sparse = shop.train(text, "label", suffix="svm", **QUICK)
    assert not found(sparse.predict([{"features": {"1": 3.5}}]))
    assert found(sparse.predict([{"features": {"1": 9_999_999}}])) == {("out_of_range", "features")}


def events(start, days, seed, hours=range(24)):
    random = np.random.default_rng(seed)
    offsets = random.integers(0, days, 1500) * 24 + random.choice(hours, 1500)
    when = pd.Timestamp(start) + pd.to_timedelta(offsets, "h")
    signal = (when.hour < 6) * 2.0 + (when.day_of_week > 4) * 2.0 + (when.month > 9) * 2.0
    return pd.DataFrame({"when": when, "churned": signal + random.normal(size=1500) > 2})


def test_a_calendar_part_drifts_only_where_the_rows_cover_its_cycle(shop):
    dated = shop.train(events("2020-01-01", 1096, 0), **QUICK)
    assert {each.kind for each in dated.encoder.numbers.quantities} == {"month", "weekday", "hour"}
    for later in (events("2024-03-01", 1, 1, range(9, 12)), *(events("2024-03-01", n, n) for n in (3, 10, 40, 500))):
        assert not found(dated.predict(later))
    [drift] = evaluate(dated, shop.table(events("2024-03-01", 28, 2, range(6))), Limits()).drift
    assert (drift.column, drift.feature, drift.drifted) == ("when", "hour(when)", True)


def test_a_profile_names_no_rare_level_and_holds_no_single_value(shop):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "salary": random.uniform(20_000, 90_000, 60).round(2),
            "surname": ["Smith"] * 25 + ["Jones"] * 25 + [f"Rare{number // 2}" for number in range(10)],
            "hired": pd.Timestamp("2015-01-01") + pd.to_timedelta(random.integers(0, 3 * 10**8, 60), "s"),
        }
    )
    signal = frame.salary.rank() + frame.hired.rank() + 30 * (frame.surname == "Smith")
    model = shop.train(frame.assign(churned=signal > signal.median()), as_of="2025-01-01", **QUICK)
    profiles = {profile.column.name: profile for profile in model.profiles.of(model.columns)}
    assert profiles["surname"].levels == ["Jones", "Smith"]
    assert not set(profiles["salary"].quantiles) & set(frame.salary)
    assert not set(profiles["hired"].quantiles) & {moment.timestamp() for moment in frame.hired}


@pytest.mark.parametrize("freedom", [1, 2, 3, 10, 21])
def test_the_chi_square_tail_is_that_of_scipy(freedom):
    for statistic in (0, 0.3, 5, 40, 300, 1e6):
        assert chi_square_tail(freedom, statistic) == pytest.approx(chi2.sf(statistic, freedom), rel=1e-9)


def test_warning_of_drift_loads_neither_scipy_nor_numba(model, tmp_path):
    (tmp_path / "model").write_bytes(write_model(model))
    code = (
        "import sys, measurefit\n"
        f"assert measurefit.load_model(sys.argv[1]).predict([{ROW}] * 200).warnings\n"
        "assert not {'scipy', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "model"], check=True)
