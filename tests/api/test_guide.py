import csv
import json
import sys

import pytest

from tests.manual import fenced, run_blocks


def test_the_guide_takes_a_real_table_to_an_alias(server, tmp_path):
    run_blocks(fenced("docs/guide.md"), tmp_path, server)

    evaluation = json.loads((tmp_path / "evaluation.json").read_text())
    assert server.client.get("/v1/aliases/second-reading").json()["model_id"] == evaluation["compare_with"]
    assert len(server.client.get("/v1/models/second-reading").json()["columns_used"]) <= 5
    assert "malignant" in (tmp_path / "report.html").read_text()
    truth, scored = (
        list(csv.DictReader((tmp_path / name).read_text().splitlines())) for name in ("later.csv", "scored.csv")
    )
    caught = [
        row["label"] == "malignant" for row, real in zip(scored, truth, strict=True) if real["diagnosis"] == "malignant"
    ]
    assert evaluation["metrics"]["recall"]["value"] == sum(caught) / len(caught) > 0.85
    assert evaluation["comparison"]["difference"]["recall"]["value"] > 0


def test_the_three_calls_of_the_readme_run_as_pasted(server, tmp_path):
    (tmp_path / ".venv").symlink_to(sys.prefix)
    [calls] = [block for block in fenced("README.md") if "curl" in block]
    [prediction] = json.loads(run_blocks([calls], tmp_path, server))["predictions"]
    assert prediction["label"] == "yes"


def test_the_shipping_examples_agree_with_each_other(server, tmp_path, monkeypatch):
    printed = run_blocks(fenced("docs/shipping.md"), tmp_path, server)
    server.client.delete("/v1/aliases/churn-prod")
    monkeypatch.chdir(tmp_path)
    [onnx], names = fenced("docs/shipping.md", "python"), {}
    exec(onnx, names)
    outputs = {each["name"]: each["data"] for each in json.loads(printed.splitlines()[-1])["outputs"]}
    assert outputs["label"] == ["yes", "no"]
    assert names["score"][0] == pytest.approx(outputs["score"][0])
    assert printed.count('"customers"') == 2
