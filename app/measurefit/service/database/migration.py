"""Bringing a database up to this version's schema."""

import fcntl
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from measurefit.problems import InputError
from measurefit.service.database.connection import Database

_PACKAGE = Path(__file__).parents[2]
# A wheel carries the migrations inside the package; a checkout has them at its top.
MIGRATIONS = _PACKAGE / "migrations" if (_PACKAGE / "migrations").is_dir() else _PACKAGE.parents[1] / "migrations"


def migrate(database: Database) -> None:
    """Apply what is missing, in one transaction. Several processes may do so at once."""
    if not database.is_postgres:
        _use_write_ahead_log(database)
    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    with database.write(lock="migration") as connection:
        config.attributes["connection"] = connection
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise InputError(f"The database belongs to a newer measurefit, or another program. {error}.") from error


def _use_write_ahead_log(database: Database) -> None:
    # SQLite does not wait its turn for this statement: it fails if another process is running it.
    with Path(f"{database.engine.url.database}.lock").open("w") as turn, database.read() as connection:
        fcntl.flock(turn, fcntl.LOCK_EX)
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
