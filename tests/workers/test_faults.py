"""Each fault strikes a job that is well under way. The job must end with the embedded model, and leave nothing."""

import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.servers import Server, assert_problem, eventually
from tests.workers.jobs import assert_same, outcome, table, upload

LONGEST_STALL_SECONDS = 30
FRAME, FIELDS = table(1000), {"shards": 4}
ENDLESS = {"shards": 4, "params": {"C": [*range(1, 30)], "solver": "fista", "tol": 1e-9}}


@pytest.fixture(scope="module")
def expected(embedded):
    return outcome(embedded, embedded.train(upload(embedded, FRAME), **FIELDS)["id"], FRAME)


@pytest.fixture
def job(cluster, expected):
    job = cluster.api.submit(upload(cluster.api, FRAME), **FIELDS)
    eventually(lambda: cluster.redis.client.hlen(f"measurefit:{job['id']}:journal") > 12)
    return job


def runner_and_other(cluster):
    [runner] = eventually(lambda: [node for node in cluster.nodes if node.runs_a_job()])
    return runner, *(node for node in cluster.nodes if node is not runner)


def ended(cluster, job):
    """The job at its end. It fails the test by standing still for too long."""
    state = cluster.api.job(job)
    while state["status"] in ("queued", "running"):
        before = state["status"], state["progress"]["fraction"]
        state = eventually(
            lambda: (now := cluster.api.job(job)) and (now["status"], now["progress"]["fraction"]) != before and now,  # noqa: B023
            LONGEST_STALL_SECONDS,
        )
    return state


def assert_recovers(cluster, job, expected, tries=1):
    state = ended(cluster, job)
    assert (state["status"], state["tries"]) == ("succeeded", tries), state
    assert_same(outcome(cluster.api, state["model_id"], FRAME), expected)
    eventually(lambda: not cluster.leftovers())
    return state


def tamper(cluster, change):
    """Freeze the workers until messages wait in a queue, and pass that queue and its messages to `change`."""
    client, processes = cluster.redis.client, [node.celery_process() for node in cluster.nodes]

    def attempt():
        for process in processes:
            process.suspend()
        time.sleep(0.1)
        queues = client.keys("measurefit:queue:*")
        for queue in queues:
            change(queue, client.lrange(queue, 0, -1))
        for process in processes:
            process.resume()
        return queues

    eventually(attempt)


def test_a_worker_is_killed_in_a_round(cluster, job, expected):
    runner_and_other(cluster)[1].celery_process().kill()
    assert_recovers(cluster, job, expected)
    assert cluster.events("round lost", job)


def test_a_node_that_only_computes_is_killed(cluster, job, expected):
    runner_and_other(cluster)[1].signal_all(signal.SIGKILL)
    assert_recovers(cluster, job, expected)
    assert cluster.events("round lost", job)


def test_the_node_that_runs_the_job_is_killed_and_another_resumes_it(cluster, job, expected):
    runner_and_other(cluster)[0].stop(signal.SIGKILL)
    assert_recovers(cluster, job, expected, tries=2)
    assert cluster.events("job resumed", job)[0]["replayed"] > 0


def test_sigterm_hands_the_job_over_without_using_up_a_try(cluster, job, expected):
    runner, other = runner_and_other(cluster)
    assert runner.stop() == 0
    assert_recovers(cluster, job, expected)
    assert other.events("job resumed")[-1]["job_id"] == job["id"]
    assert not list(runner.data_dir.glob("scratch/*"))


def test_a_frozen_runner_that_wakes_after_its_lease_changes_nothing(cluster, job, expected):
    runner, _ = runner_and_other(cluster)
    runner.signal_all(signal.SIGSTOP)
    eventually(lambda: cluster.api.job(job)["tries"] == 2, LONGEST_STALL_SECONDS)
    runner.signal_all(signal.SIGCONT)
    state = assert_recovers(cluster, job, expected, tries=2)
    assert sorted(event["outcome"] for event in cluster.events("job ran", job)) == ["succeeded", "withdrawn"]
    models = cluster.api.client.get("/v1/models").json()["items"]
    assert [model["id"] for model in models if model["job_id"] == job["id"]] == [state["model_id"]]


def test_the_api_is_killed(cluster, job, expected):
    cluster.api.stop(signal.SIGKILL)
    cluster.api = Server(cluster.folder, **cluster.settings).start().wait_until_ready()
    assert_recovers(cluster, job, expected)


