"""What a running job can reach, and the two hooks that say where its work runs: on threads, or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from measurefit.learn.executor import Monitor
from measurefit.service.settings import Settings
from measurefit.service.storage import Storage
from measurefit.training.problem import Tables

if TYPE_CHECKING:
    from measurefit.training.sharding import OpenExecutor


class SubtaskContext(NamedTuple):
    storage: Storage
    monitor: Monitor


Subtask: TypeAlias = Callable[[SubtaskContext, Any], Any]
"""A piece of a job that needs only the storage and its argument, so that any thread or node can run it."""


@dataclass(frozen=True)
class JobContext:
    """One try at a job, as its child process sees it."""

    job_id: str
    settings: Settings
    storage: Storage
    folder: Path
    """Empty, on this machine, and removed after the try however that ends."""
    monitor: Monitor
    open_executor: "ChooseExecutor"
    run_subtasks: "RunSubtasks"


# Both hooks are pickled for the child process, so each must be a module-level function.
ChooseExecutor: TypeAlias = Callable[[Tables, JobContext], "OpenExecutor"]
"""Says where a training job's rounds run."""
RunSubtasks: TypeAlias = Callable[[JobContext, Subtask, Sequence[Any]], Iterator[Any]]
"""Yields a subtask's result for each argument, in order. Only as many are in memory as there are threads."""
