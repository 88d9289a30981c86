"""Faults, on servers of their own. A suspended child holds its job as a long compiled loop would."""

import signal

import psycopg
from sqlalchemy import make_url

from tests.conftest import setting
from tests.servers import Server, assert_problem, churn_csv, eventually, is_running, postgres_database, s3_prefix

ROWS = [{"tenure": 5, "plan": "basic", "spend": 20}]


def hold_a_job(server, dataset):
    children = server.children("runner.child")
    for child in children:
        child.suspend()
    job = server.submit(dataset)
    eventually(lambda: server.job(job)["status"] == "running")
    return job, children


def test_after_kill_9_everything_is_there_and_the_interrupted_job_runs_again(tmp_path):
    with Server(tmp_path, lease_seconds=4) as server:
        dataset = server.upload(churn_csv())
        model = server.train(dataset)
        answer = server.predict(model["id"], ROWS)
        job, children = hold_a_job(server, dataset)
        assert_problem(server.client.delete(f"/v1/datasets/{dataset['id']}"), 409, job["id"])
        left_behind = set((server.data_dir / "scratch").iterdir())
        server.stop(signal.SIGKILL)
    for child in children:
        child.resume()
    eventually(lambda: not any(map(is_running, children)))

    with Server(tmp_path) as server:
        assert server.client.get("/v1/datasets").json()["items"] == [dataset]
        assert server.predict(model["id"], ROWS) == answer
        job = server.job(job, wait=60)
        assert (job["status"], job["tries"]) == ("succeeded", 2)
        assert server.predict(job["model_id"], ROWS)["predictions"] == answer["predictions"]
        assert left_behind
        assert not any(path.exists() for path in left_behind)


def test_sigterm_hands_the_job_back_and_ends_its_event_stream(tmp_path):
    with Server(tmp_path) as server:
        job, children = hold_a_job(server, server.upload(churn_csv()))
        with server.client.stream("GET", f"/v1/jobs/{job['id']}/events") as events:
            server.process.terminate()
            assert b'"running"' in events.read()
        assert server.process.wait(30) == 0
    assert not any(map(is_running, children))
    with Server(tmp_path) as server:
        job = server.job(job, wait=60)
        assert (job["status"], job["tries"]) == ("succeeded", 1)


def test_a_dataset_in_s3_trains_on_a_server_that_never_had_its_file(tmp_path):
    shared = {"storage_url": s3_prefix(), "database_url": f"sqlite:///{tmp_path}/shared.db"}
    with Server(tmp_path / "uploads", **shared) as server:
        dataset = server.upload(churn_csv(3000))
    with Server(tmp_path / "trains", **shared) as server:
        assert server.train(dataset, shards=2)["metrics"]["auroc"]["value"] > 0.9
        assert server.client.delete(f"/v1/datasets/{dataset['id']}").is_success
    assert not list(tmp_path.rglob("*.parquet"))


def test_servers_share_postgres_and_go_on_predicting_while_it_is_down(tmp_path):
    with postgres_database() as url:
        starting = [Server(tmp_path, database_url=url).start() for _ in range(2)]
        first, second = starting
        try:
            for server in starting:
                server.wait_until_ready()
            dataset = first.upload(churn_csv())
            for model in (second.train(dataset), first.train(dataset)):
                first.client.put("/v1/aliases/prod", json={"model_id": model["id"]})
                eventually(lambda model=model: second.predict("prod", ROWS)["model_id"] == model["id"])

            name = make_url(url).database
            with psycopg.connect(setting("MEASUREFIT_TEST_DATABASE_URL"), autocommit=True) as admin:
                admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
                admin.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [name])
                for path in ("/readyz", "/v1/models", "/v1/jobs/job_0/events"):
                    assert_problem(second.client.get(path), 503, "database")
                assert_problem(second.client.post("/v1/datasets?filename=t.csv", content=churn_csv()), 503, "database")
                assert second.client.get("/healthz").is_success
                assert second.client.get("/metrics").is_success
                assert second.predict("prod", ROWS)["model_id"] == model["id"]
                admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
            assert second.train(dataset)["terms"] == model["terms"]
        finally:
            for server in starting:
                server.stop()
