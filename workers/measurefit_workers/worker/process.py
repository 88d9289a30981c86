"""The entry point of a node's Celery worker. It is a child process, so the node survives whatever a task does."""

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
from measurefit_workers.protocol.celery_app import MAP, REDUCE, create_app, worker_queue
from measurefit_workers.protocol.worker_registry import WorkerInfo, WorkerRegistry
from measurefit_workers.worker.tasks import ChordTasks

log = structlog.get_logger()

TICK_SECONDS = 0.2
STOP_GRACE_SECONDS = 0.7
MAX_TASK_THREADS = 2048
"""Each task that has arrived has a thread, in which it waits for the scheduler to give it a core."""


class ReconnectingConsumer(Consumer):  # type: ignore[misc]
    """Reconnects as soon as Redis is back. Celery's own pauses between tries grow to half a minute."""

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
    _forward_celery_logs()
    redis, app = connect(settings.broker_url), create_app(settings.broker_url, settings.lease_seconds)
    registry = WorkerRegistry(redis, settings.lease_seconds)
    tasks = ChordTasks(settings, redis, Path(tempfile.gettempdir()))
    app.conf.task_queues = [worker_queue(worker.name, no_declare=True)]
    app.task(tasks.map, name=MAP, typing=False)
    app.task(tasks.reduce, name=REDUCE, typing=False)
    app.set_default()

    def announce(_: object) -> None:
        threading.Thread(target=_heartbeat_loop, args=(tasks, registry, worker), daemon=True).start()
        node.send(ChildReady())

    try:
        app.WorkController(
            hostname=worker.name,
            pool_cls="threads",
            concurrency=MAX_TASK_THREADS,
            consumer_cls=ReconnectingConsumer,
            ready_callback=announce,
            without_heartbeat=True,
            without_mingle=True,
            without_gossip=True,
        ).start()
    except Exception:
        log.exception("worker failed")
    # Without waiting for the pool's threads.
    os._exit(1)


def _heartbeat_loop(tasks: ChordTasks, registry: WorkerRegistry, worker: WorkerInfo) -> None:
    while True:
        try:
            registry.heartbeat(worker)
            tasks.rounds.heartbeat()
            for job_id in tasks.rounds.pop_ended_jobs(TICK_SECONDS):
                tasks.forget(job_id)
        except RedisError:
            pass
        except Exception:
            log.exception("background chore failed")
        if tasks.rounds.is_stuck(STOP_GRACE_SECONDS):
            # Nothing else stops a thread that is inside a long compiled loop. The node starts a new process.
            os._exit(0)
        time.sleep(TICK_SECONDS)


def _forward_celery_logs() -> None:
    class CeleryLogHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            # A coordinator that has its reply may delete the chord's keys before Celery does.
            if not re.match("Chord callback .*claim", message := record.getMessage()):
                log.warning("celery", message=message.partition("\n")[0][:300])

    logging.basicConfig(level=logging.WARNING, handlers=[CeleryLogHandler()], force=True)
    logging.captureWarnings(True)
