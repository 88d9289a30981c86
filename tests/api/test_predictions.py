import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers import assert_problem, churn_csv

NEW_TABLE = churn_csv(40, seed=2)
ROWS = list(csv.DictReader(io.StringIO(NEW_TABLE)))


def scores(answer):
    return [prediction["score"] for prediction in answer["predictions"]]


def test_labels_follow_from_the_published_threshold(server, model):
    answer = server.predict(model["id"], ROWS)
    assert (answer["model_id"], answer["warnings"]) == (model["id"], [])
    expected = ["yes" if each["probability"] >= model["threshold"] else "no" for each in answer["predictions"]]
    assert [each["label"] for each in answer["predictions"]] == expected
    assert sum(label == row["churned"] for label, row in zip(expected, ROWS, strict=True)) >= 30


def test_threshold_and_top_k_replace_the_rule(server, model):
    def flagged(**options):
        return [each["label"] for each in server.predict(model["id"], ROWS, **options)["predictions"]].count("yes")

    assert (flagged(threshold=0), flagged(top_k=3)) == (40, 3)


def test_files_and_large_requests_score_as_small_ones_do(server, client, model):
    url, expected = f"/v1/models/{model['id']}/predict", scores(server.predict(model["id"], ROWS))
    assert scores(client.post(url, files={"file": ("new.csv", NEW_TABLE)}).json()) == pytest.approx(expected)
    raw = client.post(url, content=NEW_TABLE, headers={"Content-Type": "text/csv"})
    assert scores(raw.json()) == pytest.approx(expected)
    assert scores(server.predict(model["id"], ROWS * 200)) == pytest.approx(expected * 200)


def test_a_csv_answer_carries_its_warnings_in_a_header(client, model):
    url, files = f"/v1/models/{model['id']}/predict", {"file": ("new.csv", NEW_TABLE + "défaut ✗,plus,3,no\n")}
    response = client.post(url, files=files, headers={"Accept": "text/csv"})
    as_json = client.post(url, files=files).json()
    assert [float(row["score"]) for row in csv.DictReader(io.StringIO(response.text))] == pytest.approx(scores(as_json))
    assert json.loads(response.headers["measurefit-warnings"]) == as_json["warnings"] != []


@pytest.mark.parametrize(
    ("accept", "given"),
    [
        ("*/*", "application/json"),
        ("text/csv;q=0.5, application/json", "application/json"),
        ("text/csv, */*", "text/csv"),
    ],
)
def test_the_preferred_media_type_is_given(client, model, accept, given):
    response = client.post(f"/v1/models/{model['id']}/predict", json={"rows": ROWS}, headers={"Accept": accept})
    assert response.headers["content-type"].startswith(given)


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"json": {"rows": [{"plan": "basic"}]}}, "tenure"),
        ({"json": {"rows": [ROWS[0] | {"tenure": "broken"}]}}, "broken"),
        ({"json": {"row": ROWS}}, "Did you mean 'rows'?"),
        ({"json": {"rows": [ROWS[0], 7]}}, "rows.1"),
        ({"json": ROWS}, '{"rows"'),
        ({"json": {"rows": ROWS}, "params": {"threshold": "nan"}}, "threshold"),
        ({"content": json.dumps({"rows": ROWS})}, "Content-Type"),
    ],
)
def test_a_bad_request_names_its_cause(client, model, request_, cause):
    assert_problem(client.post(f"/v1/models/{model['id']}/predict", **request_), 422, cause)


def test_an_export_imports_as_a_model_that_scores_alike_until_it_is_deleted(server, client, model):
    file = client.get(f"/v1/models/{model['id']}/export").content
    response = client.post("/v1/models/import", files={"file": ("m.measurefit", file)})
    copy = response.json()
    assert (response.status_code, copy["metrics"]) == (201, model["metrics"])
    assert scores(server.predict(copy["id"], ROWS)) == scores(server.predict(model["id"], ROWS))
    assert client.delete(f"/v1/models/{copy['id']}").status_code == 204
    assert_problem(client.post(f"/v1/models/{copy['id']}/predict", json={"rows": ROWS}), 404, copy["id"])
    assert_problem(client.post("/v1/models/import", files={"file": ("m.measurefit", file[:-30])}), 422)


def test_an_alias_moves_at_once_and_rolls_back_move_by_move(server, client, dataset, model):
    first, second, third = model["id"], server.train(dataset, seed=1)["id"], server.train(dataset, seed=2)["id"]
    for model_id in (first, second, second, third):
        assert client.put("/v1/aliases/prod", json={"model_id": model_id}).json()["model_id"] == model_id
        assert server.predict("prod", ROWS)["model_id"] == client.get("/v1/models/prod").json()["id"] == model_id
    assert_problem(client.delete(f"/v1/models/{third}"), 409, "'prod'")
    for model_id in (second, first):
        client.post("/v1/aliases/prod/rollback")
        assert server.predict("prod", ROWS)["model_id"] == model_id
    assert_problem(client.post("/v1/aliases/prod/rollback"), 409, "no earlier")
    assert [move["model_id"] for move in client.get("/v1/aliases/prod").json()["history"]] == [third, second, first]
    client.delete("/v1/aliases/prod")
    assert_problem(client.post("/v1/models/prod/predict", json={"rows": ROWS}), 404, "prod")


def test_moving_an_alias_under_load_fails_no_request(server, client, dataset, model):
    ids = [model["id"], server.train(dataset, seed=3)["id"]]
    client.put("/v1/aliases/busy", json={"model_id": ids[0]})
    with ThreadPoolExecutor(4) as pool:
        answers = [pool.submit(server.predict, "busy", ROWS[:1]) for _ in range(300)]
        while not answers[-1].done():
            ids.reverse()
            client.put("/v1/aliases/busy", json={"model_id": ids[0]})
            assert server.predict("busy", ROWS[:1])["model_id"] == ids[0]
    assert {answer.result()["model_id"] for answer in answers} <= set(ids)


@pytest.mark.parametrize("name", ["mod_1", "import", "a b", "<script>"])
def test_an_alias_cannot_look_like_an_id_or_hold_markup(client, model, name):
    assert_problem(client.put(f"/v1/aliases/{name}", json={"model_id": model["id"]}), 422, "cannot be an alias")