def test_redis_restarts_empty_and_meanwhile_the_api_says_503_but_predicts(cluster, expected):
    api, rows = cluster.api, FRAME.head(2).to_dict("records")
    dataset = upload(api, FRAME)
    model, job = api.train(dataset), api.submit(dataset, **FIELDS)
    eventually(lambda: api.job(job)["progress"]["stage"] == "tuning")
    cluster.redis.stop()
    try:
        assert_problem(api.client.get("/readyz"), 503, "broker")
        assert_problem(api.client.post("/v1/jobs", json=job["request"]), 503, "broker")
        assert len(api.predict(model["id"], rows)["predictions"]) == 2
        assert api.job(job, wait=1)["status"] == "running"
    finally:
        cluster.redis.start()
    assert_recovers(cluster, job, expected)


def test_postgres_connections_are_cut(cluster, job, expected):
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    with psycopg.connect(cluster.settings["database_url"], autocommit=True) as admin:
        for _ in range(3):
            eventually(lambda: admin.execute(f"SELECT pg_terminate_backend(pid, 5000) {others}").fetchall())
    assert_recovers(cluster, job, expected)


def test_tasks_are_delivered_twice(cluster, job, expected):
    for _ in range(5):
        tamper(cluster, lambda queue, messages: cluster.redis.client.lpush(queue, *messages))
    assert_recovers(cluster, job, expected)


def test_a_task_is_never_delivered(cluster, job, expected):
    tamper(cluster, lambda queue, _: cluster.redis.client.delete(queue))
    assert_recovers(cluster, job, expected)
    assert "took up" in cluster.events("round lost", job)[0]["cause"]


def test_a_job_that_fills_a_workers_disk_fails_alone(cluster):
    processes = [node.celery_process() for node in cluster.nodes]
    limits = processes[0].rlimit(resource.RLIMIT_FSIZE)
    for process in processes:
        process.rlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        state = ended(cluster, cluster.api.submit(upload(cluster.api, table(45_000, numbers=100))))
        assert (state["status"], state["error"]["code"], state["tries"]) == ("failed", "out_of_disk", 1)
        cluster.api.train(upload(cluster.api, FRAME))
    finally:
        for process in processes:
            process.rlimit(resource.RLIMIT_FSIZE, limits)
    eventually(lambda: not cluster.leftovers())


def test_a_job_that_fills_a_workers_memory_fails_alone(cluster, job, expected):
    kernels = [{"type": "rbf", "gamma": 0.1 * 1.3**step} for step in range(12)]
    params = {"C": 1e-4, "p": 2, "kernels": kernels}  # so low a C makes every row a support row
    greedy = cluster.api.submit(upload(cluster.api, table(4200)), algorithm="lp_mkl", params=params)
    state = cluster.api.job(greedy, wait=100)
    assert (state["status"], state["error"]["code"], state["tries"]) == ("failed", "out_of_memory", 1), state
    assert "MEASUREFIT_MAX_JOB_MEMORY_BYTES" in state["error"]["message"]
    assert_recovers(cluster, job, expected)


@pytest.mark.parametrize("shards", [1, 4])
def test_cancel_reaches_the_workers_and_long_jobs_let_a_short_one_by(cluster, shards):
    api = cluster.api
    dataset = upload(api, table(20_000))
    long_jobs = [api.submit(dataset, **ENDLESS | {"shards": shards}) for _ in cluster.nodes]
    eventually(lambda: all(cluster.redis.client.keys(f"measurefit:{job['id']}:*") for job in long_jobs))
    api.train(upload(api, FRAME))
    assert [api.client.post(f"/v1/jobs/{job['id']}/cancel").json()["status"] for job in long_jobs] == ["cancelled"] * 2
    processes = [node.celery_process() for node in cluster.nodes]
    eventually(lambda: all(process.cpu_percent(0.3) < 15 for process in processes), 10)
    eventually(lambda: not cluster.leftovers())


@pytest.mark.parametrize("shards", [1, 4])
def test_the_time_limit_reaches_the_workers(cluster, shards):
    model = cluster.api.train(upload(cluster.api, table(20_000)), time_limit=1, **ENDLESS | {"shards": shards})
    assert "time_limit" in [warning["code"] for warning in model["warnings"]]


def test_200_jobs_posted_at_once_all_end_once_and_leave_nothing(cluster):
    dataset, fields = upload(cluster.api, table(100)), {"params": {"C": 1}, "validation": {"method": "none"}}
    with ThreadPoolExecutor(16) as pool:
        jobs = list(pool.map(lambda seed: cluster.api.submit(dataset, seed=seed, **fields), range(200)))
    states = [ended(cluster, job) for job in jobs]
    assert {(state["status"], state["tries"]) for state in states} == {("succeeded", 1)}
    models = cluster.api.client.get("/v1/models", params={"page_size": 1000}).json()["items"]
    assert sorted(model["job_id"] for model in models if model["dataset_id"] == dataset["id"]) == sorted(
        job["id"] for job in jobs
    )
    eventually(lambda: not cluster.leftovers())
