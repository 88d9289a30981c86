"""A child process of the request pool: it loads the file readers, then answers calls."""

import os
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue

from measurefit.limits import Limits
from measurefit.service.example import example_csv
from measurefit.service.logs import configure_logs
from measurefit.service.processes.child_process import NICENESS
from measurefit.service.processes.request_pool import answer_calls
from measurefit.service.processes.start_up import finish_warm_up, rare_garbage_collection
from measurefit.service.resources.jobs import JobRequest
from measurefit.training.problem import check_request
from measurefit.training.warm_up import temporary_tables


def work(pool: Connection, inbox: SimpleQueue[bytes]) -> None:
    configure_logs()
    # On a full disk, the calls that need none still work, and the others say so.
    with rare_garbage_collection(), suppress(OSError), temporary_tables(example_csv()) as (tables, _):
        check_request(JobRequest(dataset_id="example", target="churned"), tables, Limits())
    finish_warm_up()
    os.nice(NICENESS)
    answer_calls(pool, inbox)
