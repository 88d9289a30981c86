"""Uploaded tables. A dataset never changes."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Row, delete, insert, select

from measurefit.limits import Limits
from measurefit.problems import InputError, LimitError, Record
from measurefit.service.database.connection import Database
from measurefit.service.database.idempotency import IdempotencyStamp, RequestPart, create_once
from measurefit.service.database.notifications import DATASET_DELETED, Notifications
from measurefit.service.database.records import restore
from measurefit.service.database.rows import Page, PageRequest, find, new_id, newest_first, page_token
from measurefit.service.database.schema import UNFINISHED, datasets, job_datasets, jobs
from measurefit.service.errors import Conflict, unless_deleted
from measurefit.service.loose_files import LooseFiles
from measurefit.service.processes.request_pool import RequestPool
from measurefit.service.scratch import Scratch
from measurefit.service.storage import Storage
from measurefit.tables.dataset.stored import StoredTable
from measurefit.tables.schema import ReadOptions, SourceFile, TableInfo

T = TypeVar("T")

USES_LOCK = "dataset uses"
"""Held while a job takes up datasets, and while one is deleted."""


class _DatasetIdentity(Record):
    id: str
    name: str
    created_at: datetime
    stored_bytes: int


# A record's fields come in the reverse order of its bases, and the id should lead.
class Dataset(TableInfo, _DatasetIdentity):
    def table(self, storage: Storage) -> StoredTable:
        return StoredTable(_storage_key(self.id), self, partial(storage.open, _storage_key(self.id)))


class Datasets:
    def __init__(
        self,
        database: Database,
        notifications: Notifications,
        storage: Storage,
        scratch: Scratch,
        request_pool: RequestPool,
        limits: Limits,
    ) -> None:
        self._database, self._storage, self._scratch, self._limits = database, storage, scratch, limits
        self._notifications, self._request_pool = notifications, request_pool
        self._files = LooseFiles(database, storage)

    def create(
        self, sources: Sequence[SourceFile], options: ReadOptions, name: str | None, idempotency_key: str | None = None
    ) -> Dataset:
        name = name or sources[0].filename
        request: list[RequestPart] = [name, options, *(source.path for source in sources)]
        store = partial(self._ingest_and_insert, sources, options, name)
        return self.get(create_once(self._database, datasets, idempotency_key, request, store))

    def get(self, dataset_id: str) -> Dataset:
        with self._database.read() as connection:
            return _read_dataset(find(connection, datasets, select(datasets.c.record), dataset_id))

    def page(self, page: PageRequest) -> Page[Dataset]:
        with self._database.read() as connection:
            return newest_first(connection, datasets, select(datasets.c.record), page, _read_dataset)

    def rows(self, dataset_id: str, page: PageRequest) -> Page[dict[str, Any]]:
        dataset = self.get(dataset_id)
        start = min(page.position() or 0, dataset.rows)
        end = min(start + page.page_size, dataset.rows)
        with unless_deleted(partial(self.get, dataset_id)):
            items = dataset.table(self._storage).preview(start, end - start) if end > start else []
        return Page(items=items, next_page_token=page_token(end) if end < dataset.rows else None)

    def run_in_child(self, used: Sequence[Dataset], function: Callable[..., T], *arguments: object) -> T:
        """Call a function that reads these datasets, in the request pool."""
        # Parquet compresses duplicate rows to almost nothing, and work on them still takes memory and time.
        size = sum(max(dataset.stored_bytes, 8 * dataset.rows) for dataset in used)
        try:
            with unless_deleted(lambda: [self.get(dataset.id) for dataset in used]):
                return self._request_pool.run(size, function, *arguments)
        except LimitError as error:
            # It is the stored table that is past a limit: this request is not too large.
            raise InputError(str(error)) from error

    def delete(self, dataset_id: str) -> None:
        users = select(jobs.c.id).join(job_datasets).where(job_datasets.c.dataset_id == dataset_id)
        with self._database.write(lock=USES_LOCK, frees_space=True) as connection:
            find(connection, datasets, select(datasets.c.id), dataset_id)
            if job_id := connection.scalar(users.where(jobs.c.status.in_(UNFINISHED)).limit(1)):
                raise Conflict(f"The job {job_id} uses this dataset. Cancel it, or wait for it to end.")
            connection.execute(delete(datasets).where(datasets.c.id == dataset_id))
            self._files.abandon(connection, _storage_key(dataset_id))
        self._files.discard(_storage_key(dataset_id))
        self._notifications.send(DATASET_DELETED)

    def _ingest_and_insert(
        self, sources: Sequence[SourceFile], options: ReadOptions, name: str, stamp: IdempotencyStamp
    ) -> str:
        dataset_id = new_id("ds")
        with self._scratch.folder() as folder:
            parquet = folder / "table.parquet"
            uploaded_bytes = sum(source.path.stat().st_size for source in sources)
            info = self._request_pool.run(uploaded_bytes, _ingest, sources, options, self._limits, parquet)
            size = parquet.stat().st_size
            dataset = Dataset(id=dataset_id, name=name, created_at=datetime.now(UTC), stored_bytes=size, **dict(info))
            self._insert(dataset, parquet, stamp)
        return dataset_id

    def _insert(self, dataset: Dataset, file: Path, stamp: IdempotencyStamp) -> None:
        key = _storage_key(dataset.id)
        try:
            self._files.write(key, file)
            with self._database.write() as connection:
                self._files.adopt(connection, key)
                connection.execute(insert(datasets), {"id": dataset.id, "record": dataset.model_dump_json(), **stamp})
        except Exception:
            self._files.discard(key)
            raise


def _ingest(sources: Sequence[SourceFile], options: ReadOptions, limits: Limits, out: Path) -> TableInfo:
    # The readers, and numba with them, are imported only by the process that reads.
    from measurefit.tables.dataset.ingest import ingest

    return ingest(sources, options, limits, out)


def _storage_key(dataset_id: str) -> str:
    return f"datasets/{dataset_id}.parquet"


def _read_dataset(row: Row[Any]) -> Dataset:
    return restore(Dataset, row.record)
