import csv
import io
import json
import socket
import subprocess

import pytest

from measurefit.tables.schema import ReadOptions
from measurefit.training.request import TrainingRequest, Validation
from tests.servers import MEASUREFIT, churn_csv, environment


def run(folder, *arguments, env=None, **settings):
    env = environment(**settings) | {"COLUMNS": "200"} | (env or {})
    return subprocess.run([MEASUREFIT, *arguments], cwd=folder, env=env, capture_output=True, text=True, timeout=400)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("cli")
    (path / "old.csv").write_text(churn_csv().replace(",", "|"))
    (path / "new.csv").write_text(churn_csv(80, seed=1).replace(",", "|"))
    return path


@pytest.fixture(scope="module")
def summary(folder):
    flags = "--target churned --measure auroc --ignore spend --max-columns 2 --param C=5 --param basis=linear"
    result = run(folder, "train", "old.csv", *flags.split(), "--test-file", "new.csv", "--delimiter", "|", "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_train_obeys_its_flags(summary):
    assert (summary["measure"], summary["params"]["C"], summary["params"]["basis"]) == ("auroc", 5, "linear")
    assert summary["params"]["max_columns"] == 2
    assert (sorted(summary["columns_used"]), summary["validation"]["rows"]) == (["plan", "tenure"], 80)


def test_every_field_of_a_job_and_every_reader_option_is_a_flag(folder):
    shown = run(folder, "train", "--help").stdout
    fields = {*TrainingRequest.model_fields, *Validation.model_fields, *ReadOptions.model_fields} - {"method"}
    assert [name for name in fields if f"--{name.replace('dataset_id', 'file').replace('_', '-')}" not in shown] == []


@pytest.mark.usefixtures("summary")
def test_predict_writes_csv_and_imports_no_solver_or_server(folder):
    result = run(folder, "predict", "model.measurefit", "new.csv", "--top-k", "5", env={"PYTHONPROFILEIMPORTTIME": "1"})
    labels = [row["label"] for row in csv.DictReader(io.StringIO(result.stdout))]
    assert (len(labels), labels.count("yes")) == (80, 5)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"numba", "scipy", "sklearn", "fastapi", "sqlalchemy", "matplotlib"}


@pytest.mark.usefixtures("summary")
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train old.csv --target churn", "'churned'"),
        ("train old.csv --target churned --param smothing=1", "Did you mean 'smoothing'?"),
        ("predict model.measurefit new.csv --out new.csv", "also an input"),
        ("predict old.csv new.csv", "model"),
    ],
)
def test_a_mistake_is_one_line_and_harms_no_file(folder, arguments, cause):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = run(folder, *arguments.split())
    assert result.returncode == 1
    assert cause in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_serve_says_why_it_does_not_start(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert "MEASUREFIT_API_KEYS" in run(tmp_path, "serve", "--host", "0.0.0.0", "--port", port).stderr
        assert "already in use" in run(tmp_path, "serve", "--port", port).stderr
        refusal = run(tmp_path, "serve", "--port", port, database_url="mysql://me:secret@127.0.0.1/x").stderr
    assert "MEASUREFIT_DATABASE_URL" in refusal
    assert "secret" not in refusal


def test_the_demo_predicts_with_both_algorithms_and_leaves_nothing(tmp_path):
    result = run(tmp_path, "demo", database_url="sqlite:///real.db", data_dir="real")
    assert result.returncode == 0, result.stderr
    assert "Warning" not in result.stderr
    assert "smlm for f1" in result.stdout
    assert "lp_mkl for f1" in result.stdout
    assert result.stdout.count('"label": "malignant"') == 2
    assert list(tmp_path.iterdir()) == []
