"""The life of a process that takes a request's heavy work: warm up, then make one call after another."""

import os
import pickle
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory

from measurefit.limits import Limits
from measurefit.problems import InputError, LimitError
from measurefit.service.errors import Unavailable
from measurefit.service.example import example_csv
from measurefit.service.logs import configure_logs
from measurefit.service.processes.child_process import NICENESS
from measurefit.service.processes.request_pool import Reply
from measurefit.service.resources.jobs import JobRequest
from measurefit.service.warm_up import finish_warm_up
from measurefit.tables.dataset.ingest import ingest
from measurefit.tables.dataset.stored import StoredTable
from measurefit.tables.schema import ReadOptions, SourceFile
from measurefit.training.problem import Tables, check_request


def work(api: Connection, inbox: SimpleQueue[bytes]) -> None:
    configure_logs()
    # On a full disk, the calls that need none still work, and the others say so.
    with suppress(OSError):
        _rehearse()
    finish_warm_up()
    os.nice(NICENESS)
    while True:
        api.send(_reply(inbox.get()))


def _rehearse() -> None:
    """Read a table and check a job on it, storing nothing."""
    with TemporaryDirectory() as folder:
        raw, typed = Path(folder, "churn.csv"), Path(folder, "churn.parquet")
        raw.write_text(example_csv())
        info = ingest([SourceFile(raw, raw.name)], ReadOptions(), Limits(), typed)
        request = JobRequest(dataset_id="example", target="churned")
        check_request(request, Tables(StoredTable("example", info, lambda: typed)), Limits())


def _reply(call: bytes) -> Reply:
    try:
        function, arguments = pickle.loads(call)
        return Reply(function(*arguments))
    except Exception as error:
        return Reply(error=_plain(error))


def _plain(error: Exception) -> Exception:
    """Of a class that is sure to cross to the other process."""
    if isinstance(error, OSError) and error.errno:
        return OSError(error.errno, os.strerror(error.errno))
    for kind in (LimitError, InputError, Unavailable, MemoryError):
        if isinstance(error, kind):
            return kind(str(error))
    return RuntimeError("".join(traceback.format_exception(error)))
