"""What each kind of job does. A task is prepared by the runner, performed in its child, and kept by the runner."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from sqlalchemy import Connection

from measurefit.evaluation.trained_rows import TrainedRows
from measurefit.learn.executor import Monitor
from measurefit.service.datasets import Dataset
from measurefit.service.jobs import Job, JobRequest, Kind, tables_of
from measurefit.service.models import NewModel
from measurefit.service.running.batch_prediction import Scoring
from measurefit.service.running.subtasks import RunErrands
from measurefit.service.settings import Settings
from measurefit.service.storage import Storage
from measurefit.service.validation_messages import validated
from measurefit.training.problem import Tables

if TYPE_CHECKING:
    from measurefit.service.service import Service
    from measurefit.training.sharding import OpenExecutor


@dataclass(frozen=True)
class Workplace:
    """What a task has at hand in the child process."""

    job_id: str
    settings: Settings
    storage: Storage
    folder: Path
    """Empty, on this machine, and removed after the task however that ends."""
    monitor: Monitor
    open_executor: "ChooseExecutor"
    run_errands: RunErrands


ChooseExecutor = Callable[[Tables, Workplace], "OpenExecutor"]
"""Says where a job's rounds run. It is sent to the child process, so it must be a module-level function."""


class TaskResult(Protocol):
    @property
    def model_id(self) -> str | None: ...

    def keep(self, connection: Connection) -> None:
        """Write the result's rows, in the transaction that ends the job."""


class Task(Protocol):
    @property
    def time_limit(self) -> float: ...

    def perform(self, place: Workplace) -> TaskResult: ...

    def clean_up(self, service: "Service") -> None:
        """Remove what the try has stored and the job has not kept."""


@dataclass(frozen=True)
class Trained:
    model: NewModel

    @property
    def model_id(self) -> str:
        return self.model.id

    def keep(self, connection: Connection) -> None:
        self.model.insert(connection)


@dataclass(frozen=True)
class Training:
    request: JobRequest
    datasets: dict[str, Dataset]

    @classmethod
    def prepare(cls, job: Job, service: "Service") -> "Training":
        # An earlier release may have queued it, with checks that were less strict.
        request = validated(JobRequest, job.request.model_dump(by_alias=True))
        return cls(request, request.datasets(service.datasets))

    @property
    def time_limit(self) -> float:
        return self.request.time_limit

    def perform(self, place: Workplace) -> Trained:
        # The solvers are imported in the child alone.
        from measurefit.training.pipeline import train

        tables, limits = tables_of(self.datasets, place.storage), place.settings.limits
        model = train(self.request, tables, limits, place.monitor, place.open_executor(tables, place))
        stored = NewModel.of(model, limits, job_id=place.job_id, dataset_id=self.request.dataset_id)
        rows = TrainedRows.of(model, tables.train, limits)
        return Trained(replace(stored, trained_rows=None if rows is None else rows.to_bytes()))

    def clean_up(self, service: "Service") -> None:
        pass


def on_threads(tables: Tables, place: Workplace) -> "OpenExecutor":
    from measurefit.training.sharding import local_executor

    return local_executor(tables, place.folder, place.settings.threads)


TASKS: dict[Kind, Callable[[Job, "Service"], Task]] = {
    "training": Training.prepare,
    "batch_prediction": Scoring.prepare,
}
