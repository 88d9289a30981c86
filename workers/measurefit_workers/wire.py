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

TUPLE, ARRAY, SCALAR, OBJECT, FUNCTION, MOMENT, PIECE, DEADLINE = range(8)
PIECE_BYTES = 4096
"""An object that packs to more than this is stored under its digest, so it travels once however often it is used."""


class Parcel(NamedTuple):
    """A value as pieces by digest. Equal values have equal digests."""

    digest: str
    pieces: dict[str, bytes]


class Wire:
    """A field that holds the job's `deadline` travels as a mark, so another try at the job packs the same bytes."""

    def __init__(self, deadline: float = math.inf) -> None:
        self._deadline = deadline

    def pack(self, value: Any) -> bytes:
        return _packed(value, lambda part: self._extension(part, self.pack))

    def parcels(self, values: list[Any]) -> list[Parcel]:
        """An object that several of the values share is packed once."""
        seen: dict[int, tuple[Any, msgpack.ExtType, dict[str, bytes]]] = {}

        def pack(value: Any, pieces: dict[str, bytes]) -> bytes:
            return _packed(value, lambda part: extension(part, pieces))

        def extension(value: Any, pieces: dict[str, bytes]) -> msgpack.ExtType:
            if id(value) not in seen:
                own: dict[str, bytes] = {}
                packed = self._extension(value, lambda part: pack(part, own))
                if len(packed.data) > PIECE_BYTES:
                    packed = msgpack.ExtType(PIECE, _kept(msgpack.packb(packed), own).encode())
                # The value is kept too, or a later object could be given its id.
                seen[id(value)] = value, packed, own
            _, packed, own = seen[id(value)]
            pieces.update(own)
            return packed

        def parcel(value: Any) -> Parcel:
            pieces: dict[str, bytes] = {}
            return Parcel(_kept(pack(value, pieces), pieces), pieces)

        return [parcel(value) for value in values]

    def unpack(self, data: bytes, piece: Callable[[str], Any] | None = None) -> Any:
        """`piece` gives the value of a piece, by its digest."""

        def extension(code: int, payload: bytes) -> Any:
            if code == PIECE and piece is not None:
                return piece(payload.decode())
            if code == DEADLINE:
                return self._deadline
            return _READERS[code](self.unpack(payload, piece))

        return msgpack.unpackb(data, ext_hook=extension, strict_map_key=False, unicode_errors="surrogatepass")

    def _extension(self, value: Any, pack: Callable[[Any], bytes]) -> msgpack.ExtType:
        kind: Any = type(value)
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            # BLAS sums a transposed array in another order, so the layout is kept.
            order: Any = "F" if value.flags.fnc else "C"
            code = ARRAY if isinstance(value, np.ndarray) else SCALAR
            return msgpack.ExtType(code, _packed([value.dtype.str, list(value.shape), order, value.tobytes(order)]))
        if kind is tuple:
            return msgpack.ExtType(TUPLE, pack(list(value)))
        if kind is datetime:
            return msgpack.ExtType(MOMENT, _packed(value.isoformat()))
        if kind in (FunctionType, MethodType) or value is list:
            return msgpack.ExtType(FUNCTION, _packed(_name(value)))
        if isinstance(value, BaseModel):
            content: Any = [sorted(value.model_fields_set), {name: getattr(value, name) for name in kind.model_fields}]
        elif isinstance(value, tuple):
            content = list(value)
        elif is_dataclass(value):
            content = {name: self._marked(getattr(value, name)) for name in _arguments(kind)}
        else:
            raise TypeError(f"A {kind.__name__} cannot be sent to a worker.")
        return msgpack.ExtType(OBJECT, pack([_name(kind), content]))

    def _marked(self, value: Any) -> Any:
        return msgpack.ExtType(DEADLINE, b"") if type(value) is float and value == self._deadline else value


def _packed(value: Any, extension: Callable[[Any], Any] | None = None) -> bytes:
    packer = msgpack.Packer(default=extension, strict_types=True, unicode_errors="surrogatepass", buf_size=1024)
    return bytes(packer.pack(value))


def _kept(data: bytes, pieces: dict[str, bytes]) -> str:
    digest = hashlib.sha256(data).hexdigest()[:32]
    pieces[digest] = data
    return digest


@cache
def _arguments(kind: Any) -> list[str]:
    return [field.name for field in fields(kind) if field.init]


@cache
def _name(thing: Any) -> str:
    name = f"{thing.__module__}:{thing.__qualname__}"
    if _named(name) != thing:
        raise TypeError(f"{name} cannot be sent to a worker, where that name means something else.")
    return name


@cache
def _named(name: str) -> Any:
    if name == "builtins:list":
        return list  # The reduce that keeps every shard's result.
    module, _, path = name.partition(":")
    if module.startswith("measurefit.") and "__" not in name and "<" not in name:
        thing: Any = reduce(getattr, path.split("."), import_module(module))
        # A module also holds all that it has imported.
        if getattr(thing, "__module__", None) == module:
            return thing
    raise TypeError(f"{name} is not a top-level function or class of measurefit.")


def _array(content: list[Any]) -> Any:
    dtype, shape, order, data = content
    # A copy is aligned and writable, as the compiled loops expect.
    return np.frombuffer(data, dtype).copy().reshape(shape, order=order)


def _object(content: list[Any]) -> Any:
    kind, values = _named(content[0]), content[1]
    if issubclass(kind, BaseModel):
        return kind.model_construct(set(values[0]), **values[1])
    if issubclass(kind, tuple):
        return kind(*values)
    if is_dataclass(kind):
        return cast(type, kind)(**values)
    raise TypeError(f"{content[0]} is not a record.")


_READERS: dict[int, Callable[[Any], Any]] = {
    TUPLE: tuple,
    ARRAY: _array,
    SCALAR: lambda content: _array(content)[()],
    OBJECT: _object,
    FUNCTION: _named,
    MOMENT: datetime.fromisoformat,
}
