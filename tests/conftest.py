import os
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits
from xdist.scheduler import LoadFileScheduling

from tests.problems import Workshop
from tests.shipped import JOBS

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def setting(name):
    if not os.environ.get(name):
        pytest.skip(f"{name} is not set")
    return os.environ[name]


@pytest.fixture(scope="module", autouse=True)
def one_blas_thread():
    """As in every way into the product. BLAS threads spin, and beside other tests a small product can take seconds."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(scope="session")
def public_data():
    """The folder of public tables."""
    return Path(setting("MEASUREFIT_BENCH_DATA"))


@pytest.fixture
def shop(tmp_path):
    return Workshop(tmp_path)


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The model of a job in JOBS, and rows for it to score."""
    shop = Workshop(tmp_path_factory.mktemp("shipped"))
    return cache(lambda name: JOBS[name](shop))


def pytest_collection_modifyitems(items):
    """Order the tests so that a fresh clone compiles the solvers once.

    One process compiles them, in the test of the warm-up, while the others test the tables, which need no solver.
    The long cluster tests come next and the short tests of `learn` last, so that the processes end together.
    """
    ranks = {"tests/training/test_warm_up.py": -3, "tests/tables/": -2, "tests/workers/": -1, "tests/learn/": 1}
    items.sort(key=lambda item: next((rank for path, rank in ranks.items() if item.nodeid.startswith(path)), 0))


class OneClusterScheduling(LoadFileScheduling):
    """Each file goes whole to one process, and so does all of tests/workers, which then starts its cluster once."""

    def _split_scope(self, nodeid):
        return "tests/workers" if nodeid.startswith("tests/workers/") else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return OneClusterScheduling(config, log) if config.option.dist == "loadfile" else None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has every server and all the data, so a skip there is a test that silently did not run."""
    report = yield
    if report.skipped and os.environ.get("MEASUREFIT_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"A skip fails in CI: {report.longrepr}"
    return report
