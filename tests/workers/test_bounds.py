"""What a job keeps on a worker's disk and in Redis stays within its setting, and its work ends with it."""

import subprocess

from measurefit.service.settings import Settings
from measurefit_workers.coordinator.journal import ReplayJournal
from tests.servers import MEASUREFIT, environment, eventually, is_running
from tests.workers.jobs import assert_same, outcome, table, upload


def test_a_journal_stops_at_its_limit_and_has_room_again_once_rounds_are_dropped(shared_cluster):
    redis, settings = shared_cluster.redis.client, Settings.model_construct(lease_seconds=0, max_replay_bytes=35_000)
    journal = ReplayJournal(redis, "job_0", settings)
    for key in "abcde":
        journal.record(key, key.encode() * 10_000)
    journal.drop(["a"])
    journal.record("f", b"f" * 10_000)
    successor = ReplayJournal(redis, "job_0", settings)
    assert [key for key in "abcdef" if successor.find(key) == key.encode() * 10_000] == ["b", "c", "f"]
    successor.delete()


def test_a_worker_with_room_for_one_shard_encodes_the_others_again(cluster, embedded):
    for node in cluster.nodes:
        node.stop()
    node = cluster.add_node(max_shard_bytes=1).wait_until_ready()
    frame, counts = table(45_000, numbers=100), []
    fields = {"shards": 3, "params": {"C": 1e-4, "basis": "linear"}, "validation": {"method": "none"}}
    job = cluster.api.submit(upload(cluster.api, frame), **fields)
    state = eventually(
        lambda: counts.append(len(node.shards())) or ((now := cluster.api.job(job))["finished_at"] and now)
    )
    node.stop()
    assert 0 < max(counts) <= 2, "the one that is kept, and the one that is being written"
    expected = outcome(embedded, embedded.train(upload(embedded, frame), **fields)["id"], frame)
    assert_same(outcome(cluster.api, state["model_id"], frame), expected)


DEAF = """
import sys, time, pathlib
if "measurefit_workers.worker.process" in sys.orig_argv:
    from measurefit_workers.worker.tasks import ChordTasks

    def compute(*arguments, usual=ChordTasks._compute, flag=pathlib.Path(__file__).with_name("deaf")):
        if flag.exists():
            flag.unlink()
            time.sleep(3600)
        return usual(*arguments)

    ChordTasks._compute = compute
"""
"""Run as a worker starts. Its next task after the flag is set never looks up, as in a long compiled loop."""


def test_a_worker_whose_cancelled_task_does_not_stop_is_replaced(cluster, tmp_path):
    for node in cluster.nodes:
        node.stop()
    (tmp_path / "sitecustomize.py").write_text(DEAF)
    (flag := tmp_path / "deaf").touch()
    variables = environment(**cluster.settings, data_dir=tmp_path / "data") | {"PYTHONPATH": str(tmp_path)}
    node = cluster.add_node(variables=variables).wait_until_ready()
    dataset, stuck = upload(cluster.api, table(200)), node.celery_process()
    job = cluster.api.submit(dataset)
    eventually(lambda: not flag.exists())
    assert cluster.api.client.post(f"/v1/jobs/{job['id']}/cancel").json()["status"] == "cancelled"
    eventually(lambda: not is_running(stuck))
    cluster.api.train(dataset, params={"C": 1})
    eventually(lambda: not cluster.leftovers())
    node.stop()


def test_a_worker_without_a_broker_says_what_to_set(tmp_path):
    answer = subprocess.run([MEASUREFIT, "worker"], env=environment(data_dir=tmp_path), capture_output=True, text=True)
    assert (answer.returncode, "MEASUREFIT_BROKER_URL" in answer.stderr) == (1, True)
