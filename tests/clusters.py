"""A real cluster for tests and benchmarks: its own Redis and database, an API, and workers."""

import json
import signal
import socket
import subprocess
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import redis

from tests.conftest import setting
from tests.servers import FIRST_START_SECONDS, MEASUREFIT, Server, environment, eventually, postgres_database


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Redis:
    """It keeps nothing on disk, so it always starts empty."""

    def __init__(self):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)

    def start(self, *options):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", *options]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        eventually(self._answers)
        return self

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        with suppress(redis.ConnectionError):
            return self.client.ping()


class Node:
    """A `measurefit worker` process. `command` replaces its command line, and `variables` add to its environment."""

    def __init__(self, folder, command=(MEASUREFIT, "worker"), variables=None, **settings):
        self.data_dir = Path(folder) / f"node-{uuid.uuid4().hex[:8]}"
        self.log = self.data_dir.with_suffix(".log")
        with self.log.open("w") as log:
            variables = environment(**{"data_dir": self.data_dir, **settings}) | (variables or {})
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=variables)

    def wait_until_ready(self):
        def is_ready():
            text = self.log.read_text()
            assert self.process.poll() is None, text
            assert "did not start" not in text, text
            return self.events("worker ready")

        eventually(is_ready, FIRST_START_SECONDS)
        return self

    def events(self, name):
        return [json.loads(line) for line in self.log.read_text().split("\n")[:-1] if f'"event": "{name}"' in line]

    def processes(self):
        own = psutil.Process(self.process.pid)
        return [own, *own.children()]

    def celery_process(self):
        return next(each for each in self.processes() if "measurefit_workers.worker.process" in each.cmdline())

    def runs_a_job(self):
        """A job's process has a folder for its temporary files, as has the worker, and a job has one more."""
        return len(list(self.data_dir.glob("scratch/*/*"))) > len(self.processes()) - 1

    def shards(self):
        return list(self.data_dir.glob("scratch/*/*/shard-*"))

    def signal_all(self, how):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(how)

    def stop(self, how=signal.SIGTERM):
        if self.process.poll() is None:
            self.signal_all(signal.SIGCONT)
            self.process.send_signal(how)
        try:
            return self.process.wait(30)
        finally:
            self.process.kill()


class Cluster(ExitStack):
    """Keywords are settings, for the API and for every node."""

    def __init__(self, folder, **settings):
        super().__init__()
        setting("MEASUREFIT_TEST_CLUSTER")
        self.folder, self._settings, self._nodes = Path(folder), settings, []

    def __enter__(self):
        with ExitStack() as stack:
            self.redis = Redis().start()
            stack.callback(self.redis.stop)
            self.settings = {
                "database_url": stack.enter_context(postgres_database()),
                "broker_url": self.redis.url,
                "storage_url": (self.folder / "storage").as_uri(),
                **self._settings,
            }
            self.api = Server(self.folder, **self.settings).start()
            stack.callback(lambda: self.api.stop())
            self.api.wait_until_ready()
            self.push(stack.pop_all())
        return self

    @property
    def nodes(self):
        return [node for node in self._nodes if node.process.poll() is None]

    def add_node(self, **options):
        node = Node(self.folder, **self.settings | options)
        self._nodes.append(node)
        self.callback(node.stop)
        return node

    def with_nodes(self, count):
        for _ in range(count - len(self.nodes)):
            self.add_node()
        for node in self.nodes:
            node.wait_until_ready()
        return self

    def events(self, name, job):
        return [event for node in self._nodes for event in node.events(name) if event["job_id"] == job["id"]]

    def leftovers(self):
        """The Redis keys and the shards of an idle cluster, which needs only its list of workers."""
        keys = [key for key in self.redis.client.keys() if not key.startswith(b"measurefit:workers:")]  # noqa: SIM118
        return keys + [shard for node in self.nodes for shard in node.shards()]
