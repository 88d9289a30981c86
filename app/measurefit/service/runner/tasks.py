"""A task is one try at a job. The runner prepares it, a child process runs it, and the runner saves its result."""

from typing import TYPE_CHECKING, Protocol

from sqlalchemy import Connection

from measurefit.service.runner.context import JobContext

if TYPE_CHECKING:
    # A child process has no service, and need not import one.
    from measurefit.service.service import Service


class TaskResult(Protocol):
    @property
    def model_id(self) -> str | None: ...

    def save(self, connection: Connection) -> None:
        """Write the result's rows, in the transaction that ends the job."""


class Task(Protocol):
    @property
    def time_limit(self) -> float: ...

    def run(self, context: JobContext) -> TaskResult: ...

    def clean_up(self, service: "Service") -> None:
        """Remove what the try has stored and the job has not saved."""
