"""Space that is kept back beside an SQLite file. Deleting takes a write too, so a full disk could never be emptied."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from measurefit.limits import MIB

RESERVE_BYTES, PORTION_BYTES = 4 * MIB, MIB // 4


class DiskReserve:
    def __init__(self, file: Path) -> None:
        self._file = file

    def top_up(self) -> None:
        with suppress(OSError), self._file.open("ab") as file:
            if self._free() > 2 * RESERVE_BYTES:
                # Random, because a file system may pack zeros into nothing.
                file.write(os.urandom(max(RESERVE_BYTES - file.tell(), 0)))

    def make_room(self) -> None:
        """Make room for one small transaction, if there is none."""
        with suppress(OSError):
            if self._free() < PORTION_BYTES:
                os.truncate(self._file, max(self._file.stat().st_size - PORTION_BYTES, 0))

    def _free(self) -> int:
        return shutil.disk_usage(self._file.parent).free
