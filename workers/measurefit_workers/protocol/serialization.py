"""Arguments and results as msgpack. Nothing is unpickled, and only names that measurefit defines are looked up."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from datetime import datetime
from functools import cache, reduce
from importlib import import_module
from types import FunctionType, MethodType
from typing import Any, NamedTuple, cast

import msgpack
import numpy as np
from pydantic import BaseModel

TUPLE, ARRAY, SCALAR, OBJECT, FUNCTION, DATETIME, BLOB, DEADLINE = range(8)
BLOB_BYTES = 4096
"""An object that packs to more than this is stored under its digest, so it travels once however often it is used."""


class Payload(NamedTuple):
    """A serialized value: its digest, and the blobs that it needs, by digest. Equal values have equal digests."""

    digest: str
    blobs: dict[str, bytes]


class Serializer:
    """A field that holds the job's `deadline` is sent as a placeholder, so that every try packs the same bytes."""

    def __init__(self, deadline: float = math.inf) -> None:
        self._deadline = deadline

    def pack(self, value: Any) -> bytes:
        return _to_msgpack(value, lambda part: self._extension(part, self.pack))

    def payloads(self, values: list[Any]) -> list[Payload]:
        """An object that several of the values share is packed once."""
        seen: dict[int, tuple[Any, msgpack.ExtType, dict[str, bytes]]] = {}

        def pack(value: Any, blobs: dict[str, bytes]) -> bytes:
            return _to_msgpack(value, lambda part: extension(part, blobs))

        def extension(value: Any, blobs: dict[str, bytes]) -> msgpack.ExtType:
            if id(value) not in seen:
                own: dict[str, bytes] = {}
                packed = self._extension(value, lambda part: pack(part, own))
                if len(packed.data) > BLOB_BYTES:
                    packed = msgpack.ExtType(BLOB, _add_blob(msgpack.packb(packed), own).encode())
                # The value is kept too, or a later object could be given its id.
                seen[id(value)] = value, packed, own
            _, packed, own = seen[id(value)]
            blobs.update(own)
            return packed

        def payload(value: Any) -> Payload:
            blobs: dict[str, bytes] = {}
            return Payload(_add_blob(pack(value, blobs), blobs), blobs)

        return [payload(value) for value in values]

    def unpack(self, data: bytes, load_blob: Callable[[str], Any] | None = None) -> Any:
        """`load_blob` gives the value of a blob, by its digest."""

        def extension(code: int, content: bytes) -> Any:
            if code == BLOB and load_blob is not None:
                return load_blob(content.decode())
            if code == DEADLINE:
                return self._deadline
            return _READERS[code](self.unpack(content, load_blob))

        return msgpack.unpackb(data, ext_hook=extension, strict_map_key=False, unicode_errors="surrogatepass")

    def _extension(self, value: Any, pack: Callable[[Any], bytes]) -> msgpack.ExtType:
        kind: Any = type(value)
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            # BLAS sums a transposed array in another order, so the layout is kept.
            order: Any = "F" if value.flags.fnc else "C"
            code = ARRAY if isinstance(value, np.ndarray) else SCALAR
            return msgpack.ExtType(code, _to_msgpack([value.dtype.str, list(value.shape), order, value.tobytes(order)]))
        if kind is tuple:
            return msgpack.ExtType(TUPLE, pack(list(value)))
        if kind is datetime:
            return msgpack.ExtType(DATETIME, _to_msgpack(value.isoformat()))
        if kind in (FunctionType, MethodType) or value is list:
            return msgpack.ExtType(FUNCTION, _to_msgpack(_qualified_name(value)))
        if isinstance(value, BaseModel):
            content: Any = [sorted(value.model_fields_set), {name: getattr(value, name) for name in kind.model_fields}]
        elif isinstance(value, tuple):
            content = list(value)
        elif is_dataclass(value):
            content = {each.name: self._mark_deadline(getattr(value, each.name)) for each in fields(kind) if each.init}
        else:
            raise TypeError(f"A {kind.__name__} cannot be sent to a worker.")
        return msgpack.ExtType(OBJECT, pack([_qualified_name(kind), content]))

    def _mark_deadline(self, value: Any) -> Any:
        return msgpack.ExtType(DEADLINE, b"") if type(value) is float and value == self._deadline else value


def _to_msgpack(value: Any, extension: Callable[[Any], Any] | None = None) -> bytes:
    packer = msgpack.Packer(default=extension, strict_types=True, unicode_errors="surrogatepass", buf_size=1024)
    return bytes(packer.pack(value))


def _add_blob(data: bytes, blobs: dict[str, bytes]) -> str:
    digest = hashlib.sha256(data).hexdigest()[:32]
    blobs[digest] = data
    return digest


@cache
def _qualified_name(thing: Any) -> str:
    name = f"{thing.__module__}:{thing.__qualname__}"
    if _look_up(name) != thing:
        raise TypeError(f"{name} cannot be sent to a worker, where that name means something else.")
    return name


@cache
def _look_up(name: str) -> Any:
    if name == "builtins:list":
        return list  # The reduce that keeps every shard's result.
    module, _, path = name.partition(":")
    if module.startswith("measurefit.") and "__" not in name and "<" not in name:
        thing: Any = reduce(getattr, path.split("."), import_module(module))
        # A module also holds all that it has imported.
        if getattr(thing, "__module__", None) == module:
            return thing
    raise TypeError(f"{name} is not a top-level function or class of measurefit.")


def _read_array(content: list[Any]) -> Any:
    dtype, shape, order, data = content
    # A copy is aligned and writable, as the compiled loops expect.
    return np.frombuffer(data, dtype).copy().reshape(shape, order=order)


def _read_object(content: list[Any]) -> Any:
    kind, values = _look_up(content[0]), content[1]
    if issubclass(kind, BaseModel):
        return kind.model_construct(set(values[0]), **values[1])
    if issubclass(kind, tuple):
        return kind(*values)
    if is_dataclass(kind):
        return cast(type, kind)(**values)
    raise TypeError(f"{content[0]} is not a record.")


_READERS: dict[int, Callable[[Any], Any]] = {
    TUPLE: tuple,
    ARRAY: _read_array,
    SCALAR: lambda content: _read_array(content)[()],
    OBJECT: _read_object,
    FUNCTION: _look_up,
    DATETIME: datetime.fromisoformat,
}
