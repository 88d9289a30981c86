import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import psycopg
import pytest

from measurefit.modeling.exports import ExportOptions, export
from measurefit.modeling.model import Model
from measurefit.problems import InputError
from tests.engines import run_onnx, run_sql
from tests.problems import churn
from tests.servers import postgres_database
from tests.shipped import HOSTILE, JOBS, on_dates, records

SQL_JOBS = [job for job in JOBS if "kernel" not in job and job != "text"]


@pytest.fixture(scope="module")
def postgres():
    with postgres_database() as url, psycopg.connect(url, autocommit=True) as connection:
        connection.execute("SET TIME ZONE 'Asia/Kolkata'")
        yield lambda *arguments, **options: run_sql(connection, "postgres", *arguments, **options)


@pytest.fixture(scope="module")
def sqlite():
    with closing(sqlite3.connect(":memory:")) as connection:
        yield lambda *arguments, **options: run_sql(connection, "sqlite", *arguments, **options)


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["sqlite", "postgres", "onnx"])
def engine(request):
    return run_onnx if request.param == "onnx" else request.getfixturevalue(request.param)


def assert_same(results, model, rows, **rule):
    expected = model.predict(rows, **rule).columns()
    labels = expected.pop("label")
    assert results["label"] in (labels, list(map(str, labels)))
    for name, values in expected.items():
        assert results[name] == pytest.approx(values, abs=1e-6, rel=1e-9), name


@pytest.mark.parametrize("job", SQL_JOBS)
def test_sql_scores_as_the_model_does(trained, database, job):
    model, rows = trained(job)
    results = database(model, rows)
    assert list(results)[:3] == ["score", "probability", "label"]
    assert_same(results, model, rows)


@pytest.mark.parametrize("job", JOBS)
def test_onnx_scores_as_the_model_does(trained, job):
    model, rows = trained(job)
    assert_same(run_onnx(model, rows), model, rows)


def test_a_row_exactly_at_the_threshold_is_flagged_and_one_below_is_not(trained, engine):
    model, rows = trained("against_rest")
    chances = model.predict(rows).columns()["probability"]
    row = min(range(len(rows)), key=lambda row: abs(chances[row] - 0.5))
    for rise, label in ((0, "3"), (1e-9, "not 3")):
        moved = replace(model, summary=model.summary.model_copy(update={"threshold": chances[row] + rise}))
        assert engine(moved, rows)["label"][row] == label


@pytest.mark.parametrize("as_of", ["2024-06-30", "2024-08-01T05:30:00+05:30", "2024-06-29T23:59:59"])
def test_ages_are_counted_to_the_date_that_is_given(shop, engine, as_of):
    model, rows = on_dates(shop, as_of="2024-06-30")
    assert "days since seen" in model.summary.ranges
    assert_same(engine(model, rows, as_of=as_of), model, rows, as_of=as_of)


def test_sql_counts_ages_to_the_time_at_which_it_runs(shop, database):
    model, _ = on_dates(shop, as_of="2024-06-30")
    now = datetime.now(UTC).replace(microsecond=0)
    # Half a day from the next whole day, so that the time that the test takes changes nothing.
    rows = [dict.fromkeys(["drawn", "seen", "joined"], now - timedelta(days, hours=12)) for days in (20, 90, 150)]
    assert_same(database(model, rows), model, rows, as_of=now)


def test_as_of_is_refused_for_a_model_that_takes_none(trained):
    with pytest.raises(InputError, match="counts ages to its column 'drawn'"):
        export(trained("days_to_column")[0], ExportOptions(format="sql", as_of="2024-06-30"))


