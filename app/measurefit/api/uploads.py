"""Uploaded files, streamed to a scratch folder: the parts of a multipart body, or a raw body."""

from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, BinaryIO

from anyio import CancelScope, to_thread
from fastapi import Request
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from measurefit.api.bodies import chunks, media_type
from measurefit.api.parameters import service_of
from measurefit.limits import MIB
from measurefit.problems import InputError, Record
from measurefit.tables.schema import SourceFile

MAX_FILES = 10_000
UNNAMED = "upload"


class RawBody(Record):
    filename: str | None = None
    """The name of the file, where it is sent as the raw body."""


def upload_body(**raw: dict[str, Any]) -> dict[str, Any]:
    """The OpenAPI description of an upload, with the raw media types to offer before the general ones."""
    file = {"type": "string", "format": "binary"}
    form = {"type": "object", "properties": {"file": file}, "required": ["file"]}
    general = {"multipart/form-data": {"schema": form}, "application/octet-stream": {"schema": file}}
    return {"required": True, "content": raw | general}


@asynccontextmanager
async def uploaded(request: Request) -> AsyncIterator[list[SourceFile]]:
    """The request's files, of which there is at least one. They are deleted after the block."""
    cleanup = ExitStack()
    try:
        folder = cleanup.enter_context(service_of(request).scratch.folder())
        if media_type(request) == "multipart/form-data":
            yield await _save_parts(request, folder)
        else:
            with (folder / "0").open("wb") as file:
                await _stream_body(request, file.write)
                if not file.tell():
                    raise InputError("The body is empty. Send a file, as in curl -F file=@table.csv.")
            yield [SourceFile(folder / "0", request.query_params.get("filename") or UNNAMED)]
    finally:
        # Deleting gigabytes takes long enough to hold up predictions.
        with CancelScope(shield=True):
            await to_thread.run_sync(cleanup.close)


async def _stream_body(request: Request, write: Callable[[bytes], object]) -> None:
    """Pass the body to `write` off the loop, in pieces large enough to be worth the change of thread."""

    def write_all(pieces: list[bytes]) -> None:
        for piece in pieces:
            write(piece)

    pending: list[bytes] = []
    size = 0
    async for chunk in chunks(request, "max_upload_bytes"):
        pending.append(chunk)
        if (size := size + len(chunk)) >= 4 * MIB:
            await to_thread.run_sync(write_all, pending)
            pending, size = [], 0
    await to_thread.run_sync(write_all, pending)


async def _save_parts(request: Request, folder: Path) -> list[SourceFile]:
    if not (boundary := parse_options_header(request.headers["content-type"])[1].get(b"boundary")):
        raise InputError("The multipart Content-Type names no boundary. Let the client set that header.")
    parts = _MultipartFiles(folder)
    try:
        await _stream_body(request, parts.parser(boundary).write)
    except FormParserError as error:
        raise InputError(f"The multipart body is damaged: {error}.") from None
    finally:
        parts.close_file()
    if not parts.complete:
        raise InputError("The multipart body ends before its closing boundary, so the upload is incomplete.")
    if not parts.sources:
        raise InputError("The form has no part named 'file'. Send one, as in curl -F file=@table.csv.")
    return parts.sources


class _MultipartFiles:
    """Saves each part of a form in a folder. Starlette's parser would write it to the system's temporary one first."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._header = self._value = self._disposition = b""
        self._file: BinaryIO | None = None
        self.sources: list[SourceFile] = []
        self.complete = False

    def parser(self, boundary: bytes) -> MultipartParser:
        return MultipartParser(
            boundary,
            {
                "on_header_field": self._add_to_header,
                "on_header_value": self._add_to_value,
                "on_header_end": self._end_header,
                "on_headers_finished": self._open_file,
                "on_part_data": self._write,
                "on_part_end": self.close_file,
                "on_end": self._end,
            },
        )

    def close_file(self) -> None:
        if self._file is not None:
            self._file.close()

    def _add_to_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _add_to_value(self, data: bytes, start: int, end: int) -> None:
        self._value += data[start:end]

    def _end_header(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition = self._value
        self._header = self._value = b""

    def _open_file(self) -> None:
        options = parse_options_header(self._disposition)[1]
        name, filename = (options.get(key, b"").decode(errors="replace") for key in (b"name", b"filename"))
        if name != "file":
            raise InputError(
                f"The form has a part named {name!r}. Name each file 'file', and put options in the query."
            )
        if len(self.sources) == MAX_FILES:
            raise InputError(f"An upload can have at most {MAX_FILES:,} files. Join them first.")
        # The user's file name is never part of a path.
        path = self._folder / str(len(self.sources))
        self.sources.append(SourceFile(path, filename or UNNAMED))
        self._file, self._disposition = path.open("wb"), b""

    def _write(self, data: bytes, start: int, end: int) -> None:
        assert self._file is not None
        self._file.write(memoryview(data)[start:end])

    def _end(self) -> None:
        self.complete = True
