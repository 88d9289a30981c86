"""What each kind of job does. A task is prepared by the runner, performed in its child, and kept by the runner."""

from typing import Protocol

from sqlalchemy import Connection

from measurefit.service.runner.context import JobContext
from measurefit.service.service import Service


class TaskResult(Protocol):
    @property
    def model_id(self) -> str | None: ...

    def keep(self, connection: Connection) -> None:
        """Write the result's rows, in the transaction that ends the job."""


class Task(Protocol):
    @property
    def time_limit(self) -> float: ...

    def perform(self, context: JobContext) -> TaskResult: ...

    def clean_up(self, service: Service) -> None:
        """Remove what the try has stored and the job has not kept."""
