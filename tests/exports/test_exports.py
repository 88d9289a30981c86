import math
import sqlite3
import unicodedata
from contextlib import closing
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from random import Random

import numpy as np
import pandas as pd
import psycopg
import pytest

from measurefit.encoding.blocks import Category
from measurefit.exports import ExportOptions, export
from measurefit.model.file import read_model, write_model
from measurefit.problems import InputError
from measurefit.tables.cells.words import missing_spellings, read_word
from measurefit.tables.schema import CellFormat
from tests.engines import run_onnx, run_sql, without_score
from tests.problems import churn
from tests.servers import postgres_database
from tests.shipped import HOSTILE, JOBS, on_dates, records

SQL_JOBS = [job for job in JOBS if "kernel" not in job and job != "text"]


@pytest.fixture(scope="module")
def postgres():
    with postgres_database() as url, psycopg.connect(url, autocommit=True) as connection:
        connection.execute("SET TIME ZONE 'Asia/Kolkata'")
        connection.execute("SET DateStyle = 'SQL, DMY'")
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


def assert_same_or_none(results, model, rows):
    scored = [row for row, absent in enumerate(without_score(results)) if not absent]
    assert_same({name: [x[row] for row in scored] for name, x in results.items()}, model, [rows[row] for row in scored])


def with_cells(trained, job, column, cells):
    """A job's model, and a row for each cell, alike in every other column."""
    model, rows = trained(job)
    assert column in model.summary.columns_used
    return model, [rows[0] | {column: cell} for cell in cells]


def with_form(model, column, **changes):
    return replace(model, columns=[x.with_form(**changes) if x.name == column else x for x in model.columns])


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
        *(" basic\t", "basic\xa0", "\u2028basic\u3000", "BASIC", "CAFÉ", "IT'S;       drop"),
        *("NA", " n/a ", "Null", "?", "", " "),
        *("None", "basic.0", "Zürich", "ÉIRE", "Gießen", "東京", "Москва", "Łódź", "🙂", "Acme™", "two  spaces"),
    ],
    "paper": ["YES", " y", "True", "t", "1", "1.0", "0", "No ", "false", "maybe", "NaN"],
    "zip": ["501", "0501", "501.0", "00501.00", "000501", "2134", "90210.0", "5010", "0", "5-01.0"],
}


@pytest.mark.parametrize("column", SPELLINGS)
def test_levels_are_found_in_their_everyday_spellings_and_unseen_ones_are_other(trained, engine, column):
    model, rows = with_cells(trained, "pairs", column, SPELLINGS[column])
    assert len(set(model.predict(rows).columns()["score"])) > 1
    assert_same(engine(model, rows), model, rows)


def test_a_level_that_only_unicode_normalisation_would_find_gets_no_score(trained, engine):
    cells = ["Cafe\u0301", "ｂａｓｉｃ", "ba\u017fic", "it's;\u2028DROP", "\U0001d41basic"]
    assert all(without_score(engine(*with_cells(trained, "pairs", "plan", cells))))


LEVELS = [
    *("basic", "Basic Plus", "Straße", "STRASSE", "Maßstab", "İzmir", "Iğdır", "Москва", "ΟΔΟΣ", "Việt Nam", "서울"),
    *("がす", "हिन्दी", "ﬁve", "ＡＢ", "m²", "a  b", "4", "-7", "00501", "4.5", "1-2", "true", "[x]*", "N A"),
]


def respelled(chance, cell):
    def at_some_letters(change):
        return "".join(change(letter) if chance.random() < 0.3 else letter for letter in cell)

    def widened(letter):
        return chr(ord(letter) + 0xFEE0) if "!" <= letter <= "~" else letter

    space = chance.choice([" ", "  ", "\t", "\xa0", "\u2028", "\u2003", "\x1f", "\x85", "\u200b"])
    ways = [
        *(cell.upper(), cell.lower(), cell.title(), cell.casefold(), at_some_letters(str.swapcase)),
        *(unicodedata.normalize(form, cell) for form in ("NFD", "NFKC")),
        *(space + cell, cell + space, cell.replace(" ", space), at_some_letters(widened)),
        *(cell + ".0", cell.lstrip("0"), "0" + cell, cell + "x", cell[1:]),
        *(cell.replace("ss", "ß"), "ß".join(cell.rsplit("ss", 1)), cell.replace("i", "ı")),
    ]
    return chance.choice(ways)


