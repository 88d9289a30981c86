import pandas as pd

from tests.problems import churn
from tests.servers import assert_problem, churn_csv
from tests.workers.jobs import upload


def test_an_operating_point_is_a_new_model_that_is_made_once(server, client, model):
    path, once = f"/v1/models/{model['id']}/operating-points", {"Idempotency-Key": "a point"}
    created = client.post(path, json={"threshold": 0.97}, headers=once)
    point = client.get(created.headers["location"]).json()
    assert created.status_code == 201
    assert (point["source_model_id"], point["threshold"], point["terms"]) == (model["id"], 0.97, model["terms"])
    assert client.post(path, json={"threshold": 0.97}, headers=once).json()["id"] == point["id"]
    assert client.get(f"/v1/models/{model['id']}").json() == model
    rows = [{"tenure": tenure, "plan": "basic", "spend": 50} for tenure in range(60)]
    expected = server.predict(model["id"], rows, threshold=0.97)["predictions"]
    assert (
        server.predict(point["id"], rows)["predictions"] == expected != server.predict(model["id"], rows)["predictions"]
    )


def test_an_operating_point_takes_exactly_one_goal(client, model):
    path = f"/v1/models/{model['id']}/operating-points"
    assert_problem(client.post(path, json={}), 422, "exactly one")
    assert_problem(client.post(path, json={"min_recall": 0.5, "threshold": 0.5}), 422, "exactly one")
    assert_problem(client.post(path, json={"min_precision": 90}), 422, "min_precision")
    assert_problem(client.post(path, json={"alert_rate": 1e-6}), 422, "The nearest is")


def test_an_evaluation_takes_aliases_and_warns_of_training_rows(server, client, model, dataset):
    client.put("/v1/aliases/evaluated", json={"model_id": model["id"]})
    path, fresh = "/v1/models/evaluated/evaluations", server.upload(churn_csv(seed=1))
    found = client.post(path, json={"dataset_id": fresh["id"], "compare_with": "evaluated"}).json()
    assert (found["model_id"], found["compare_with"], found["warnings"]) == (model["id"], model["id"], [])
    assert found["comparison"]["difference"]["f1"] == {"value": 0, "low": 0, "high": 0}
    [warning] = client.post(path, json={"dataset_id": dataset["id"]}).json()["warnings"]
    assert warning["code"] == "trained_on"
    assert_problem(client.post(path, json={"dataset_id": fresh["id"], "compare_with": "mod_gone"}), 404, "mod_gone")
    client.delete("/v1/aliases/evaluated")


def test_training_rows_are_left_out_after_their_dataset_and_their_first_model_have_gone(server, client):
    seen, seen_by_rival, fresh = churn(500, seed=1), churn(300, seed=2), churn(400, seed=3)
    dataset = upload(server, seen)
    first, rival = server.train(dataset), server.train(upload(server, seen_by_rival))
    point = client.post(f"/v1/models/{first['id']}/operating-points", json={"threshold": 0.4}).json()
    copy = client.post("/v1/models/import", files={"file": client.get(f"/v1/models/{first['id']}/export").content})
    for path in (f"/v1/datasets/{dataset['id']}", f"/v1/models/{first['id']}"):
        assert client.delete(path).status_code == 204

    def evaluated(model_id, frame, **more):
        request = {"dataset_id": upload(server, frame)["id"], **more}
        return client.post(f"/v1/models/{model_id}/evaluations", json=request).raise_for_status().json()

    found = evaluated(point["id"], pd.concat([seen, fresh, seen_by_rival], ignore_index=True), compare_with=rival["id"])
    alone = evaluated(point["id"], fresh, compare_with=rival["id"])
    assert (found["trained_rows"], found["rows"], alone["trained_rows"]) == (800, 400, 0)
    assert (found["metrics"], found["comparison"]) == (alone["metrics"], alone["comparison"])
    assert "training_rows_unknown" in [warning["code"] for warning in evaluated(copy.json()["id"], seen)["warnings"]]


def test_an_alias_moves_to_a_model_that_would_break_its_callers_only_by_force(server, client, dataset, model):
    fewer, path = server.train(dataset, ignore=["plan"]), "/v1/aliases/guarded"
    for each in (model, fewer):
        assert client.put(path, json={"model_id": each["id"]}).status_code == 200
    assert_problem(client.put(path, json={"model_id": model["id"]}), 409, "needs columns", "'plan'", '"force": true')
    assert client.get(path).json()["model_id"] == fewer["id"]
    assert client.put(path, json={"model_id": model["id"], "force": True}).json()["model_id"] == model["id"]
    assert client.post(f"{path}/rollback").json()["model_id"] == fewer["id"]
    client.delete(path)
