"""Files that commands write."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from measurefit.problems import InputError


@contextmanager
def replacing(path: Path, inputs: Sequence[Path]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole. Open it first, so that a bad path wastes no work."""
    if path.exists() and any(path.samefile(other) for other in inputs):
        raise InputError(f"--out names {path}, which is also an input. Choose another name.")
    if path.exists() and not path.is_file():
        # A device or a pipe, such as /dev/stdout, must not be replaced.
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    if not path.parent.is_dir():
        raise InputError(f"--out names a file in {path.parent}, and there is no such folder.")
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
