"""The files inside an upload, whether packed or not, as streams of bytes or of text."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import webencodings

from measurefit.limits import MIB, Limits
from measurefit.problems import InputError
from measurefit.tables.schema import SourceFile

DAMAGE = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile)
_COMPRESSIONS: dict[str, tuple[bytes, Callable[[Any], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh[1-9]1AY", bz2.open),
    "xz": (rb"\xfd7zXZ", lzma.open),
}
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "META-INF/manifest.xml"}
_NOT_A_TABLE = re.compile(r"(^|/)(__MACOSX/|\.[^./]|readme|licen[cs]e|index$)|(/|\.md|\.pdf|\.names|\.docx?)$", re.I)
_TRIAL_BYTES = 32 * MIB
_LONGEST_LINE = 64 * MIB


class UnpackBudget:
    """Counts the bytes that one upload unpacks to."""

    def __init__(self, limits: Limits) -> None:
        self.limits, self.spent = limits, 0

    def require_room(self, size: int) -> None:
        self.limits.enforce("max_unpacked_bytes", self.spent + size, "bytes or more once unpacked")


@dataclass
class File:
    """One file of an upload, unpacked as it is read."""

    name: str
    open: Callable[[], IO[bytes]]
    budget: UnpackBudget
    compression: str | None = None
    path: Path | None = None
    """Where the bytes lie as they are."""
    size: int = 0
    """The most that has been read."""

    @property
    def suffix(self) -> str:
        return PurePosixPath(re.sub(r"\.(gz|bz2|xz)$", "", self.name.lower())).suffix

    def head(self, size: int = 16) -> bytes:
        return next(self.blocks(size), b"")

    def blocks(self, size: int) -> Iterator[bytes]:
        position = 0
        with self.open() as stream:
            while block := self.read(stream, size):
                position += len(block)
                self.size = max(self.size, position)
                self.budget.require_room(position)
                yield block

    def read(self, stream: IO[bytes], size: int) -> bytes:
        try:
            return stream.read(size)
        except (*DAMAGE, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise InputError(f"The {self.compression} archive is damaged or cut short ({error}).") from None

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """The unpacked file's path, for formats that need random access."""
        if self.path:
            yield self.path
            return
        folder = Path(tempfile.mkdtemp())
        try:
            with (folder / "table").open("wb") as copy:
                copy.writelines(self.blocks(MIB))
            yield folder / "table"
        finally:
            shutil.rmtree(folder)

    def text(self, encoding: str | None, size: int = MIB, *, errors: str = "strict") -> tuple[Iterator[str], str]:
        """Pieces of text with each line end as a line feed, and the name of their encoding."""
        with _decoding(encoding):
            pieces, used = webencodings.iter_decode(self.blocks(size), encoding or "utf-8", errors=errors)
        return _with_line_feeds(pieces, encoding), used.name


@contextmanager
def _decoding(encoding: str | None) -> Iterator[None]:
    try:
        yield
    except LookupError:
        raise InputError(f"The option `encoding` is {encoding!r}, which is not the name of an encoding.") from None
    except UnicodeError:
        raise InputError(
            f"The file is not {encoding or 'UTF-8'} text. Set the option `encoding` (Excel on Windows often writes "
            "`windows-1252`), or save the file as UTF-8."
        ) from None


def _with_line_feeds(pieces: Iterator[str], encoding: str | None) -> Iterator[str]:
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    with _decoding(encoding):
        yield from map(line_ends.decode, pieces)
    yield line_ends.decode("", final=True)


def whole_lines(pieces: Iterator[str], size: int) -> Iterator[str]:
    """The same text in blocks of about this size, each ending with a line feed."""
    pending: list[str] = []
    length = 0
    for piece in pieces:
        length += len(piece)
        if length >= size and (cut := piece.rfind("\n") + 1):
            yield "".join([*pending, piece[:cut]])
            pending, length = [piece[cut:]], len(piece) - cut
        elif length > size + _LONGEST_LINE:
            raise InputError(f"A line is longer than the limit of {_LONGEST_LINE // MIB} MiB.")
        else:
            pending.append(piece)
    if last := "".join(pending):
        yield last if last.endswith("\n") else last + "\n"


def lines_of(block: str) -> list[str]:
    """`str.splitlines` would also split at characters that a cell may hold."""
    return io.StringIO(block, newline="\n").readlines()


def unpack(source: SourceFile, budget: UnpackBudget) -> Iterator[File]:
    """The file itself, or what it holds. The content decides, not the name."""
    with source.path.open("rb") as stream:
        magic = stream.read(8)
    for compression, (signature, opener) in _COMPRESSIONS.items():
        if re.match(signature, magic):
            file = File(source.filename, partial(opener, source.path), budget, compression)
            _try_unpacking(source.path, opener, file)
            yield file
            return
    if magic.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        with open_zip(source.path, budget) as archive:
            if not _WORKBOOK_MEMBERS.intersection(archive.namelist()):
                yield from _members(archive, budget)
                return
    yield File(source.filename, lambda: source.path.open("rb"), budget, path=source.path)


def _try_unpacking(path: Path, opener: Callable[[Any], Any], file: File) -> None:
    """A stream does not state its size, so one that unpacks at a rate far past the limit is refused on its start."""
    size = path.stat().st_size
    if file.compression == "gzip" and 1032 * size < file.budget.limits.max_unpacked_bytes:
        return  # Deflate cannot pack more tightly than this.
    with path.open("rb", buffering=0) as packed, opener(packed) as stream:
        if len(file.read(stream, _TRIAL_BYTES)) == _TRIAL_BYTES:
            file.budget.require_room(_TRIAL_BYTES * size // packed.tell() // 2)


def open_zip(path: Path, budget: UnpackBudget) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(path)
    except (*DAMAGE, ValueError, NotImplementedError) as error:
        raise InputError(f"The zip archive is damaged or cut short ({error}).") from None
    # zipfile reads no more of a member than its stated size.
    budget.require_room(sum(member.file_size for member in archive.infolist()))
    return archive


def _members(archive: zipfile.ZipFile, budget: UnpackBudget) -> Iterator[File]:
    def open_member(name: str) -> IO[bytes]:
        try:
            return archive.open(name)
        except (*DAMAGE, RuntimeError, ValueError, OSError) as error:
            raise InputError(f"The zip archive cannot be opened ({error}). Upload the file that it holds.") from None

    names = sorted(name for name in archive.namelist() if not _NOT_A_TABLE.search(name))
    if not names:
        raise InputError("The zip archive holds no table.")
    for name in names:
        yield File(name, partial(open_member, name), budget, "zip")
