"""Embedded mode: a job's rounds and subtasks run on the threads of its own process."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any

from measurefit.service.runner.context import JobContext, Subtask, SubtaskContext
from measurefit.training.problem import Tables

if TYPE_CHECKING:
    from measurefit.training.sharding import OpenExecutor


def on_threads(tables: Tables, context: JobContext) -> "OpenExecutor":
    # The solvers are imported in the child process alone.
    from measurefit.training.sharding import local_executor

    return local_executor(tables, context.folder, context.settings.threads)


def subtasks_on_threads(context: JobContext, subtask: Subtask, arguments: Sequence[Any]) -> Iterator[Any]:
    threads = context.settings.threads
    run = partial(subtask, SubtaskContext(context.storage, context.monitor))
    with ThreadPoolExecutor(threads, "subtask") as pool:
        for start in range(0, len(arguments), threads):
            yield from pool.map(run, arguments[start : start + threads])
