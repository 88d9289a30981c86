"""Real `measurefit serve` processes for tests, and the calls that most tests begin with."""

import json
import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import psutil
import psycopg
from sqlalchemy import make_url

from tests.conftest import setting

MEASUREFIT = str(Path(sys.executable).with_name("measurefit"))
FIRST_START_SECONDS = 300


def environment(**settings):
    """This process's environment with these MEASUREFIT_ settings, and none of the developer's own."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("MEASUREFIT_")}
    return inherited | {f"MEASUREFIT_{name.upper()}": str(value) for name, value in settings.items()}


def eventually(condition, seconds=60):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition did not come true."
        time.sleep(0.03)
    return value


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


class Server:
    """A server on a free port, from `start` or `with` until it is stopped. Keywords are settings, in lower case."""

    def __init__(self, folder, **settings):
        self.data_dir = Path(folder) / "data"
        self.log = Path(folder) / f"server-{uuid.uuid4().hex[:8]}.log"
        self.settings = settings
        key = settings.get("api_keys", "").split(",")[0]
        self.client = httpx.Client(
            headers={"Authorization": f"Bearer {key}"} if key else {}, timeout=120, trust_env=False
        )

    def __enter__(self):
        return self.start().wait_until_ready()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        command = [MEASUREFIT, "serve", "--port", "0", "--data-dir", self.data_dir]
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=environment(**self.settings))
        return self

    def wait_until_ready(self, path="/readyz"):
        try:
            self.url = self.client.base_url = eventually(self._announced_url)
            eventually(lambda: self._announced_url() and self.client.get(path).is_success, FIRST_START_SECONDS)
        except BaseException:
            self.process.kill()
            raise
        return self

    def wait_for_spare(self):
        """The process for small jobs starts only when the server is ready, and takes a core for a moment."""
        eventually(lambda: self.log.read_text().count('"job process ready"') > self.settings.get("job_slots", 1))

    def stop(self, how=signal.SIGTERM):
        self.client.close()
        self.process.send_signal(how)
        try:
            return self.process.wait(30)
        finally:
            self.process.kill()

    def children(self, module=""):
        return [each for each in psutil.Process(self.process.pid).children() if module in " ".join(each.cmdline())]

    def upload(self, content, filename="table.csv", **options):
        response = self.client.post("/v1/datasets", files={"file": (filename, content)}, params=options)
        assert response.status_code == 201, response.text
        return response.json()

    def submit(self, dataset, **fields):
        response = self.client.post("/v1/jobs", json={"dataset_id": dataset["id"], "target": "churned", **fields})
        assert response.status_code == 202, response.text
        return response.json()

    def job(self, job, wait=0):
        response = self.client.get(f"/v1/jobs/{job['id']}", headers={"Prefer": f"wait={wait}"})
        assert response.status_code == 200, response.text
        return response.json()

    def train(self, dataset, **fields):
        job = self.job(self.submit(dataset, **fields), wait=100)
        assert job["status"] == "succeeded", job
        return self.client.get(f"/v1/models/{job['model_id']}").json()

    def predict(self, model_id, rows, **options):
        response = self.client.post(f"/v1/models/{model_id}/predict", json={"rows": rows}, params=options)
        assert response.status_code == 200, response.text
        return response.json()

    def _announced_url(self):
        text = self.log.read_text()
        assert self.process.poll() is None, text
        assert "job process did not start" not in text, text
        return next((json.loads(line)["url"] for line in text.split("\n")[:-1] if '"listening"' in line), None)


@contextmanager
def postgres_database():
    """The URL of a new, empty database, which is dropped afterwards."""
    server_url, name = setting("MEASUREFIT_TEST_DATABASE_URL"), f"measurefit_test_{uuid.uuid4().hex}"
    with psycopg.connect(server_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield make_url(server_url).set(database=name).render_as_string(hide_password=False)
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def s3_prefix():
    """The URL of an unused prefix in the test bucket."""
    # Without these, the client would look for Amazon's servers and for a machine role.
    for name in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        setting(name)
    return f"{setting('MEASUREFIT_TEST_STORAGE_URL')}/{uuid.uuid4().hex}"


def churn_csv(rows=300, seed=0):
    """Customers who churn when they are new or on the basic plan, with some noise."""
    random = np.random.default_rng(seed)
    tenure, plan = random.integers(1, 60, rows), random.choice(["basic", "plus", "family"], rows)
    spend = random.gamma(3, 20, rows).round(2)
    churned = np.where((plan == "basic") - tenure / 12 + random.normal(0, 0.6, rows) > -1, "yes", "no")
    lines = [",".join(map(str, row)) for row in zip(tenure, plan, spend, churned, strict=True)]
    return "\n".join(["tenure,plan,spend,churned", *lines, ""])


def assert_problem(response, status, *words):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    for word in words:
        assert word in response.json()["detail"]
