"""measurefit worker"""

import signal
import threading
from pathlib import Path

import structlog

from measurefit.problems import InputError
from measurefit.service.logs import configure_logs
from measurefit.service.service import open_service
from measurefit.service.settings import read_settings
from measurefit_workers.node import open_node

log = structlog.get_logger()


def worker(concurrency: int | None, data_dir: Path | None) -> None:
    settings = read_settings(threads=concurrency, data_dir=data_dir)
    if settings.broker_url is None:
        raise InputError(
            "A worker needs MEASUREFIT_BROKER_URL, such as redis://host:6379/0, and the database and storage of its "
            "API. On one machine `measurefit serve` trains by itself."
        )
    configure_logs()
    leaving = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: leaving.set())
    with open_service(settings) as service:
        for check in service.checks.values():
            check()
        # A container's health check reads this file's age.
        pulse, was_ready = settings.data_dir / "worker-ready", False
        with open_node(service) as (node, runner):
            while not leaving.wait(1 if was_ready else 0.1):
                if node.has_worker and runner.is_warm:
                    if not was_ready:
                        log.info("worker ready", threads=settings.threads, job_slots=settings.job_slots)
                    was_ready = True
                    _touch(pulse)


def _touch(file: Path) -> None:
    try:
        file.touch()
    except OSError as error:
        log.warning("data folder unwritable", cause=str(error))
