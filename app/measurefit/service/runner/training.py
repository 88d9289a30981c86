"""The task of a training job."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from measurefit.evaluation.trained_rows import TrainedRows
from measurefit.service.resources.datasets import Dataset
from measurefit.service.resources.jobs import Job, JobRequest, tables_of
from measurefit.service.resources.models import NewModel
from measurefit.service.runner.context import JobContext
from measurefit.service.validation_messages import validated

if TYPE_CHECKING:
    # A child process has no service, and need not import one.
    from measurefit.service.service import Service


@dataclass(frozen=True)
class TrainingOutput:
    model: NewModel

    @property
    def model_id(self) -> str:
        return self.model.id

    def save(self, connection: Connection) -> None:
        self.model.insert(connection)


@dataclass(frozen=True)
class TrainingTask:
    request: JobRequest
    datasets: dict[str, Dataset]

    @classmethod
    def prepare(cls, job: Job, service: "Service") -> "TrainingTask":
        # An earlier release may have queued it, with checks that were less strict.
        request = validated(JobRequest, job.request.model_dump(by_alias=True))
        return cls(request, request.datasets(service.datasets))

    @property
    def time_limit(self) -> float:
        return self.request.time_limit

    def run(self, context: JobContext) -> TrainingOutput:
        # The solvers are imported in the child alone.
        from measurefit.training.pipeline import train

        tables, limits = tables_of(self.datasets, context.storage), context.settings.limits
        model = train(self.request, tables, limits, context.monitor, context.open_executor(tables, context))
        stored = NewModel.of(model, limits, job_id=context.job_id, dataset_id=self.request.dataset_id)
        rows = TrainedRows.of(model, tables.train, limits)
        return TrainingOutput(replace(stored, trained_rows=None if rows is None else rows.to_bytes()))

    def clean_up(self, service: "Service") -> None:
        pass
