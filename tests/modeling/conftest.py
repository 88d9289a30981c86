import pytest

from tests.problems import Workshop


@pytest.fixture
def shop(tmp_path):
    return Workshop(tmp_path)
