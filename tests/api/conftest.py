import pytest

from tests.servers import Server, churn_csv


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server with default settings, shared by every test that does it no harm."""
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    return server.client


@pytest.fixture(scope="session")
def dataset(server):
    return server.upload(churn_csv())


@pytest.fixture(scope="session")
def model(server, dataset):
    return server.train(dataset)
