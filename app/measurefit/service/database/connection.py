"""Transactions that behave alike on SQLite and Postgres."""

import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import structlog
from sqlalchemy import (
    URL,
    Connection,
    Double,
    Engine,
    create_engine,
    event,
    exc,
    func,
    literal_column,
    make_url,
    select,
)

from measurefit.service.database.reserve import DiskReserve
from measurefit.service.errors import Unavailable
from measurefit.service.settings import Settings

log = structlog.get_logger()

POSTGRES_TIMEOUTS = {"connect_timeout": "3", "tcp_user_timeout": "10000", "keepalives_idle": "5"}
POSTGRES_CLOCK = "extract(epoch from clock_timestamp())::float8"
SQLITE_CLOCK = "((julianday('now') - 2440587.5) * 86400)"


class Database:
    def __init__(self, settings: Settings) -> None:
        default = URL.create("sqlite", database=str(settings.data_dir.resolve() / "measurefit.db"))
        url = make_url(settings.database_url or default)
        self.is_postgres = url.drivername != "sqlite"
        self.engine = _postgres(url) if self.is_postgres else _sqlite(url)
        self.now = literal_column(POSTGRES_CLOCK if self.is_postgres else SQLITE_CLOCK, Double)
        """The database's clock, so that leases do not depend on the nodes' clocks agreeing."""
        # SQLite's own wait for its write lock is a series of sleeps. This one wakes at once.
        self._sqlite_writer = threading.Lock()
        self.reserve = None if self.is_postgres else DiskReserve(Path(f"{url.database}.reserve"))

    @contextmanager
    def read(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except exc.TimeoutError as error:
            raise Unavailable("Every connection to the database is busy. Try again shortly.") from error
        except exc.DBAPIError as error:
            if isinstance(error, exc.IntegrityError | exc.DataError | exc.ProgrammingError):
                raise
            log.warning("database unavailable", cause=str(error.orig))
            if _is_out_of_space(error.orig):
                raise Unavailable("The database's disk is full. Delete datasets, or free some space.") from error
            raise Unavailable("The database is unavailable; the service's log has the cause. Try again.") from error

    @contextmanager
    def write(
        self, *, lock: str | None = None, durable: bool = True, frees_space: bool = False
    ) -> Iterator[Connection]:
        """One transaction. Those that name the same `lock` take turns, across all processes.

        One that is not `durable` does not wait for the disk, and may be undone by a power cut. One that
        `frees_space`, or leads to that, goes through on a full disk.
        """
        with self.read() as connection:
            if self.is_postgres:
                if lock is not None:
                    connection.execute(select(func.pg_advisory_xact_lock(zlib.crc32(f"measurefit.{lock}".encode()))))
                if not durable:
                    connection.exec_driver_sql("SET LOCAL synchronous_commit = off")
                yield connection
                connection.commit()
            else:
                with self._sqlite_writer:
                    if frees_space and self.reserve:
                        self.reserve.make_room()
                    connection.exec_driver_sql(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                    yield connection
                    connection.commit()

    def check(self) -> None:
        with self.read() as connection:
            connection.execute(select(1))


def _is_out_of_space(error: BaseException | None) -> bool:
    return getattr(error, "sqlite_errorname", None) == "SQLITE_FULL" or getattr(error, "sqlstate", None) == "53100"


def _postgres(url: URL) -> Engine:
    engine = create_engine(
        url.set(drivername="postgresql+psycopg", query={**POSTGRES_TIMEOUTS, **url.query}),
        pool_pre_ping=True,
        pool_timeout=10,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        # A process that freezes inside a transaction must not hold its locks for ever.
        connection.execute("SET idle_in_transaction_session_timeout = '15s'")
        connection.commit()

    return engine


def _sqlite(url: URL) -> Engine:
    # The driver is told to begin no transaction: it would begin one that cannot wait for the write lock.
    options = {"isolation_level": None, "timeout": 30}
    engine = create_engine(url, connect_args=options, max_overflow=-1, pool_use_lifo=True, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")

    return engine
