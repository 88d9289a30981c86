import csv
import json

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