def test_class_offsets_move_the_label_and_leave_the_probabilities(trained, engine):
    model, rows = trained("classes")
    offsets = zip(model.summary.per_class.items(), (0.0, 3.0, -2.0), strict=True)
    per_class = {name: each.model_copy(update={"offset": offset}) for (name, each), offset in offsets}
    moved = replace(model, summary=model.summary.model_copy(update={"per_class": per_class}))
    results, plain = engine(moved, rows), model.predict(rows).columns()
    chances = np.array([plain[f"probability_{label}"] for label in (10, 20, 30)]).T
    chosen = (np.log(chances) + np.array([0, 3, -2])).argmax(axis=1)
    assert results["label"] == [(10, 20, 30)[place] for place in chosen] != plain["label"]
    assert_same(results, moved, rows)
    if engine is not run_onnx:
        assert results["probability"] == pytest.approx(chances[np.arange(len(rows)), chosen])


SPELLINGS = {
    "plan": [
        " basic\t",
        "basic\xa0",
        "BASIC",
        "NA",
        " n/a ",
        "Null",
        "?",
        "",
        "None",
        "Cafe\u0301",
        "basic.0",
        "CAFÉ",
        "IT'S;  drop",
    ],
    "paper": ["YES", " y", "True", "t", "1", "1.0", "0", "No ", "false", "maybe", "NaN"],
    "zip": ["501", "0501", "501.0", "00501.00", "000501", "2134", "90210.0", "5010", "0"],
    "joined": [
        *("2023-12-31", "2023-12-31T23:30:00Z", "2023-12-31 23:30:00-02:00", "2022-09-01T01:15:00.5+05:30"),
        *("2020-02-29 07:59 UTC", "2021/9/4", "2021-10", " 2019-01-06 ", "NA", ""),
    ],
}


@pytest.mark.parametrize("column", SPELLINGS)
def test_cells_are_read_in_every_spelling(trained, engine, column):
    model, rows = trained("pairs")
    rows = [rows[0] | {column: cell} for cell in SPELLINGS[column]]
    assert len(set(model.predict(rows).columns()["score"])) > 1
    assert_same(engine(model, rows), model, rows)


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        (HOSTILE, [" 12.5", "", "NA", "1e2", "-3", "1,234.5", "(40)", "7,5", "40-", "$90"]),
        (HOSTILE, [float("nan"), 1e300, -1e300]),
        ("paper", [True, False]),
        ("zip", [501, 90210]),
        ("zip", [501.0, 90210.0]),
    ],
)
def test_sql_takes_columns_of_any_type(trained, database, column, cells):
    model, rows = trained("against_rest")
    rows = [rows[0] | {column: cell} for cell in cells]
    assert_same(database(model, rows), model, rows)


def test_text_that_is_no_number_is_a_gap_in_sql(trained, database):
    model, rows = trained("against_rest")
    cells = ["broken", "2024-01-05", "12abc", "-", "#DIV/0!"]
    assert_same(database(model, [rows[0] | {HOSTILE: x} for x in cells]), model, [rows[0] | {HOSTILE: None}] * 5)


@pytest.mark.parametrize("engine", ["postgres", "onnx"], indirect=True)
def test_dates_with_names_and_twelve_hour_clocks(trained, engine):
    model, rows = trained("pairs")
    cells = ["Fri, 31 Dec 2021 23:00:00 -0500", "September 4, 2022 12:05 AM", "5-Mar-2023 7:00 pm", "2021-09-05 7:00"]
    rows = [rows[0] | {"joined": cell} for cell in cells]
    assert_same(engine(model, rows), model, rows)


def test_the_id_column_comes_back_from_sql(shop, sqlite):
    frame = churn(200).assign(customer=[f"c{number}" for number in range(200)])
    model = shop.train(frame, id_column="customer", params={"C": 10}, validation={"method": "none"})
    assert sqlite(model, records(frame))["id"] == list(frame.customer)


def test_postgres_times_are_read_in_utc_whatever_the_sessions_zone(trained, postgres):
    model, rows = trained("pairs")
    rows = [rows[0] | {"joined": datetime(2021, 12, 31, hour, tzinfo=UTC)} for hour in range(24)]
    assert_same(postgres(model, rows), model, rows)


