import csv
import io
import sqlite3
import subprocess
from contextlib import closing

import onnxruntime
import pytest

from tests.servers import MEASUREFIT, assert_problem, churn_csv, environment

HEAVY = {"numba", "scipy", "sklearn", "highspy", "onnx", "sqlglot", "matplotlib", "jinja2"}
HEAVY |= {"fastapi", "starlette", "uvicorn", "httpx", "sqlalchemy", "celery"}


@pytest.fixture
def command(client, model, tmp_path):
    """Runs measurefit beside the model's file and some rows."""
    (tmp_path / "churn.measurefit").write_bytes(client.get(f"/v1/models/{model['id']}/export").content)
    (tmp_path / "rows.csv").write_text(churn_csv(5))
    settings = environment() | {"PYTHONPROFILEIMPORTTIME": "1"}
    return lambda line: subprocess.run(
        [MEASUREFIT, *line.split()], cwd=tmp_path, env=settings, capture_output=True, text=True, check=True
    )


def test_the_sql_that_is_served_scores_as_the_api_does(server, client, model):
    response = client.get(f"/v1/models/{model['id']}/export", params={"format": "sql", "table": "main.customers"})
    assert response.headers["content-type"] == "text/plain; charset=utf-8"
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE customers AS SELECT 7 AS tenure, 'basic' AS plan, NULL AS spend")
        [row] = database.execute(response.text)
    [expected] = server.predict(model["id"], [{"tenure": 7, "plan": "basic", "spend": None}])["predictions"]
    assert row == pytest.approx((expected["score"], expected["probability"], expected["label"]))


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("format=pmml", "'onnx'"),
        ("format=sql&dialect=oracle", "'postgres'"),
        ("format=onnx&table=t", "format=sql"),
        ("format=sql&table=a..b", "schema.name"),
        ("format=sql&keep=Label", "keep"),
        ("format=sql&as_of=soon", "not a date"),
        ("format=sql&as_of=2024-06-30", "trained without one"),
        ("format=onnx&as_of=2024-06-30", "format=sql"),
        ("format=sql&tabel=t", "'table'"),
    ],
)
def test_a_wrong_option_is_named(client, model, query, cause):
    assert_problem(client.get(f"/v1/models/{model['id']}/export?{query}"), 422, cause)


def test_the_command_exports_what_the_service_does(server, client, model, command, tmp_path):
    path = f"/v1/models/{model['id']}/export"
    query = command("export churn.measurefit --format sql --dialect postgres --table new").stdout
    assert query == client.get(f"{path}?format=sql&dialect=postgres&table=new").text
    command("export churn.measurefit --format onnx")
    session, row = onnxruntime.InferenceSession(tmp_path / "churn.onnx"), {"tenure": 3.0, "plan": "basic", "spend": 9.0}
    label, probability, score = session.run(None, {name: [[row[name]]] for name in model["columns_used"]})
    [expected] = server.predict(model["id"], [row])["predictions"]
    assert {"label": label[0], "probability": probability[0], "score": score[0]} == pytest.approx(expected)
    assert (tmp_path / "churn.onnx").read_bytes() == client.get(f"{path}?format=onnx").content


def test_the_service_exports_training_rows_only_on_request(server, client, dataset):
    model = server.train(dataset, algorithm="lp_mkl", params={"C": 1, "p": 2}, validation={"method": "none"})
    for query in ("", "format=onnx&"):
        path = f"/v1/models/{model['id']}/export?{query}"
        assert_problem(client.get(path), 422, "holds training rows", "training_rows=true")
        assert_problem(client.get(f"{path}training_rows=false"), 422, "holds training rows")
        assert client.get(f"{path}training_rows=true").status_code == 200


def test_the_commands_say_that_a_model_holds_training_rows(command, tmp_path):
    (tmp_path / "all.csv").write_text(churn_csv(60))
    trained = command("train all.csv --target churned --algorithm lp_mkl --param C=1 --param p=2 --validation none")
    assert "holds training rows" in trained.stderr
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        command("export model.measurefit --format onnx")
    assert "--training-rows" in refusal.value.stderr
    assert not (tmp_path / "model.onnx").exists()
    command("export model.measurefit --format onnx --training-rows")
    assert (tmp_path / "model.onnx").exists()


def test_the_command_explains_as_the_service_does_and_imports_nothing_heavy(client, model, command):
    result = command("predict churn.measurefit rows.csv --explain 1")
    path, accept = f"/v1/models/{model['id']}/predict?explain=1", {"Accept": "text/csv"}
    served = client.post(path, files={"file": ("rows.csv", churn_csv(5))}, headers=accept)
    assert result.stdout.splitlines() == served.text.splitlines()
    assert {row["reason_1"] for row in csv.DictReader(io.StringIO(result.stdout))} <= set(model["columns_used"])
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert imported & (HEAVY | {"numpy"}) == {"numpy"}
