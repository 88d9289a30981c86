"""Change notifications: in process, and through Postgres LISTEN/NOTIFY.

They spare a listener the wait for its next poll. One may be lost, so every listener also polls.
"""

import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import func, select

from measurefit.service.database.connection import Database
from measurefit.service.errors import Unavailable

CHANNEL = "measurefit"
QUEUE_GREW, MODELS_CHANGED, DATASET_DELETED = "queue", "models", "datasets"


def job_changed(job_id: str) -> str:
    return f"changed:{job_id}"


def job_ended(job_id: str) -> str:
    return f"ended:{job_id}"


class Notifications:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._sender = secrets.token_hex(8)
        self._listeners: dict[str, list[Callable[[], object]]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def listening(self, topic: str, listener: Callable[[], object]) -> Iterator[None]:
        """Call `listener` on each notification, in the thread that sends or receives it."""
        with self._lock:
            self._listeners.setdefault(topic, []).append(listener)
        try:
            yield
        finally:
            with self._lock:
                self._listeners[topic].remove(listener)
                if not self._listeners[topic]:
                    del self._listeners[topic]

    def send(self, topic: str) -> None:
        """Notify a topic's listeners, after the commit. Those of this process have run by the time it returns."""
        self._deliver(topic)
        if self._database.is_postgres:
            with suppress(Unavailable), self._database.write(durable=False) as connection:
                connection.execute(select(func.pg_notify(CHANNEL, f"{self._sender} {topic}")))

    def receive(self, stop: threading.Event) -> None:
        """Pass on other processes' notifications until `stop` is set or the connection is lost. Postgres only."""
        import psycopg

        options = self._database.engine.dialect.create_connect_args(self._database.engine.url)[1]
        with suppress(psycopg.OperationalError), psycopg.connect(autocommit=True, **options) as connection:
            connection.execute(f"LISTEN {CHANNEL}")
            while not stop.is_set():
                for notification in connection.notifies(timeout=0.25):
                    sender, topic = notification.payload.split(" ", 1)
                    if sender != self._sender:
                        self._deliver(topic)

    def _deliver(self, topic: str) -> None:
        with self._lock:
            listeners = list(self._listeners.get(topic, ()))
        for listener in listeners:
            listener()
