"""A row has one score, label and id, whichever way it is sent and however its cells are written."""

import csv
import io
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from functools import partial
from random import Random
from types import SimpleNamespace

import pandas as pd
import psycopg
import pytest

from measurefit.model.file import read_model
from measurefit.problems import InputError
from tests.engines import run_onnx, run_sql, without_score
from tests.servers import postgres_database

AS_OF = "2024-06-30"
PLANS = ["basic", "Gold Plus", "Café"]
NUMBERS, CATEGORIES = ["weight", "amount", "member"], ["plan", "paper", "zip"]
FEATURES = [*NUMBERS, *CATEGORIES, "seen"]
IDS = ["536000", "C536001", "12E3", "007", "1e5", "+4915112345678", "9007199254740993", "3.10", "NA", "2024-01-05"]
MISSING = ["", " ", "NA", "n/a", "NULL", "?", "NaN"]
PADDING = ["", "", " ", "\t", "\xa0", "\u2028"]
OTHER_UNIT = "150 lb"
UNREADABLE = [("weight", OTHER_UNIT), ("amount", "12abc"), ("amount", "inf"), ("seen", "2024-02-31")]


def values(chance, *, new):
    """A row of typed values. New rows reach beyond the ranges and levels of training."""
    reach = chance.choice([1, 1, 1, 100, -100]) if new else 1
    return {
        "weight": chance.randrange(400, 1200) * reach / 10,
        "amount": chance.randrange(10, 500_000) * reach / 100,
        "member": float(chance.randrange(2)),
        "plan": chance.choice(PLANS + ["never seen", "Zürich"] * new),
        "paper": chance.random() < 0.5,
        "zip": chance.choice([501, 2134, 90210] + [777] * new),
        "seen": datetime.fromisoformat(AS_OF) - timedelta(hours=chance.randrange(300 * 24) * reach),
    }


