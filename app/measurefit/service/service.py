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
from measurefit.service.files import Files
from measurefit.service.processes.request_pool import RequestPool
from measurefit.service.resources.aliases import Aliases
from measurefit.service.resources.batch_predictions import BatchPredictions
from measurefit.service.resources.datasets import Datasets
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
    def __init__(self, settings: Settings) -> None:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.settings = settings
        self.database = Database(settings)
        self.storage = Storage(settings)
        self.files = Files(self.database, self.storage)
        self.scratch = Scratch(settings.data_dir.resolve() / "scratch")
        self.notifications = Notifications(self.database)
        self.request_pool = RequestPool(self.scratch, settings.max_job_memory_bytes)
        self.datasets = Datasets(
            self.database, self.notifications, self.storage, self.scratch, self.request_pool, settings.limits
        )
        self.jobs = Jobs(self.database, self.notifications, self.storage, self.datasets, settings)
        self.models = Models(self.database, self.notifications, settings.limits)
        self.model_cache = ModelCache(self.database, self.models, settings)
        self.aliases = Aliases(self.database, self.notifications, self.model_cache)
        self.batch_predictions = BatchPredictions(
            self.database, self.storage, self.jobs, self.datasets, self.model_cache
        )
        self.checks: dict[str, Callable[[], None]] = {"database": self.database.check, "storage": self.storage.check}
        """What must hold for the process to be ready. Each raises `Unavailable` where it does not."""
        self.checks["broker"] = partial(check_broker, settings.broker_url)
        self.checks["readers"] = self.request_pool.check
        self.closing = threading.Event()
        """Set when the process begins to shut down: long waits should end."""

    def sweep(self) -> None:
        """Remove what killed processes have left behind."""
        self.scratch.sweep()
        self.batch_predictions.sweep()
        self.files.sweep()
        if self.database.reserve:
            self.database.reserve.top_up()


@contextmanager
def open_service(settings: Settings) -> Iterator[Service]:
    """The service on an up-to-date database, with its chores running in the background."""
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


def repeat(chore: Callable[[], None], seconds: float, stop: threading.Event) -> None:
    def loop() -> None:
        while not stop.is_set():
            try:
                chore()
            except Unavailable:
                pass  # It was logged where it was raised.
            except Exception:
                log.exception("background chore failed")
            stop.wait(seconds)

    threading.Thread(target=loop, daemon=True).start()
