from tests.servers import assert_problem, churn_csv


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
