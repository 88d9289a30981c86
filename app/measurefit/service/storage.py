"""Files that every node can reach: in a folder, or in an S3 bucket."""

import errno
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast
from urllib.parse import urlsplit
from urllib.request import url2pathname

import structlog
from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from measurefit.service.errors import StorageFull, Unavailable
from measurefit.service.settings import Settings

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

log = structlog.get_logger()


class Storage:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        url = settings.storage_url or (settings.data_dir.resolve() / "storage").as_uri()
        self.folder = Path(url2pathname(urlsplit(url).path)) if url.startswith("file:") else None
        self.store: LocalStore | S3Store
        with _as_unavailable():
            if self.folder is not None:
                self.store = LocalStore(self.folder, mkdir=True)
            else:
                # The library's default is to go on trying for three minutes.
                self.store = S3Store.from_url(
                    url, retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)}
                )

    def __reduce__(self) -> tuple[object, ...]:
        """Another process connects for itself, once."""
        return _connect_once, (self._settings,)

    def put(self, key: str, file: Path) -> None:
        """Store `file`, which must not be written to again. Once this returns, it outlasts a power cut."""
        with _as_unavailable():
            if self.folder is None or not _link(file, self.folder / key):
                self.store.put(key, file, max_concurrency=4)
            if self.folder is not None:
                _flush(self.folder / key)
                _flush((self.folder / key).parent)

    def open(self, key: str) -> Path | BinaryIO:
        """The file's path where it has one. Otherwise a seekable file that fetches only the parts that are read."""
        with _as_unavailable():
            size = self.store.head(key)["size"]
        return self.folder / key if self.folder is not None else cast(BinaryIO, _RemoteFile(self.store, key, size))

    def delete(self, key: str) -> None:
        with _as_unavailable():
            with suppress(FileNotFoundError):
                self.store.delete(key)
            if self.folder is not None:
                # An interrupted `put` leaves these, and the library will neither list nor delete them.
                for partial in self.folder.glob(f"{key}#*"):
                    partial.unlink(missing_ok=True)

    def check(self) -> None:
        with _as_unavailable():
            if self.folder is not None:
                self.folder.stat()
            self.store.list_with_delimiter()


@cache
def _connect_once(settings: Settings) -> Storage:
    return Storage(settings)


class _RemoteFile(io.RawIOBase):
    """The library's own reader lacks parts of a Python file that pyarrow needs."""

    def __init__(self, store: LocalStore | S3Store, key: str, size: int) -> None:
        self._store, self._key, self._size, self._position = store, key, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        target = memoryview(buffer)
        count = max(0, min(len(target), self._size - self._position))
        if count:
            with _as_unavailable():
                target[:count] = memoryview(self._store.get_range(self._key, start=self._position, length=count))
        self._position += count
        return count


@contextmanager
def _as_unavailable() -> Iterator[None]:
    """Log a storage error, and raise `Unavailable` in its place."""
    try:
        yield
    except (BaseError, OSError) as error:
        log.warning("storage unavailable", cause=str(error).partition("\n")[0])
        # The library gives the system's error only as text.
        if any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
            raise StorageFull("The file storage is full. Delete datasets, or free some space.") from error
        raise Unavailable("The file storage is unavailable; the service's log has the cause.") from error


def _link(file: Path, target: Path) -> bool:
    """Hard-link the file, if it is on the same file system: a copy takes longer than the reading of an upload."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.hardlink_to(file)
    except OSError:
        return False
    return True


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
