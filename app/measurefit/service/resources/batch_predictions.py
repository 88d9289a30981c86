"""Jobs that score a whole dataset, and their files. A file lasts as long as both its model and its dataset."""

import io
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from measurefit.limits import MIB
from measurefit.model.batch_scoring import BatchScorer
from measurefit.model.csv_cells import FORMULA_SIGN, cell_text
from measurefit.service.database.connection import Database
from measurefit.service.database.idempotency import IdempotencyStamp, create_once
from measurefit.service.database.schema import datasets, jobs, models, prediction_files
from measurefit.service.errors import Conflict, NotFound, Unavailable, unless_deleted
from measurefit.service.loose_files import LooseFiles
from measurefit.service.resources.datasets import Datasets
from measurefit.service.resources.jobs import BatchRequest, BatchResult, Jobs
from measurefit.service.resources.model_cache import LoadedModel, ModelCache
from measurefit.service.storage import Storage
from measurefit.specification.predict_options import PredictOptions
from measurefit.tables.dataset.stored import StoredTable

CHUNK_BYTES = 4 * MIB

_IS_OWNED = prediction_files.c.model_id.in_(select(models.c.id)) & prediction_files.c.dataset_id.in_(
    select(datasets.c.id)
)


@dataclass(frozen=True)
class PredictionFile:
    job_id: str
    model_id: str
    dataset_id: str
    key: str

    def insert(self, connection: Connection, result: BatchResult) -> None:
        LooseFiles.adopt(connection, self.key)
        connection.execute(insert(prediction_files), asdict(self))
        connection.execute(update(jobs).where(jobs.c.id == self.job_id).values(result=result.model_dump_json()))


class BatchPredictions:
    def __init__(
        self, database: Database, storage: Storage, job_queue: Jobs, store: Datasets, cache: ModelCache
    ) -> None:
        self._database, self._storage, self._files = database, storage, LooseFiles(database, storage)
        self._jobs, self._datasets, self._models = job_queue, store, cache

    def submit(self, model_name: str, request: BatchRequest, idempotency_key: str | None = None) -> str:
        """Queue a job and return its id. An alias stands for the model that it points at now."""

        def check_and_enqueue(stamp: IdempotencyStamp) -> str:
            loaded, dataset = self._models.load(model_name), self._datasets.get(request.dataset_id)
            table = dataset.table(self._storage)
            self._datasets.run_in_child([dataset], _check_scorable, loaded, table, request.options())
            return self._jobs.enqueue("batch_prediction", request, [dataset], stamp, model_id=loaded.id)

        return create_once(self._database, jobs, idempotency_key, [model_name, request], check_and_enqueue)

    def reserve(self, job_id: str, model_id: str, dataset_id: str, seconds: float) -> PredictionFile:
        """Name the file of one try. Each has its own, so that one which has lost its lease overwrites nothing."""
        key = f"predictions/{job_id}-{secrets.token_hex(4)}.parquet"
        self._files.reserve(key, seconds)
        return PredictionFile(job_id, model_id, dataset_id, key)

    def release(self, file: PredictionFile) -> None:
        """Delete the file of a try that is over, unless its job succeeded with it."""
        self._files.discard(file.key)

    def parquet(self, job_id: str) -> Iterator[bytes]:
        return chunks_of(self._open(job_id))

    def csv(self, job_id: str) -> Iterator[bytes]:
        return _as_csv(self._open(job_id))

    def delete(self, job_id: str) -> None:
        self._remove(prediction_files.c.key == self._storage_key(job_id))

    def sweep(self) -> None:
        """Delete the files whose model or dataset has gone. After an outage, a later sweep does it."""
        with suppress(Unavailable):
            self._remove(~_IS_OWNED)

    def _remove(self, condition: ColumnElement[bool]) -> None:
        with self._database.write(durable=False, frees_space=True) as connection:
            keys = connection.scalars(delete(prediction_files).where(condition).returning(prediction_files.c.key)).all()
            for key in keys:
                self._files.abandon(connection, key)
        for key in keys:
            self._files.discard(key)

    def _open(self, job_id: str) -> BinaryIO:
        key = self._storage_key(job_id)
        with unless_deleted(partial(self._storage_key, job_id)):
            source = self._storage.open(key)
            return source.open("rb") if isinstance(source, Path) else source

    def _storage_key(self, job_id: str) -> str:
        job = self._jobs.get(job_id)
        if job.kind != "batch_prediction":
            raise NotFound("This job trains a model. POST /v1/models/{id}/batch-predictions scores a dataset.")
        if job.status != "succeeded":
            advice = "" if job.ended else " GET the job with `Prefer: wait=60` to wait for them."
            raise Conflict(f"The job has no predictions: its status is {job.status}.{advice}")
        query = select(prediction_files.c.key).where(prediction_files.c.job_id == job_id, _IS_OWNED)
        with self._database.read() as connection:
            key: str | None = connection.scalar(query)
        if key is None:
            raise NotFound("The job's predictions have been deleted, by themselves or with their model or dataset.")
        return key


def _check_scorable(loaded: LoadedModel, table: StoredTable, options: PredictOptions) -> None:
    BatchScorer(loaded.model, table, options).check()


def chunks_of(file: BinaryIO) -> Iterator[bytes]:
    with file:
        yield from iter(partial(file.read, CHUNK_BYTES), b"")


def _as_csv(file: BinaryIO) -> Iterator[bytes]:
    with file:
        stored = pq.ParquetFile(file)
        for group in range(stored.num_row_groups):
            rows, text = stored.read_row_group(group, use_threads=False), io.BytesIO()
            options = pyarrow.csv.WriteOptions(include_header=group == 0, eol="\r\n")
            escaped = pa.table([*map(_escape_formulas, rows.columns)], [*map(cell_text, rows.column_names)])
            pyarrow.csv.write_csv(escaped, text, options)
            yield text.getvalue()


def _escape_formulas(cells: Any) -> Any:
    """Escape the cells that a spreadsheet would run. Most columns hold none, and need not pass through Python."""
    if cells.type != pa.string() or not pc.any(pc.match_substring_regex(cells, FORMULA_SIGN)).as_py():
        return cells
    return pa.array([cell and cell_text(cell) for cell in cells.to_pylist()], pa.string())
