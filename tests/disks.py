"""A real file system that is small enough to fill."""

import subprocess
from contextlib import contextmanager, suppress

from tests.conftest import setting


@contextmanager
def small_disk(folder, size):
    setting("MEASUREFIT_TEST_MOUNTS")
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    """The file that takes up all the room."""
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(2**16))
    return disk / "filler"
