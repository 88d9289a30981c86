"""A model that reads `days since last_login` answers alike when the dates and `as_of` move on together."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.problems import logins
from tests.servers import assert_problem
from tests.workers.jobs import batch_predictions, upload

THEN, LATER = "2024-06-30", "2025-01-15"


@pytest.fixture(scope="module")
def aging(server):
    return server.train(upload(server, logins(THEN)), as_of=THEN)["id"]


def labels(answer):
    return [prediction["label"] for prediction in answer["predictions"]]


def test_every_route_flags_the_same_rows_at_a_later_date(server, client, aging):
    before, after = logins(THEN, seed=1), logins(LATER, seed=1)
    expected = labels(server.predict(aging, before.to_dict("records"), as_of=THEN))
    assert 0.2 < expected.count("yes") / len(expected) < 0.5

    answer = server.predict(aging, after.to_dict("records"), as_of=LATER)
    assert (labels(answer), answer["warnings"]) == (expected, [])
    file = {"file": ("later.csv", after.to_csv(index=False))}
    assert labels(client.post(f"/v1/models/{aging}/predict", files=file, params={"as_of": LATER}).json()) == expected
    inputs = [{"name": name, "datatype": "BYTES", "shape": [800], "data": after[name].tolist()} for name in after]
    tensors = client.post(f"/v2/models/{aging}/infer", json={"inputs": inputs, "parameters": {"as_of": LATER}}).json()
    assert (tensors["outputs"][0]["data"], json.loads(tensors["parameters"]["warnings"])) == (expected, [])
    assert batch_predictions(server, aging, upload(server, after), as_of=LATER).label.tolist() == expected


def test_top_k_over_several_spans_is_ranked_as_of_the_given_date(server, aging):
    frame = logins(LATER, 140_000, seed=2).sort_values("last_login", ignore_index=True, ascending=False)
    scored = batch_predictions(server, aging, upload(server, frame), as_of=LATER, top_k=30_000)
    assert scored.score[scored.label == "yes"].min() >= scored.score[scored.label == "no"].max()


def test_later_dates_are_no_drift_and_older_logins_are(server, client, aging):
    def evaluated(drawn, as_of):
        request = {"dataset_id": upload(server, logins(drawn, seed=1))["id"], "as_of": as_of}
        return client.post(f"/v1/models/{aging}/evaluations", json=request).json()

    before, after, stale = evaluated(THEN, THEN), evaluated(LATER, LATER), evaluated(THEN, LATER)
    assert (after["metrics"], after["drift"], after["warnings"]) == (before["metrics"], before["drift"], [])
    assert [each["feature"] for each in stale["drift"] if each["drifted"]] == ["days since last_login"]


def test_as_of_is_now_by_default_and_a_batch_keeps_the_moment_that_it_was_posted(server, client, aging):
    now = datetime.now(UTC)
    rows = [{"last_login": str(now - timedelta(days)), "spend": 50} for days in (5, 115)]
    assert labels(server.predict(aging, rows)) == ["no", "yes"]
    request = {"dataset_id": upload(server, logins(THEN))["id"]}
    headers = {"Prefer": "wait=100", "Idempotency-Key": "as of now"}
    job, again = (client.post(f"/v1/models/{aging}/batch-predictions", json=request, headers=headers) for _ in range(2))
    assert again.json() == job.json()
    assert job.json()["result"]["as_of"][:19] == job.json()["created_at"][:19]


def test_an_as_of_that_cannot_be_used_is_refused(client, aging, model, dataset):
    assert_problem(client.post(f"/v1/models/{aging}/predict?as_of=soon", json={"rows": []}), 422, "not a date")
    assert_problem(client.post(f"/v1/models/{model['id']}/predict?as_of={THEN}", json={"rows": []}), 422, "without")
    for call in ("evaluations", "batch-predictions"):
        response = client.post(f"/v1/models/{model['id']}/{call}", json={"dataset_id": dataset["id"], "as_of": THEN})
        assert_problem(response, 422, "trained without")
