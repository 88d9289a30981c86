import re
import subprocess
import sys
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.servers import assert_problem

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("method", "url", "request_", "status", "cause"),
    [
        ("GET", "/v1/nothing", {}, 404, "/v1/nothing"),
        ("PUT", "/v1/jobs", {}, 405, "POST, GET, not PUT"),
        ("GET", "/docs-assets/%00", {}, 404, "nothing"),
        ("GET", "/v1/jobs/job_0/events", {}, 404, "job_0"),
        ("GET", "/v1/models/%00", {}, 404, "x00"),
        ("GET", "/v1/jobs?page_size=0", {}, 422, "page_size"),
        ("GET", "/v1/jobs?page_token=x", {}, 422, "page_token"),
        ("GET", "/v1/jobs?pagesize=3", {}, 422, "Did you mean 'page_size'?"),
        ("POST", "/v1/jobs", {"data": {"target": "y"}}, 422, "Content-Type"),
        ("POST", "/v1/jobs", {"content": '{"seed": NaN}', "headers": JSON}, 422, "not valid JSON"),
        ("POST", "/v1/jobs", {"content": '{"target": "\\ud800"}', "headers": JSON}, 422, "not valid JSON"),
        ("POST", "/v1/jobs", {"content": "[" * 100_000, "headers": JSON}, 422, "not valid JSON"),
        ("POST", "/v1/jobs", {"json": {"target": "y"}}, 422, "dataset_id is required"),
        ("POST", "/v1/jobs", {"json": {"target": "y", "dataset_id": "ds_0"}}, 404, "ds_0"),
    ],
)
def test_every_error_is_a_problem_that_names_its_cause(client, method, url, request_, status, cause):
    assert_problem(client.request(method, url, **request_), status, cause)


def test_metrics_count_rows_and_name_routes_rather_than_ids(server, client, model):
    def samples():
        families = text_string_to_metric_families(client.get("/metrics").text)
        return {
            (sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples
        }

    before = samples()
    server.predict(model["id"], [{"tenure": 1, "plan": "plus", "spend": 2}] * 7)
    after, rows = samples(), ("measurefit_predicted_rows_total",)
    assert after[rows] - before[rows] == 7
    assert after["measurefit_request_seconds_count", "POST", "/v1/models/{model_id}/predict", "200"] >= 1
    assert after["measurefit_jobs", "succeeded"] >= 1


def test_the_docs_page_loads_everything_from_the_service(client):
    assets = re.findall(r'(?:src|href)="(?!data:)([^"]+)"', client.get("/docs").text)
    assert len(assets) == 2
    assert all("//" not in asset and client.get(f"/{asset}").is_success for asset in assets)


def test_the_example_of_every_operation_runs(client, model):
    """In the page's order, but deletions last, and with ids filled in as the page does."""
    created = {}

    def fill_in(text):
        return re.sub(r"(ds|job|mod)_example", lambda match: created[match[1]], text)

    def example_of(part):
        return part["example"] if "example" in part else part.get("examples", {}).get("example", {}).get("value")

    def run(path, method, operation):
        given = {part["name"]: example_of(part) for part in operation.get("parameters", [])}
        request = {"headers": {"Prefer": given["Prefer"]} if "Prefer" in given else {}}
        for media_type, part in list(operation.get("requestBody", {}).get("content", {}).items())[:1]:
            body = example_of(part)
            if body is None:
                request["files"] = {"file": client.get(fill_in("/v1/models/mod_example/export")).content}
            elif media_type == "application/json":
                request["json"] = {
                    key: fill_in(value) if isinstance(value, str) else value for key, value in body.items()
                }
            else:
                request["content"] = body
                request["headers"]["Content-Type"] = media_type
        if path.endswith("rollback"):
            client.put(f"/v1/aliases/{given['name']}", json={"model_id": model["id"], "force": True})
        response = client.request(method, fill_in(path.format(**given)), **request)
        assert response.is_success, (method, path, response.text)
        if "location" in response.headers:
            ids = [response.json()["id"], response.json().get("model_id")]
            created.update({each.split("_")[0]: each for each in ids if each})

    document = client.get("/openapi.json").json()
    tags = [tag["name"] for tag in document["tags"]]
    operations = [(path, *pair) for path, item in document["paths"].items() for pair in item.items()]
    operations.sort(
        key=lambda each: 99 - tags.index(*each[2]["tags"]) if each[1] == "delete" else tags.index(*each[2]["tags"])
    )
    for operation in operations:
        run(*operation)


def test_generated_requests_get_no_500_and_no_answer_outside_the_openapi_document(server, dataset, model, tmp_path):
    ids = {"dataset_id": dataset["id"], "job_id": model["job_id"], "model_id": model["id"]}
    (tmp_path / "schemathesis.toml").write_text(
        "[parameters]\n" + "".join(f'"path.{k}" = "{v}"\n' for k, v in ids.items())
    )
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", "--checks", checks]
    # Deletions would take away what the other tests share.
    options = ["--seed", "0", "--max-examples", "8", "--phases", "examples,fuzzing", "--exclude-method", "DELETE"]
    # The example job is waited for, which on a busy machine outlasts the default of ten seconds.
    options += ["--request-timeout", "120"]
    run = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
