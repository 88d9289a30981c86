"""docker-compose.yml as the compose client reads it. No image is built: its commands run as processes."""

import json
import os
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from tests.clusters import Node, free_port
from tests.conftest import setting
from tests.servers import FIRST_START_SECONDS, MEASUREFIT, churn_csv, environment, eventually, postgres_database

ROOT = Path(__file__).parents[2]
SECRETS = {
    "POSTGRES_PASSWORD": "first0secret",
    "REDIS_PASSWORD": "second0secret",
    "MEASUREFIT_API_KEYS": "third0secret",
}


def compose(secrets):
    command = [setting("MEASUREFIT_TEST_COMPOSE"), "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env={"PATH": os.defpath, **secrets}, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    answer = compose(SECRETS)
    assert answer.returncode == 0, answer.stderr
    return json.loads(answer.stdout)["services"]


@pytest.mark.parametrize("absent", SECRETS)
def test_no_secret_has_a_default(absent):
    answer = compose({name: value for name, value in SECRETS.items() if name != absent})
    assert answer.returncode != 0
    assert absent in answer.stderr


def test_only_the_api_is_published_and_every_service_has_a_health_check(services):
    assert [name for name, service in services.items() if service.get("ports")] == ["api"]
    assert all(service["healthcheck"]["test"] for service in services.values())


def test_its_commands_make_a_cluster_that_trains_and_passes_its_health_checks(services, tmp_path):
    [entry_point] = json.loads(re.search(r"^ENTRYPOINT (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[1])
    api_port, redis_port = free_port(), free_port()
    with ExitStack() as stack:
        addresses = {
            services["api"]["environment"]["MEASUREFIT_DATABASE_URL"]: stack.enter_context(postgres_database()),
            "@redis:6379": f"@127.0.0.1:{redis_port}",
            "file:///storage": (tmp_path / "storage").as_uri(),
            "0.0.0.0": "127.0.0.1",
            "8000": str(api_port),
            "redis-cli": f"redis-cli -p {redis_port}",
            "$$": "$",
        }

        def local(text):
            return re.sub("|".join(map(re.escape, addresses)), lambda match: addresses[match[0]], text)

        def start(name, before=(), after=()):
            """Run a service's command, and wait until its health check passes."""
            service = services[name]
            variables = environment(data_dir=tmp_path / name) | {k: local(v) for k, v in service["environment"].items()}
            variables["PATH"] = f"{Path(MEASUREFIT).parent}{os.pathsep}{variables['PATH']}"
            kind, *check = map(local, service["healthcheck"]["test"])

            def is_healthy():
                return not subprocess.run(
                    check, shell=kind == "CMD-SHELL", env=variables, capture_output=True
                ).returncode

            assert not is_healthy()
            node = Node(tmp_path, [*before, *map(local, service["command"]), *after], variables)
            stack.callback(node.stop)
            eventually(lambda: node.process.poll() is not None or is_healthy(), FIRST_START_SECONDS)
            assert node.process.poll() is None, node.log.read_text()

        start("redis", after=["--bind", "127.0.0.1", "--port", str(redis_port)])
        start("api", before=[entry_point])
        start("worker", before=[entry_point])
        client = stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{api_port}", timeout=90, trust_env=False))
        assert client.get("/v1/jobs").status_code == 401
        client.headers.update({"Authorization": f"Bearer {SECRETS['MEASUREFIT_API_KEYS']}", "Prefer": "wait=60"})
        dataset = client.post("/v1/datasets", files={"file": ("churn.csv", churn_csv())}).json()
        job = client.post("/v1/jobs", json={"dataset_id": dataset["id"], "target": "churned"}).json()
        assert job["status"] == "succeeded", job
