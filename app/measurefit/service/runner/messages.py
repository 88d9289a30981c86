"""The messages between a runner and its child, over a socket pair that no other process holds."""

from dataclasses import dataclass
from pathlib import Path

from measurefit.service.resources.jobs import JobError
from measurefit.service.runner.context import ChooseExecutor, RunSubtasks
from measurefit.service.runner.tasks import Task, TaskResult
from measurefit.service.settings import Settings


@dataclass(frozen=True)
class Setup:
    """The first message to a child. It answers `ChildReady` when it has nothing left to import or compile."""

    settings: Settings
    open_executor: ChooseExecutor
    run_subtasks: RunSubtasks


@dataclass(frozen=True)
class Assignment:
    """A task to run. The child answers with any number of `Progress` records, then one `Outcome`."""

    job_id: str
    task: Task
    folder: Path
    deadline: float


class Stop:
    """Give up the present assignment."""


@dataclass(frozen=True)
class Succeeded:
    result: TaskResult


@dataclass(frozen=True)
class Interrupted:
    """The try ended by a cause that may pass, so the job is tried again."""

    cause: str


class Stopped:
    """The try was given up at the runner's request."""


Outcome = Succeeded | JobError | Interrupted | Stopped
