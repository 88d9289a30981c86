"""Jobs as users see them: submitted, watched and cancelled. `service.runner` carries them out."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, Literal, Self, TypeAlias

from sqlalchemy import Connection, Row, func, insert, select, update

from measurefit.limits import MIB, Limits
from measurefit.problems import Notice, Record
from measurefit.service.database.connection import Database
from measurefit.service.database.idempotency import IdempotencyStamp, create_once
from measurefit.service.database.notifications import QUEUE_GREW, Notifications, job_ended
from measurefit.service.database.records import restore
from measurefit.service.database.rows import Page, PageRequest, find, new_id, newest_first
from measurefit.service.database.schema import UNFINISHED, datasets, job_datasets, jobs
from measurefit.service.errors import NotFound, QueueFull
from measurefit.service.resources.datasets import USES_LOCK, Dataset, Datasets
from measurefit.service.storage import Storage
from measurefit.specification.predict_options import PredictOptions
from measurefit.training.problem import Tables, check_request
from measurefit.training.request import TrainingRequest

Kind: TypeAlias = Literal["training", "batch_prediction"]
Status: TypeAlias = Literal["queued", "running", "succeeded", "failed", "cancelled"]

# A job whose datasets are within both bounds may take the slot that is kept for small jobs.
SMALL_CELLS, SMALL_BYTES = 2_000_000, 16 * MIB


class _OnDataset(Record):
    dataset_id: str


class JobRequest(TrainingRequest, _OnDataset):
    def datasets(self, store: Datasets) -> dict[str, Dataset]:
        """The datasets that the job reads, by role: the fields of `Tables`."""
        ids = {
            "train": self.dataset_id,
            "validation": self.validation.validation_dataset_id,
            "test": self.validation.test_dataset_id,
        }
        return {role: store.get(dataset_id) for role, dataset_id in ids.items() if dataset_id is not None}


class BatchRequest(PredictOptions, _OnDataset):
    """The dataset to score, and the options of a prediction."""

    def options(self) -> PredictOptions:
        return PredictOptions(**self.model_dump(exclude={"dataset_id"}))


class BatchResult(Record):
    rows: int
    csv: str
    """The path to download from, as is `parquet`."""
    parquet: str
    as_of: str | None = None
    """The moment that ages were counted to, if the model takes one."""
    warnings: list[Notice]

    @classmethod
    def of(cls, job_id: str, rows: int, as_of: str | None, warnings: list[Notice]) -> Self:
        path = f"/v1/jobs/{job_id}/predictions"
        return cls(
            rows=rows, csv=f"{path}?format=csv", parquet=f"{path}?format=parquet", as_of=as_of, warnings=warnings
        )


class Progress(Record):
    stage: str
    fraction: float
    """Of the whole job. It never falls."""


class JobError(Record):
    code: Literal["invalid_input", "out_of_memory", "out_of_disk", "overdue", "interrupted", "internal"]
    message: str


class Job(Record):
    id: str
    kind: Kind
    status: Status
    progress: Progress
    model_id: str | None
    """The model that the job has trained, or that it scores with."""
    result: BatchResult | None
    """Of a batch prediction that has succeeded."""
    error: JobError | None
    tries: int
    """More than 1 where the job was interrupted and started again."""
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    request: JobRequest | BatchRequest
    """It can be posted again as it is."""

    @property
    def ended(self) -> bool:
        return self.status not in UNFINISHED


REQUESTS: dict[Kind, type[JobRequest | BatchRequest]] = {"training": JobRequest, "batch_prediction": BatchRequest}


class Jobs:
    def __init__(
        self,
        database: Database,
        notifications: Notifications,
        storage: Storage,
        store: Datasets,
        limits: Limits,
        check_broker: Callable[[], None],
    ) -> None:
        self._database, self._notifications, self._storage = database, notifications, storage
        self._datasets, self._limits, self._check_broker = store, limits, check_broker

    def submit(self, request: JobRequest, idempotency_key: str | None = None) -> str:
        """Queue a training job and return its id. One that is known to fail is refused instead."""

        def check_and_enqueue(stamp: IdempotencyStamp) -> str:
            used = request.datasets(self._datasets)
            tables = tables_of(used, self._storage)
            self._datasets.run_in_child(list(used.values()), check_request, request, tables, self._limits)
            return self.enqueue("training", request, list(used.values()), stamp)

        return create_once(self._database, jobs, idempotency_key, [request], check_and_enqueue)

    def enqueue(
        self, kind: Kind, request: Record, used: Sequence[Dataset], stamp: IdempotencyStamp, model_id: str | None = None
    ) -> str:
        """Queue a job of any kind. The datasets that it uses cannot be deleted until it ends."""
        self._check_broker()
        job_id, used_ids = new_id("job"), {dataset.id for dataset in used}
        row: dict[str, object] = {"id": job_id, "kind": kind, "model_id": model_id, "small": _is_small(used)}
        row["request"] = request.model_dump_json(by_alias=True)
        row |= {"status": "queued", "stage": "queued", "fraction": 0, "tries": 0, "spent": 0, "due_at": 0}
        with self._database.write(lock=USES_LOCK) as connection:
            _check_datasets_exist(connection, used_ids)
            self._check_queue_length(connection)
            connection.execute(insert(jobs).values(created_at=self._database.now), {**row, **stamp})
            connection.execute(insert(job_datasets), [{"job_id": job_id, "dataset_id": each} for each in used_ids])
        self._notifications.send(QUEUE_GREW)
        return job_id

    def _check_queue_length(self, connection: Connection) -> None:
        waiting = connection.execute(select(func.count()).where(jobs.c.status == "queued")).scalar_one()
        if waiting >= self._limits.max_queued_jobs:
            raise QueueFull(
                f"The queue is at its limit of {waiting:,} jobs. Try again when some have run; "
                "MEASUREFIT_MAX_QUEUED_JOBS raises the limit."
            )

    def get(self, job_id: str) -> Job:
        with self._database.read() as connection:
            return read_job(find(connection, jobs, select(jobs), job_id))

    def page(self, page: PageRequest, status: Status | None = None) -> Page[Job]:
        query = select(jobs) if status is None else select(jobs).where(jobs.c.status == status)
        with self._database.read() as connection:
            return newest_first(connection, jobs, query, page, read_job)

    def cancel(self, job_id: str) -> Job:
        """End the job at once: without its fencing token, its runner can write nothing more."""
        if not self.get(job_id).ended:
            ending = update(jobs).where(jobs.c.id == job_id, jobs.c.status.in_(UNFINISHED))
            with self._database.write(frees_space=True) as connection:
                connection.execute(
                    ending.values(status="cancelled", fencing_token=None, finished_at=self._database.now)
                )
            self._notifications.send(job_ended(job_id))
        return self.get(job_id)

    def ended_among(self, job_ids: set[str]) -> set[str]:
        ended = select(jobs.c.id).where(jobs.c.id.in_(job_ids), jobs.c.status.not_in(UNFINISHED))
        with self._database.read() as connection:
            return set(connection.scalars(ended))

    def count_by_status(self) -> dict[str, int]:
        with self._database.read() as connection:
            counts = connection.execute(select(jobs.c.status, func.count()).group_by(jobs.c.status))
            return {row[0]: row[1] for row in counts}


def tables_of(used: dict[str, Dataset], storage: Storage) -> Tables:
    return Tables(**{role: dataset.table(storage) for role, dataset in used.items()})


def read_job(row: Row[Any]) -> Job:
    request: Any = restore(REQUESTS[row.kind], row.request)
    return Job(
        id=row.id,
        kind=row.kind,
        status=row.status,
        progress=Progress(stage=row.stage, fraction=row.fraction),
        model_id=row.model_id,
        result=restore(BatchResult, row.result) if row.result else None,
        error=restore(JobError, row.error) if row.error else None,
        tries=row.tries,
        created_at=row.created_at,
        started_at=row.started_at,
        finished_at=row.finished_at,
        request=request,
    )


def _check_datasets_exist(connection: Connection, ids: set[str]) -> None:
    if deleted := ids - set(connection.scalars(select(datasets.c.id).where(datasets.c.id.in_(ids)))):
        raise NotFound(f"The dataset {deleted.pop()} has just been deleted.")


def _is_small(used: Sequence[Dataset]) -> bool:
    cells = sum(dataset.rows * len(dataset.columns) for dataset in used)
    return cells <= SMALL_CELLS and sum(dataset.stored_bytes for dataset in used) <= SMALL_BYTES
