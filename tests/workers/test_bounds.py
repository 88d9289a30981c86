"""What a job keeps on a worker's disk and in Redis stays within its setting, and its work ends with it."""

import os
import subprocess
from types import SimpleNamespace

import pytest

from measurefit.learn.executor import Monitor
from measurefit.service.settings import Settings
from measurefit_workers.coordinator import chords
from measurefit_workers.coordinator.journal import ReplayJournal
from measurefit_workers.coordinator.rounds import RoundRunner
from tests.servers import MEASUREFIT, environment, eventually, is_running
from tests.workers.jobs import assert_same, outcome, table, upload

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


@pytest.fixture(scope="module")
def deaf_flag(tmp_path_factory):
    return tmp_path_factory.mktemp("site") / "deaf"


@pytest.fixture(scope="module")
def node(shared_cluster, deaf_flag):
    """The cluster's only node. It has room for one shard, and goes deaf when the flag is set."""
    for other in shared_cluster.nodes:
        other.stop()
    deaf_flag.with_name("sitecustomize.py").write_text(DEAF)
    import_path = os.pathsep.join(filter(None, [str(deaf_flag.parent), os.environ.get("PYTHONPATH")]))
    node = shared_cluster.add_node(max_shard_bytes=1, variables={"PYTHONPATH": import_path})
    yield node
    node.stop()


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


def test_the_keys_that_celery_leaves_after_each_chord_do_not_pile_up(shared_cluster, node, monkeypatch):
    cluster = shared_cluster.with_nodes(1)
    monkeypatch.setattr(chords, "CHORDS_BETWEEN_CLEANUPS", 10)
    settings = Settings.model_construct(broker_url=cluster.redis.url, lease_seconds=3)
    with RoundRunner(SimpleNamespace(job_id="job_0", settings=settings), Monitor()) as rounds:
        for _ in range(45):
            assert rounds.run("subtask", [chords.MapTask(None, [])]) == []
        assert len(cluster.leftovers()) < 20
    eventually(lambda: not cluster.leftovers())


def test_a_worker_with_room_for_one_shard_encodes_the_others_again(shared_cluster, node, embedded):
    cluster = shared_cluster.with_nodes(1)
    frame, counts = table(45_000, numbers=100), []
    fields = {"shards": 3, "params": {"C": 1e-4, "basis": "linear"}, "validation": {"method": "none"}}
    job = cluster.api.submit(upload(cluster.api, frame), **fields)
    state = eventually(
        lambda: counts.append(len(node.shards())) or ((now := cluster.api.job(job))["finished_at"] and now)
    )
    assert 0 < max(counts) <= 2, "the one that is kept, and the one that is being written"
    expected = outcome(embedded, embedded.train(upload(embedded, frame), **fields)["id"], frame)
    assert_same(outcome(cluster.api, state["model_id"], frame), expected)


def test_a_worker_whose_cancelled_task_does_not_stop_is_replaced(shared_cluster, node, deaf_flag):
    cluster = shared_cluster.with_nodes(1)
    deaf_flag.touch()
    dataset, stuck = upload(cluster.api, table(200)), node.celery_process()
    job = cluster.api.submit(dataset)
    eventually(lambda: not deaf_flag.exists())
    assert cluster.api.client.post(f"/v1/jobs/{job['id']}/cancel").json()["status"] == "cancelled"
    eventually(lambda: not is_running(stuck))
    cluster.api.train(dataset, params={"C": 1})
    eventually(lambda: not cluster.leftovers())


def test_a_worker_without_a_broker_says_what_to_set(tmp_path):
    answer = subprocess.run([MEASUREFIT, "worker"], env=environment(data_dir=tmp_path), capture_output=True, text=True)
    assert (answer.returncode, "MEASUREFIT_BROKER_URL" in answer.stderr) == (1, True)
