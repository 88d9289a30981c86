import psutil
import pytest

from measurefit.service.settings import Settings


@pytest.mark.parametrize(("written", "memory"), [("4000\n", 4000), ("max\n", psutil.virtual_memory().total)])
def test_a_job_may_use_three_quarters_of_its_containers_memory(tmp_path, monkeypatch, written, memory):
    (tmp_path / "memory.max").write_text(written)
    monkeypatch.setattr("measurefit.service.settings.CONTAINER_MEMORY", tmp_path / "memory.max")
    assert Settings.model_construct().max_job_memory_bytes == memory * 3 // 4
