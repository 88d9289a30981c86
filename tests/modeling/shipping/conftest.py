from functools import cache

import pytest

from tests.problems import Workshop
from tests.shipped import JOBS


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The model of a job in JOBS, and rows for it to score."""
    shop = Workshop(tmp_path_factory.mktemp("shipped"))
    return cache(lambda name: JOBS[name](shop))