@pytest.mark.parametrize(
    "form",
    [
        CellFormat(),
        CellFormat(case="upper"),
        CellFormat(case="capitalize"),
        CellFormat(digits=5),
        CellFormat(truth=("N", "Y")),
        CellFormat(gaps=missing_spellings("missing,not known,нет,-999")),
        CellFormat(gaps=missing_spellings("")),
    ],
    ids=lambda form: "-".join(form.model_fields_set) or "plain",
)
def test_a_level_in_any_spelling_gets_the_models_score_or_none(shop, engine, form):
    levels = sorted({read_word(level, form) for level in [*LEVELS, "yes", "no"]})
    frame = pd.DataFrame({"x": [f"v{place}" for place in range(len(levels))] * 6})
    model = shop.train(frame.assign(churned=frame.x < "v2"), params={"C": 100}, validation={"method": "none"})
    places, [head] = np.arange(len(levels) + 2), model.heads
    model = replace(
        with_form(model, "x", **dict(form)),
        encoder=replace(model.encoder, categories=[Category("x", levels)]),
        heads=[replace(head, scorer=replace(head.scorer, sparse_features=places, sparse_weights=places / 10))],
    )
    chance, cells = Random(0), [*levels, "Y", "0", "NA", "null", "missing", "not known", "нет", "-999"]
    for _ in range(3000):
        cells.append(respelled(chance, chance.choice(cells[:200])))
    rows = [{"x": cell} for cell in dict.fromkeys(cells)]
    results = engine(model, rows)
    assert_same_or_none(results, model, rows)
    assert not any(without_score(results)[: len(levels)])
    assert np.mean(without_score(results)) < 0.5


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        (HOSTILE, [float("nan"), 1e300, -1e300, None]),
        (HOSTILE, [12, 90]),
        ("paper", [True, False, None]),
        ("paper", [1, 0]),
        ("zip", [501, 90210, 7]),
        ("zip", [501.0, 90210.0, 7.0, 7.5]),
        ("joined", [date(2022, 3, 11), date(2022, 11, 3), date(1969, 12, 31), None]),
    ],
)
def test_sql_takes_columns_of_the_databases_own_types(trained, database, column, cells):
    model, rows = with_cells(trained, "pairs", column, cells)
    assert_same(database(with_form(model, "joined", date_order="mdy"), rows), model, rows)


def test_sqlite_takes_columns_with_declared_types(trained, sqlite):
    model, rows = trained("pairs")
    types = {"tenure": "INTEGER", HOSTILE: "NUMERIC", "plan": "TEXT COLLATE NOCASE", "zip": "REAL", "joined": "DATE"}
    assert_same(sqlite(model, rows, types), model, rows)


@pytest.mark.parametrize(("column", "cells"), [(HOSTILE, ["12.50", "90"]), ("zip", ["501.00", "2134"])])
def test_postgres_takes_decimals(trained, postgres, column, cells):
    model, rows = with_cells(trained, "pairs", column, map(Decimal, cells))
    assert_same(postgres(model, rows), model, rows)


@pytest.mark.parametrize("cells", [[True, False, None], [1, 0, 2], [1.0, 0.5, math.nan]])
def test_a_column_of_0_and_1_may_be_boolean_or_numeric(shop, engine, cells):
    frame = pd.DataFrame({"member": [0, 1] * 30, "churned": [0, 1] * 30})
    model = shop.train(frame, params={"C": 100}, validation={"method": "none"})
    rows = [{"member": cell} for cell in cells]
    assert_same(engine(model, rows), model, rows)


