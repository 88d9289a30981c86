import json

import pytest

from tests.servers import assert_problem, churn_csv


def test_waiting_gives_the_ended_job_whose_request_trains_the_same_model_again(client, dataset):
    def run(request):
        response = client.post("/v1/jobs", json=request, headers={"Prefer": "wait=100"})
        job = response.json()
        assert (response.status_code, job["status"], job["progress"]["fraction"]) == (200, "succeeded", 1)
        assert client.get(response.headers["location"]).json() == job
        return job, client.get(f"/v1/models/{job['model_id']}").json()

    job, model = run({"dataset_id": dataset["id"], "target": "churned", "params": {"C": [1, 30]}, "seed": 4})
    again, same = run(job["request"])
    assert again["request"] == job["request"]
    assert (same["terms"], same["metrics"]) == (model["terms"], model["metrics"])
    assert (model["job_id"], model["dataset_id"]) == (job["id"], dataset["id"])


def test_events_rise_to_the_end_of_the_job(server, client):
    job = server.submit(server.upload(churn_csv(40_000)))
    with client.stream("GET", f"/v1/jobs/{job['id']}/events") as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        events = [json.loads(line[6:]) for line in stream.iter_lines() if line.startswith("data: ")]
    fractions = [event["progress"]["fraction"] for event in events]
    assert fractions == sorted(fractions)
    assert (events[-1]["status"], fractions[-1]) == ("succeeded", 1)


def test_a_test_dataset_is_what_the_model_is_measured_on(server, dataset):
    test = server.upload(churn_csv(123, seed=1))
    assert server.train(dataset, validation={"test_dataset_id": test["id"]})["validation"]["rows"] == 123


def test_a_job_past_its_time_limit_keeps_a_model_and_says_so(server, dataset):
    model = server.train(dataset, time_limit=1e-6)
    assert any("time" in warning["code"] for warning in model["warnings"])


def test_an_idempotency_key_makes_one_job(client, dataset):
    request, key = {"dataset_id": dataset["id"], "target": "churned"}, {"Idempotency-Key": "job"}
    assert len({client.post("/v1/jobs", json=request, headers=key).json()["id"] for _ in range(2)}) == 1
    assert_problem(client.post("/v1/jobs", json=request | {"seed": 1}, headers=key), 422, "Idempotency-Key")


def test_cancelling_an_ended_job_changes_nothing(client, model):
    job = client.get(f"/v1/jobs/{model['job_id']}").json()
    assert client.post(f"/v1/jobs/{job['id']}/cancel").json() == job


def test_jobs_can_be_listed_by_status(client, model):
    def listed(status):
        return [
            job["id"] for job in client.get("/v1/jobs", params={"status": status, "page_size": 1000}).json()["items"]
        ]

    assert model["job_id"] in listed("succeeded")
    assert model["job_id"] not in listed("failed")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"target": "churn"}, "'churned'"),
        ({"mesure": "f1"}, "Did you mean 'measure'?"),
        ({"params": {"smothing": 1}}, "'params.smothing'. Did you mean 'smoothing'?"),
        ({"validation": {"fold": 3}}, "Did you mean 'folds'?"),
        ({"validation": {"method": "cv", "fraction": 0.2}}, "fraction belongs to"),
        ({"params": {"C": [1, 0]}}, "params.C.1: should be greater than or equal to 1e-100; got 0."),
        ({"measure": "f2"}, "'auroc'"),
        ({"params": {"C": -1}}, "params.C: should be greater"),
    ],
)
def test_a_request_that_must_fail_is_refused_at_once(client, dataset, fields, cause):
    newest = client.get("/v1/jobs?page_size=1").json()["items"]
    assert_problem(
        client.post("/v1/jobs", json={"dataset_id": dataset["id"], "target": "churned"} | fields), 422, cause
    )
    assert [job["id"] for job in client.get("/v1/jobs?page_size=1").json()["items"]] == [job["id"] for job in newest]
