"""Temporary folders on this machine's disk, which do not pile up when processes are killed."""

import fcntl
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class Scratch:
    """Each process has a folder under `root`, and holds a lock beside it for as long as it lives."""

    def __init__(self, root: Path) -> None:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._own = root / secrets.token_hex(8)
        self._lock = self._own.with_suffix(".lock").open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        self._own.mkdir()

    @contextmanager
    def folder(self) -> Iterator[Path]:
        path = self._own / secrets.token_hex(8)
        path.mkdir()
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    def sweep(self) -> None:
        """Remove what dead processes have left."""
        for folder in filter(Path.is_dir, self._own.parent.iterdir()):
            with suppress(BlockingIOError, FileNotFoundError), folder.with_suffix(".lock").open("r+") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove(folder)

    def close(self) -> None:
        _remove(self._own)
        self._lock.close()


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        folder.with_suffix(".lock").unlink(missing_ok=True)
