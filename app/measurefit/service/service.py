"""The parts of the service, put together."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import structlog

from measurefit.service.broker import check_broker
from measurefit.service.database.connection import Database
from measurefit.service.database.migration import migrate
from measurefit.service.database.notifications import DATASET_DELETED, MODELS_CHANGED, Notifications
from measurefit.service.errors import Unavailable
from measurefit.service.loose_files import LooseFiles
from measurefit.service.processes.request_pool import RequestPool
from measurefit.service.resources.aliases import Aliases
from measurefit.service.resources.batch_predictions import BatchPredictions
from measurefit.service.resources.datasets import Datasets
from measurefit.service.resources.evaluations import Evaluations
from measurefit.service.resources.jobs import Jobs
from measurefit.service.resources.model_cache import REFRESH_SECONDS, ModelCache
from measurefit.service.resources.models import Models
from measurefit.service.scratch import Scratch
from measurefit.service.settings import Settings
from measurefit.service.storage import Storage

log = structlog.get_logger()

SWEEP_SECONDS = 300
RECONNECT_SECONDS = 1


class Service:
    """The database, the storage and the resources over them, as one process holds them."""

    def __init__(self, settings: Settings) -> None:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.settings = settings
        self.database = database = Database(settings)
        self.notifications = notifications = Notifications(database)
        self.storage = storage = Storage(settings)
        self.loose_files = LooseFiles(database, storage)
        self.scratch = Scratch(settings.data_dir.resolve() / "scratch")
        self.request_pool = RequestPool(self.scratch, settings.max_job_memory_bytes, "measurefit.service.request_child")

        self.checks: dict[str, Callable[[], None]] = {
            "database": database.check,
            "storage": storage.check,
            "broker": partial(check_broker, settings.broker_url),
            "readers": self.request_pool.check,
        }
        """The readiness checks. Each raises `Unavailable` where it fails."""
        self.closing = threading.Event()
        """Set when the process begins to shut down: long waits should end."""

        limits = settings.limits
        self.datasets = Datasets(database, notifications, storage, self.scratch, self.request_pool, limits)
        self.jobs = Jobs(database, notifications, storage, self.datasets, limits, self.checks["broker"])
        self.models = Models(database, notifications, limits)
        self.model_cache = ModelCache(database, self.models, settings)
        self.aliases = Aliases(database, notifications, self.model_cache)
        self.batch_predictions = BatchPredictions(database, storage, self.jobs, self.datasets, self.model_cache)
        self.evaluations = Evaluations(self.models, self.model_cache, self.datasets, self.jobs, storage, limits)

    def sweep(self) -> None:
        """Remove what killed processes have left behind."""
        self.scratch.sweep()
        self.batch_predictions.sweep()
        self.loose_files.sweep()
        if self.database.reserve:
            self.database.reserve.top_up()


@contextmanager
def open_service(settings: Settings) -> Iterator[Service]:
    """The service on an up-to-date database, with its periodic tasks running in the background."""
    service = Service(settings)
    try:
        migrate(service.database)
        repeat(service.sweep, SWEEP_SECONDS, service.closing)
        repeat(service.model_cache.refresh, REFRESH_SECONDS, service.closing)
        if service.database.is_postgres:
            repeat(lambda: service.notifications.receive(service.closing), RECONNECT_SECONDS, service.closing)
        with (
            service.notifications.listening(MODELS_CHANGED, service.model_cache.refresh),
            service.notifications.listening(MODELS_CHANGED, service.batch_predictions.sweep),
            service.notifications.listening(DATASET_DELETED, service.batch_predictions.sweep),
        ):
            yield service
    finally:
        service.closing.set()
        service.request_pool.close()
        service.scratch.close()
        service.database.engine.dispose()


def repeat(task: Callable[[], None], seconds: float, stop: threading.Event) -> None:
    """Run a task on a background thread, with a pause of so many seconds between runs, until `stop` is set."""

    def loop() -> None:
        while not stop.is_set():
            try:
                task()
            except Unavailable:
                pass  # It was logged where it was raised.
            except Exception:
                log.exception("background chore failed")
            stop.wait(seconds)

    threading.Thread(target=loop, daemon=True).start()