NUMBERS_AS_TEXT = ["0,125", "1.234,5", "USD 12", "1.234", "12", "(40)", "12abc", "2024-01-05", "#DIV/0!"]


def test_text_in_a_number_column_gets_no_score_in_sqlite_unless_it_is_empty(trained, sqlite):
    model, rows = with_cells(trained, "classes", HOSTILE, ["", 12.5, b"12", *NUMBERS_AS_TEXT])
    results = sqlite(model, rows)
    assert without_score(results) == [False, False] + [True] * (len(rows) - 2)
    assert_same_or_none(results, model, rows)


@pytest.mark.parametrize(
    ("column", "cell", "kind"),
    [(HOSTILE, "1.234", "TEXT"), ("joined", "2024-03-11", "VARCHAR"), ("joined", "10:00", "TIME")],
)
def test_a_column_of_the_wrong_type_is_an_error_in_postgres(trained, postgres, column, cell, kind):
    with pytest.raises(psycopg.Error, match=r"does not exist|not supported|not recognized"):
        postgres(*with_cells(trained, "pairs", column, [cell]), types={column: kind})


def test_text_in_a_column_of_0_and_1_gets_no_score(shop, database):
    frame = pd.DataFrame({"member": [0, 1] * 30, "churned": [0, 1] * 30})
    model = shop.train(frame, params={"C": 100}, validation={"method": "none"})
    assert all(without_score(database(model, [{"member": cell} for cell in ("1.000", "0,5", "yes")])))


@pytest.mark.parametrize("cell", [1e15, 1e-5, b"basic", date(2024, 3, 11)])
def test_a_category_whose_text_would_depend_on_postgres_gets_no_score(trained, postgres, cell):
    assert without_score(postgres(*with_cells(trained, "pairs", "plan", [cell]))) == [True]


@pytest.mark.parametrize("job", ["pairs", "classes"])
def test_an_infinite_number_gets_no_score(trained, engine, job):
    results = engine(*with_cells(trained, job, HOSTILE, [math.inf, 1.0, -math.inf]))
    assert without_score(results) == [True, False, True]


def test_an_infinite_date_gets_no_score_in_postgres(trained, postgres):
    assert all(without_score(postgres(*with_cells(trained, "pairs", "joined", ["infinity", "-infinity"]))))


@pytest.mark.parametrize("job", ["vectors", "narrow_vectors"])
def test_a_vector_that_is_not_numbers_by_index_gets_no_score_in_sql(trained, database, job):
    cells = ['{"3": 0.5, "4": null}', "", '{"3": "0,125"}', '{"03": 0.5}', '{"3": true}', '{"a": 1}']
    model, rows = with_cells(trained, job, "features", cells)
    results = database(model, rows)
    assert without_score(results) == [False, False, True, True, True, True]
    assert_same_or_none(results, model, rows)


ISO_DATES = [
    *("2023-12-31", "2024-02-29", "2000-02-29 07:59", "2023-12-31T23:30:00Z", "2023-12-31 23:30:00-02:00"),
    *("2022-09-01T01:15:00.5+05:30", "2022-08-31 23:59:59.999999", "1969-12-31T07:59:59.25", "0001-01-01"),
    *("2024-05-01T10:20:30.123456", "9999-12-31 10:00+01:00", "", None),
]
NO_ISO_DATES = [
    *("2024-02-31", "2023-02-29", "1900-02-29", "2024-04-31 10:00", "2024-01-45", "2024-13-01", "2024-00-10"),
    *("2024-01-00", "0000-01-01", "2024-01-01 24:30", "2024-01-01 10:60", "2024-01-01T10:00:61", "2024-01-01T"),
    *("01/02/2024", "2021/9/4", "2021-10", "5-Mar-2023 7:00 pm", "2021-09-05 07:00 PM", "now", "10:00", 2460000),
    "2024-01-01 10:00:00.5.5",
]


