"""The life of a node's Celery worker: a child process, so that the node outlives whatever a task does to it."""

import logging
import os
import pickle
import re
import tempfile
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import structlog
from celery.worker.consumer import Consumer
from redis import RedisError

from measurefit.service.broker import connect
from measurefit.service.processes.child_process import ChildReady
from measurefit.service.runner.child import prepare_to_train
from measurefit.service.settings import Settings
from measurefit_workers.app import MAP, REDUCE, create_app, queue_of
from measurefit_workers.roster import Roster, Worker
from measurefit_workers.tasks import Tasks

log = structlog.get_logger()

TICK_SECONDS = 0.2
STOP_GRACE_SECONDS = 0.7
MOST_TASKS_IN_HAND = 2048
"""Each has a thread, in which it waits for its turn at the cores."""


class PatientConsumer(Consumer):  # type: ignore[misc]
    """Comes back as soon as Redis does. Celery's own pauses between tries grow to half a minute."""

    def connect(self) -> Any:
        while True:
            with suppress(RedisError):
                connect(self.app.conf.broker_url).ping()
                return super().connect()
            time.sleep(TICK_SECONDS)


def work(node: Connection, inbox: SimpleQueue[bytes]) -> None:
    settings: Settings
    settings, worker = pickle.loads(inbox.get())
    assert settings.broker_url is not None
    prepare_to_train()
    _log_celery()
    redis, app = connect(settings.broker_url), create_app(settings.broker_url)
    tasks = Tasks(settings, redis, Path(tempfile.gettempdir()))
    app.conf.task_queues = [queue_of(worker.name)]
    app.task(tasks.map, name=MAP, typing=False)
    app.task(tasks.reduce, name=REDUCE, typing=False)
    app.set_default()

    def announce(_: object) -> None:
        keeper.start()
        node.send(ChildReady())

    keeper = threading.Thread(target=_keep_house, args=(tasks, Roster(redis), worker, settings), daemon=True)
    try:
        app.WorkController(
            hostname=worker.name,
            pool_cls="threads",
            concurrency=MOST_TASKS_IN_HAND,
            consumer_cls=PatientConsumer,
            ready_callback=announce,
            without_heartbeat=True,
            without_mingle=True,
            without_gossip=True,
        ).start()
    except Exception:
        log.exception("worker failed")
    # Without waiting for the pool's threads.
    os._exit(1)


def _keep_house(tasks: Tasks, roster: Roster, worker: Worker, settings: Settings) -> None:
    while True:
        try:
            roster.sign(worker, settings.lease_seconds / 2)
            tasks.visits.beat()
            for job_id in tasks.visits.departed(TICK_SECONDS):
                tasks.forget(job_id)
        except RedisError:
            pass
        except Exception:
            log.exception("background chore failed")
        if tasks.visits.only_unwanted(STOP_GRACE_SECONDS):
            # Nothing else stops a thread that is inside a long compiled loop. The node starts a new process.
            os._exit(0)
        time.sleep(TICK_SECONDS)


def _log_celery() -> None:
    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            # A runner that has its answer removes the chord's keys, and may be quicker at it than Celery.
            if not re.match("Chord callback .*claim", message := record.getMessage()):
                log.warning("celery", message=message.partition("\n")[0][:300])

    logging.basicConfig(level=logging.WARNING, handlers=[Forward()], force=True)
    logging.captureWarnings(True)
