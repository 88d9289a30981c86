from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import update

from measurefit.service.database.rows import PageRequest
from measurefit.service.database.schema import loose_files
from measurefit.service.errors import NotFound, Unavailable
from measurefit.service.runner.failures import failure_of
from measurefit.service.scratch import Scratch
from measurefit.service.service import open_service
from measurefit.service.settings import Settings
from tests.disks import fill, small_disk
from tests.servers import s3_prefix


def test_a_sweep_takes_only_files_whose_write_was_given_up(service, upload, tmp_path):
    dataset, folder = upload(service), service.storage.folder / "datasets"
    service.loose_files.write("datasets/orphan", tmp_path / "churn.csv")
    (folder / "orphan#1").write_text("half of an interrupted write")
    (folder / "of-another-database").write_text("kept")
    service.sweep()
    assert (folder / "orphan").exists()

    with service.database.write() as connection:
        connection.execute(update(loose_files).values(sweep_at=0))
    service.sweep()
    assert {path.name for path in folder.iterdir()} == {f"{dataset.id}.parquet", "of-another-database"}
    with pytest.raises(Unavailable), service.database.write() as connection:
        service.loose_files.adopt(connection, "datasets/orphan")


def test_a_slow_deletion_from_storage_holds_up_no_write_and_its_file_cannot_be_adopted(service, monkeypatch):
    def adopt():
        with pytest.raises(Unavailable, match="given up"), service.database.write() as connection:
            service.loose_files.adopt(connection, "datasets/doomed")

    service.loose_files.reserve("datasets/doomed", 3600)
    with ThreadPoolExecutor(1) as pool:
        meanwhile = []
        monkeypatch.setattr(service.storage, "delete", lambda _: meanwhile.append(pool.submit(adopt).result(10)))
        service.loose_files.discard("datasets/doomed")
    assert meanwhile


def test_a_dataset_that_is_deleted_as_it_is_read_is_not_found(service, upload, monkeypatch):
    dataset, open_file = upload(service), service.storage.open
    monkeypatch.setattr(service.storage, "open", lambda key: service.datasets.delete(dataset.id) or open_file(key))
    with pytest.raises(NotFound):
        service.datasets.rows(dataset.id, PageRequest())


def test_a_full_storage_says_so(tmp_path, upload):
    with small_disk(tmp_path / "disk", 2**20) as disk:
        settings = Settings.model_construct(data_dir=tmp_path / "data", storage_url=disk.as_uri())
        with open_service(settings) as service:
            filler = fill(disk)
            with pytest.raises(Unavailable, match="storage is full") as refusal:
                upload(service)
            assert failure_of(refusal.value, "job_0").code == "out_of_disk"
            filler.unlink()
            dataset = upload(service)
            assert [path.stem for path in disk.glob("*/*")] == [dataset.id]


def test_an_upload_that_cannot_be_stored_leaves_no_row(service, upload):
    (service.storage.folder / "datasets").write_text("a file where the folder should be")
    with pytest.raises(Unavailable, match="storage"):
        upload(service)
    assert service.datasets.page(PageRequest()).items == []


def test_scratch_folders_in_use_survive_a_sweep(tmp_path):
    one, another = Scratch(tmp_path), Scratch(tmp_path)
    with one.folder() as folder:
        another.sweep()
        one.sweep()
        assert folder.exists()
    one.close()
    another.close()
    assert list(tmp_path.iterdir()) == []


def test_a_dataset_in_s3_reads_as_one_in_a_folder(tmp_path, upload):
    with (
        open_service(Settings.model_construct(data_dir=tmp_path / "a", storage_url=s3_prefix())) as remote,
        open_service(Settings.model_construct(data_dir=tmp_path / "b")) as local,
    ):
        remote.storage.check()
        there, here, page = upload(remote, 5000).id, upload(local, 5000).id, PageRequest(page_size=1000)
        assert remote.datasets.rows(there, page) == local.datasets.rows(here, page)
        remote.datasets.delete(there)
        assert remote.storage.store.list().collect() == []