@pytest.mark.parametrize("engine", ["sqlite", "onnx"], indirect=True)
@pytest.mark.parametrize(("job", "column"), [("pairs", "joined"), ("days_to_column", "seen")])
def test_a_date_is_iso_text_and_anything_else_gets_no_score(trained, engine, job, column):
    model, rows = with_cells(trained, job, column, ISO_DATES + NO_ISO_DATES)
    results = engine(model, rows)
    assert without_score(results) == [False] * len(ISO_DATES) + [True] * len(NO_ISO_DATES)
    assert_same_or_none(results, model, rows)


def test_onnx_gives_no_score_without_a_date_to_count_ages_to(shop):
    model, rows = on_dates(shop, as_of="2024-06-30")
    assert all(without_score(run_onnx(model, rows, as_of="")))


@pytest.mark.parametrize(("column", "cell"), [(HOSTILE, -999.0), ("joined", date(9999, 12, 31)), ("plan", "Unknown")])
def test_the_training_files_own_spellings_of_a_missing_value_carry_over(trained, engine, column, cell):
    model, rows = with_cells(trained, "pairs", column, [cell, None])
    model = with_form(model, column, gaps=missing_spellings("-999,9999-12-31,unknown"))
    results = engine(model, rows)
    assert results["score"][0] == results["score"][1]
    assert_same(results, model, rows)


def test_free_text_that_the_api_would_tidy_gets_no_score_in_onnx(trained):
    assert all(without_score(run_onnx(*with_cells(trained, "text", "note", ["2024.0", "\u304b\u3099"]))))


def test_the_id_column_comes_back_from_sql(shop, sqlite):
    frame = churn(200).assign(customer=[f"c{number}" for number in range(200)])
    model = shop.train(frame, id_column="customer", params={"C": 10}, validation={"method": "none"})
    assert sqlite(model, records(frame))["id"] == list(frame.customer)


def test_postgres_times_are_read_in_utc_whatever_the_sessions_zone(trained, postgres):
    model, rows = trained("pairs")
    rows = [rows[0] | {"joined": datetime(2021, 12, 31, hour, tzinfo=UTC)} for hour in range(24)]
    assert_same(postgres(model, rows), model, rows)


def test_typed_columns_are_read_alike_however_the_training_file_wrote_them(shop, engine):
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
    rows = records(pd.DataFrame({"price": price.round(2) + 0.001, "day": day.date}))
    assert_same(engine(model, rows), model, rows)


def test_a_thousand_long_levels_and_two_that_differ_only_in_case(shop, engine, capfd):
    levels = [f"Überweisung-{number}-an-die-Filiale Hauptstraße" for number in range(1000)]
    frame = pd.DataFrame({"payee": levels * 5, "churned": [number % 3 == 0 for number in range(1000)] * 5})
    model = shop.train(frame, params={"C": 1e5}, validation={"method": "none"})
    [category] = model.encoder.categories
    category.levels[:2] = ["TIN", "tin"]
    model = read_model(write_model(model))
    rows = [{"payee": payee} for payee in [*levels[::37], levels[3].upper(), "TIN", "tin", "Tin"]]
    assert len(set(model.predict(rows[-3:]).columns()["score"])) == 2
    assert_same(engine(model, rows), model, rows)
    assert "out of memory" not in capfd.readouterr().err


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


@pytest.mark.parametrize("kind", ["measurefit", "onnx"])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "additive", "linear"])
def test_training_rows_are_exported_only_on_request_and_a_linear_kernel_holds_none(shop, kind, kernel):
    params = {"C": 1, "p": 2, "kernels": [{"type": kernel}]}
    model = shop.train(churn(80), algorithm="lp_mkl", params=params, validation={"method": "none"})
    content = export(model, ExportOptions(format=kind, training_rows=True))
    if kernel == "linear":
        assert len(export(model, ExportOptions(format=kind))) == len(content)
    else:
        with pytest.raises(InputError, match="holds training rows"):
            export(model, ExportOptions(format=kind))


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
    monkeypatch.setattr(f"measurefit.exports.{limit}", 3)
    with pytest.raises(InputError, match=message):
        export(trained(job)[0], ExportOptions(format=kind, training_rows=True))
