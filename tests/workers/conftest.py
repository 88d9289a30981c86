import pytest

from tests.clusters import Cluster
from tests.servers import Server

SETTINGS = {"lease_seconds": 3, "threads": 1, "max_job_memory_bytes": 600 * 2**20}


@pytest.fixture(scope="package")
def shared_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), **SETTINGS) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """With two nodes, whatever the test before did to them."""
    return shared_cluster.with_nodes(2)


@pytest.fixture(scope="package")
def embedded(shared_cluster, tmp_path_factory):
    """The service on one machine, whose results the cluster must match."""
    with Server(tmp_path_factory.mktemp("embedded")) as server:
        yield server