def test_a_date_that_cannot_be_read_gets_no_score(trained, engine):
    model, rows = trained("pairs")
    results = engine(model, [rows[0] | {"joined": "01/02/2024"}])
    assert pd.isna(results["score"] + results["probability"]).all()


def test_the_training_files_own_way_with_numbers_and_dates_carries_over(shop, engine):
    random = np.random.default_rng(0)
    price = random.integers(0, 300_000, 300) / 100
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, 300), "D")
    frame = pd.DataFrame(
        {
            "price": [f"{x:,.2f} €".translate(str.maketrans(",.", ".,")) for x in price],
            "day": [f"{x.day}/{x.month}/{x.year % (100 if x.day % 2 else 10000)}" for x in day],
        }
    )
    model = shop.train(frame.assign(churned=price / 300 + day.month + day.day_of_week > 14), params={"C": 100})
    assert model.summary.columns_used == ["price", "day"]
    rows = records(frame.assign(price=price.round(2) + 0.001))
    assert_same(engine(model, rows), model, rows)
    if engine is not run_onnx:
        rows = [*records(frame), {"price": "1.234", "day": "31.12.2021"}]
        assert_same(engine(model, rows), model, rows)


def test_a_thousand_long_levels_and_two_that_differ_only_in_case(shop, engine):
    levels = [f"Überweisung-{number}-an-die-Filiale Hauptstraße" for number in range(1000)]
    frame = pd.DataFrame({"payee": levels * 5, "churned": [number % 3 == 0 for number in range(1000)] * 5})
    model = shop.train(frame, params={"C": 1e5}, validation={"method": "none"})
    [category] = model.encoder.categories
    category.levels[:2] = ["TIN", "tin"]
    model = Model.from_bytes(model.to_bytes())
    rows = [{"payee": payee} for payee in [*levels[::37], levels[3].upper(), "TIN", "tin", "Tin"]]
    assert len(set(model.predict(rows[-3:]).columns()["score"])) == 2
    assert_same(engine(model, rows), model, rows)


def test_a_thousand_terms_stay_within_the_engines_limits(shop, engine):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=60)})
    model = shop.train(frame.assign(churned=frame.x > 0), params={"C": 100}, validation={"method": "none"})
    scorer = model.heads[0].scorer
    terms = np.arange(1200) % len(scorer.ramps)
    vars(scorer).update(ramps=scorer.ramps.take(terms), ramp_weights=random.normal(size=1200))
    assert_same(engine(model, records(frame)), model, records(frame))


def test_sql_returns_the_columns_to_keep(trained, sqlite):
    model, rows = trained("empty")
    assert sqlite(model, rows, keep=f"tenure, {HOSTILE}")[HOSTILE] == [row[HOSTILE] for row in rows]


def test_a_column_that_the_table_lacks_is_an_error_in_sqlite(trained, sqlite):
    model, rows = trained("pairs")
    with pytest.raises(sqlite3.OperationalError, match="plan"):
        sqlite(model, [{name: value for name, value in row.items() if name != "plan"} for row in rows])


@pytest.mark.parametrize(("job", "cause"), [("text", "'note' is free text"), ("kernels", "ONNX")])
def test_what_sql_cannot_express_is_refused_by_name(trained, job, cause):
    with pytest.raises(InputError, match=cause):
        export(trained(job)[0], ExportOptions(format="sql"))


@pytest.mark.parametrize(
    ("job", "kind", "limit", "message"),
    [
        ("pairs", "sql", "sql.query.MOST_COLUMNS", r"more than the 3 values .* from '\w+' on"),
        ("text", "onnx", "onnx.features.MOST_WORDS", "words of the text column 'note'"),
        ("kernels", "onnx", "onnx.scores.MOST_NUMBERS", "'shop' has the most features"),
    ],
)
def test_a_model_too_large_for_a_format_is_refused_by_its_column(trained, monkeypatch, job, kind, limit, message):
    monkeypatch.setattr(f"measurefit.modeling.exports.{limit}", 3)
    with pytest.raises(InputError, match=message):
        export(trained(job)[0], ExportOptions(format=kind))
