"""Loose files: stored files that no database row owns. Listing them keeps storage and database in step after a crash.

A file is listed as loose before it is written and after its row is deleted, and only listed files are ever swept.
So a process that is pointed at the wrong database deletes nothing.
"""

from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection, delete, insert, select, update

from measurefit.service.database.connection import Database
from measurefit.service.database.schema import loose_files
from measurefit.service.errors import Unavailable
from measurefit.service.storage import Storage

MAX_WRITE_SECONDS = 3600

_IS_ABANDONED = loose_files.c.sweep_at == 0


class LooseFiles:
    def __init__(self, database: Database, storage: Storage) -> None:
        self._database, self._storage = database, storage

    def reserve(self, key: str, seconds: float) -> None:
        """List a file before it is stored. It is swept unless a row adopts it within so many seconds."""
        with self._database.write(durable=False) as connection:
            connection.execute(insert(loose_files).values(key=key, sweep_at=self._database.now + seconds))

    def write(self, key: str, file: Path) -> None:
        self.reserve(key, MAX_WRITE_SECONDS)
        self._storage.put(key, file)

    @staticmethod
    def adopt(connection: Connection, key: str) -> None:
        """Take a file off the list, in the transaction that inserts its row."""
        if not connection.execute(delete(loose_files).where(loose_files.c.key == key, ~_IS_ABANDONED)).rowcount:
            raise Unavailable("Storing the file took so long that it was given up. Try again.")

    def abandon(self, connection: Connection, key: str) -> None:
        """List a file for deletion, in the transaction that deletes its row."""
        connection.execute(insert(loose_files).values(key=key, sweep_at=0))

    def discard(self, key: str) -> None:
        """Delete a file if it is loose. Where that fails, a later sweep does it."""
        is_this = loose_files.c.key == key
        with suppress(Unavailable):
            with self._database.write(durable=False, frees_space=True) as connection:
                if not connection.execute(update(loose_files).where(is_this).values(sweep_at=0)).rowcount:
                    return
            # Outside any transaction: a slow storage would hold SQLite's one write lock, and leases would run out.
            self._storage.delete(key)
            with self._database.write(durable=False) as connection:
                connection.execute(delete(loose_files).where(is_this))

    def sweep(self) -> None:
        with self._database.read() as connection:
            due = connection.scalars(select(loose_files.c.key).where(loose_files.c.sweep_at < self._database.now)).all()
        for key in due:
            self.discard(key)