def spellings(name, value):
    """The ways to write a value. The first is that of the training file."""
    if value is None:
        return MISSING
    if name == "weight":
        return [f"{value} kg", f"{value}", f"{value:e}", f"{value:+.2f}", f"{value:.1f}".replace("-", "−")]
    if name == "amount":
        plain, grouped = f"{value:.2f}", f"{abs(value):,.2f}"
        signed = [f"({grouped})", f"{grouped}-", f"-${grouped}"] if value < 0 else [f"${grouped}", f"USD {grouped}"]
        return [plain, f"{value:,.2f}", f"{value:,.2f}".replace(",", " "), plain.replace(".", ","), *signed]
    if name == "member":
        return ["1", "1.0", "true", "Yes"] if value else ["0", "0.0", "FALSE", "n"]
    if name == "paper":
        return ["yes", "Y", "TRUE", "1", "1.0"] if value else ["no", "No", "f", "0"]
    if name == "zip":
        return [f"{value:05}", f"{value}", f"{value}.0"]
    if name == "plan":
        return [value, value.upper(), value.lower(), value.replace(" ", "  "), value.replace("é", "e\u0301")]
    patterns = ["%m/%d/%Y %H:%M", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%d %b %Y %I:%M %p", "%Y/%m/%d %H:%M"]
    return [*map(value.strftime, patterns), f"{value + timedelta(hours=5.5):%Y-%m-%dT%H:%M}+05:30"]


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


@pytest.fixture(scope="module")
def shipped(server):
    """A model in which every column counts, as the service holds it and as a file."""
    chance, table = Random(0), []
    for number in range(600):
        row = values(chance, new=False)
        signal = row["weight"] / 40 + row["amount"] / 2500 + row["member"] + PLANS.index(row["plan"]) + row["paper"]
        signal += (row["zip"] == 501) + (datetime.fromisoformat(AS_OF) - row["seen"]).days / 150
        row |= {name: None for name in FEATURES if chance.random() < 0.03}
        written = {name: spellings(name, value)[0] for name, value in row.items()}
        table.append({"ref": f"C{number}", **written, "churned": "yes" if signal > chance.gauss(6.3, 0.3) else "no"})
    job = {"id_column": "ref", "as_of": AS_OF, "params": {"C": 100}, "validation": {"method": "none"}}
    record = server.train(server.upload(as_csv(table)), **job)
    assert set(record["columns_used"]) == set(FEATURES)
    path = f"/v1/models/{record['id']}"
    model = read_model(server.client.get(f"{path}/export").content)
    return SimpleNamespace(server=server, client=server.client, id=record["id"], path=path, model=model)


class Refused(Exception):
    pass


def accepted(response):
    if response.status_code in (400, 422):
        raise Refused(response.text)
    return response.raise_for_status()


def by_json(shipped, rows):
    response = shipped.client.post(f"{shipped.path}/predict?as_of={AS_OF}", json={"rows": rows})
    return pd.DataFrame(accepted(response).json()["predictions"]).to_dict("list")


def by_python(shipped, rows, table=list):
    try:
        return shipped.model.predict(table(rows), as_of=AS_OF).columns()
    except InputError as error:
        raise Refused(str(error)) from None


def by_open_inference(shipped, rows):
    inputs = [{"name": x, "datatype": "BYTES", "shape": [len(rows)], "data": [r[x] for r in rows]} for x in FEATURES]
    request = {"inputs": inputs, "parameters": {"as_of": AS_OF}}
    response = shipped.client.post(f"/v2/models/{shipped.id}/infer", json=request)
    return {each["name"]: each["data"] for each in accepted(response).json()["outputs"]}


def by_file(shipped, rows):
    response = shipped.client.post(f"{shipped.path}/predict?as_of={AS_OF}", files={"file": ("new.csv", as_csv(rows))})
    answer = accepted(response).json()
    return pd.DataFrame(answer["predictions"]).to_dict("list") | {"warnings": answer["warnings"]}


def by_stored_dataset(shipped, rows):
    dataset = shipped.server.upload(as_csv(rows))
    request = {"dataset_id": dataset["id"], "as_of": AS_OF}
    response = shipped.client.post(f"{shipped.path}/batch-predictions", json=request, headers={"Prefer": "wait=100"})
    job = accepted(response).json()
    if job["status"] == "failed":
        raise Refused(job["error"]["message"])
    table = pd.read_parquet(io.BytesIO(shipped.client.get(job["result"]["parquet"]).content))
    return table.to_dict("list") | {"warnings": dataset["warnings"] + job["result"]["warnings"]}


def by_sqlite(shipped, rows):
    with closing(sqlite3.connect(":memory:")) as connection:
        return run_sql(connection, "sqlite", shipped.model, rows, as_of=AS_OF)


def by_postgres(shipped, rows):
    with postgres_database() as url, psycopg.connect(url, autocommit=True) as connection:
        connection.execute("SET TIME ZONE 'Pacific/Auckland'; SET DateStyle = 'SQL, DMY'")
        return run_sql(connection, "postgres", shipped.model, rows, {"seen": "TIMESTAMP"}, as_of=AS_OF)


def by_onnx(shipped, rows):
    return run_onnx(shipped.model, rows, AS_OF)


READERS = {
    "json": by_json,
    "python": by_python,
    "frame": partial(by_python, table=pd.DataFrame),
    "v2": by_open_inference,
    "file": by_file,
    "dataset": by_stored_dataset,
}
EXPORTS = {
    "sqlite": (by_sqlite, FEATURES),
    "postgres": (by_postgres, CATEGORIES),
    "onnx": (by_onnx, [*CATEGORIES, "seen"]),
}
"""Each with the columns in which it can be given text."""


@pytest.fixture(scope="module")
def cases(shipped):
    """Rows as typed values and as they might be written, and the answers to the typed values."""
    chance, typed, written = Random(1), [], []
    for number in range(400):
        row = values(chance, new=True) | {name: None for name in FEATURES if chance.random() < 0.1}
        cells = {name: chance.choice(spellings(name, value)) for name, value in row.items()}
        cells = {name: chance.choice(PADDING) + cell + chance.choice(PADDING) for name, cell in cells.items()}
        ref = chance.choice(IDS) if number % 10 == 0 else str(536000 + number)
        typed.append({"ref": ref} | row)
        written.append({"ref": ref} | cells)
    answers = by_python(shipped, typed) | {"id": [row["ref"] for row in typed]}
    assert set(answers["label"]) == {"yes", "no"}
    return SimpleNamespace(typed=typed, written=written, answers=answers)


def assert_one_answer(results, answers, rows):
    for row in rows:
        found, wanted = ({name: each[name][row] for name in answers if name in results} for each in (results, answers))
        assert {"score", "probability", "label"} <= found.keys()
        assert found == pytest.approx(wanted, abs=1e-7), row


@pytest.mark.parametrize("route", READERS)
def test_every_spelling_of_a_row_gets_the_answer_to_its_values(shipped, cases, route):
    results = READERS[route](shipped, cases.written)
    assert "id" in results or route == "v2"
    assert_one_answer(results, cases.answers, range(len(cases.written)))


@pytest.mark.parametrize("route", EXPORTS)
def test_an_export_scores_every_typed_row_and_gives_text_that_answer_or_none(shipped, cases, route):
    run, text_columns = EXPORTS[route]
    assert_one_answer(run(shipped, cases.typed), cases.answers, range(len(cases.typed)))
    for name in text_columns:
        results = run(shipped, [row | {name: text[name]} for row, text in zip(cases.typed, cases.written, strict=True)])
        scored = [row for row, absent in enumerate(without_score(results)) if not absent]
        assert_one_answer(results, cases.answers, scored)
        if name in CATEGORIES:
            assert scored == [row for row, text in enumerate(cases.written) if "\u0301" not in text[name]]


@pytest.mark.parametrize(("name", "cell"), UNREADABLE)
@pytest.mark.parametrize("route", [*READERS, "sqlite"])
def test_a_cell_that_cannot_be_read_never_passes_in_silence(shipped, cases, route, name, cell):
    """A request is refused, as is a dataset in another unit. A file has a missing value there, with a warning."""
    if route == "sqlite":
        assert without_score(by_sqlite(shipped, [cases.typed[0] | {name: cell}])) == [True]
        return
    rows = [cases.written[0] | {name: cell}, *cases.written[1:40]]
    if route == "file" or (route == "dataset" and cell != OTHER_UNIT):
        results = READERS[route](shipped, rows)
        assert ("unreadable_cells", name) in [(each["code"], each["column"]) for each in results["warnings"]]
        assert_one_answer(results, by_python(shipped, [cases.typed[0] | {name: None}]), [0])
    else:
        with pytest.raises(Refused, match=name):
            READERS[route](shipped, rows)
