import io
import zipfile
from pathlib import Path

import numpy as np
import pytest

from measurefit.limits import Limits
from measurefit.model.file import read_model, write_model
from measurefit.problems import InputError, LimitError
from tests.problems import churn
from tests.tables.workbooks import zipped


@pytest.fixture
def members(shop):
    model = shop.train(churn(100), params={"C": 100}, validation={"method": "none"})
    with zipfile.ZipFile(io.BytesIO(write_model(model))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_the_limit_on_a_model_counts_its_bytes_once_unpacked(members):
    packed, size = zipped(members), sum(map(len, members.values()))
    assert len(packed) < size - 1
    assert read_model(packed, Limits(max_model_bytes=size)).summary.rows == 100
    with pytest.raises(LimitError, match="MEASUREFIT_MAX_MODEL_BYTES"):
        read_model(packed, Limits(max_model_bytes=size - 1))


def test_a_pickle_in_a_model_file_is_refused_and_not_run(members, tmp_path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    np.save(array := io.BytesIO(), np.array([Toucher()]), allow_pickle=True)
    with pytest.raises(InputError, match="damaged"):
        read_model(zipped(members | {"arrays/0.npy": array.getvalue()}))
    assert not (tmp_path / "ran").exists()
