"""What one request, or a full disk, may do to the others."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from measurefit.limits import MIB
from tests.disks import fill, small_disk
from tests.servers import Server, assert_problem, churn_csv, eventually, is_running

ROWS = [{"tenure": 5, "plan": "basic", "spend": 20}]


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("capped"), max_job_memory_bytes=450 * MIB) as server:
        server.model_id = server.train(server.upload(churn_csv()))["id"]
        yield server


def test_a_request_past_the_memory_limit_fails_alone(capped):
    api, row = psutil.Process(capped.process.pid), json.dumps(ROWS[0])
    before, path = api.memory_info().rss, f"/v1/models/{capped.model_id}/predict"
    greedy = capped.client.post(
        path, params={"filename": "rows.csv"}, content="tenure,plan,spend\n" + "5,a,2\n" * 3_000_000
    )
    assert_problem(greedy, 413, "MEASUREFIT_MAX_JOB_MEMORY_BYTES")
    assert api.memory_info().rss - before < 100 * MIB

    [alone] = capped.predict(capped.model_id, ROWS)["predictions"]
    padded = f'{{"rows": [{row},{" " * 5 * MIB}{row}]}}'
    answer = capped.client.post(path, content=padded, headers={"Content-Type": "application/json"})
    assert answer.json()["predictions"] == [pytest.approx(alone)] * 2
    tensors = [{"name": name, "datatype": "BYTES", "shape": [1], "data": [cell]} for name, cell in ROWS[0].items()]
    answer = capped.client.post(f"/v2/models/{capped.model_id}/infer", json={"inputs": tensors, "pad": " " * 5 * MIB})
    assert answer.json()["outputs"][1]["data"] == [pytest.approx(alone["probability"])]


def test_an_upload_whose_reader_is_killed_leaves_nothing_and_the_next_one_works(capped):
    capped.upload(churn_csv())
    readers, before = capped.children("request_child"), capped.client.get("/v1/datasets").json()
    for reader in readers:
        reader.suspend()
    with ThreadPoolExecutor(1) as pool:
        upload = pool.submit(capped.client.post, "/v1/datasets", files={"file": ("t.csv", churn_csv())})
        eventually(lambda: list(capped.data_dir.glob("scratch/*/*/0")))
        assert capped.predict(capped.model_id, ROWS)["predictions"]
        with pytest.raises(TimeoutError):
            upload.result(0.5)
        for reader in readers:
            reader.kill()
    assert_problem(upload.result(), 503, "killed")
    assert not any(map(is_running, readers))
    assert capped.client.get("/v1/datasets").json() == before
    assert capped.upload(churn_csv())["rows"] == 300


def test_a_queued_request_that_todays_checks_refuse_fails_with_the_cause(capped):
    job = capped.job(capped.submit(capped.upload(churn_csv())), wait=60)
    with closing(sqlite3.connect(capped.data_dir / "measurefit.db")) as database, database:
        old = "status = 'queued', due_at = 0, request = json_set(request, '$.seed', -1)"
        database.execute(f"UPDATE jobs SET {old} WHERE id = ?", [job["id"]])
    assert "seed" in capped.job(job, wait=60)["error"]["message"]
    assert capped.client.get("/v1/jobs").json()["items"][0]["request"]["seed"] == -1


def test_the_access_log_has_no_queries_and_no_predictions_that_succeed(capped):
    capped.client.get("/v1/start-here")
    eventually(lambda: "start-here" in capped.log.read_text())  # A line is written after its answer has gone.
    capped.predict(capped.model_id, ROWS)
    capped.client.get("/healthz")
    capped.client.post("/v1/models/nothing/predict", json={"rows": ROWS})
    capped.upload(churn_csv(), name="private")
    eventually(lambda: "/v1/datasets" in capped.log.read_text().partition("start-here")[2])
    lines = [json.loads(line) for line in capped.log.read_text().partition("start-here")[2].splitlines()[1:]]
    assert [(line["path"], line["status"], line["client"]) for line in lines if line["event"] == "request"] == [
        ("/v1/models/nothing/predict", 404, "127.0.0.1"),
        ("/v1/datasets", 201, "127.0.0.1"),
    ]
    assert "private" not in capped.log.read_text()


def test_on_a_full_disk_nothing_is_lost_and_deleting_makes_room(tmp_path):
    with small_disk(tmp_path / "disk", 32 * MIB) as disk, Server(disk) as server:
        client, kept, large = server.client, server.upload(churn_csv()), server.upload(churn_csv(150_000))
        model = server.train(kept)
        fill(disk)
        assert_problem(client.post("/v1/datasets", files={"file": ("t.csv", churn_csv())}), 503, "is full")
        assert_problem(client.post("/v1/jobs", json={"dataset_id": kept["id"], "target": "churned"}), 503, "is full")
        # These fill the log's last block too.
        for _ in range(50):
            assert client.get("/v1/datasets").json()["items"] == [large, kept]
        assert server.predict(model["id"], ROWS)["predictions"]
        assert client.delete(f"/v1/datasets/{large['id']}").status_code == 204
        assert server.train(server.upload(churn_csv()))["terms"] == model["terms"]
