"""The model file: a zip of `model.json` and the `.npy` arrays that it names. No pickle, so it is safe to open.

`model.json` holds the fields of `Model`, and of the dataclasses within it, by name. A change to those fields, or to
the meaning of one, is a new format version, and needs a step in `upgrade.py`.
"""

import io
import zipfile
from dataclasses import fields, is_dataclass
from functools import cache
from os import PathLike
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np
import orjson
from pydantic import BaseModel

from measurefit.limits import DEFAULT_LIMITS, Limits
from measurefit.model.algorithms import ALGORITHMS
from measurefit.model.scorers.protocol import Scorer
from measurefit.model.trained import Model
from measurefit.model.upgrade import upgrade_from_1
from measurefit.problems import InputError, LimitError

FORMAT, VERSION = "measurefit-model", 2


def write_model(model: Model) -> bytes:
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:

        def packed(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                name = f"arrays/{len(archive.filelist)}.npy"
                with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.ascontiguousarray(value), allow_pickle=False)
                return name
            if isinstance(value, BaseModel):
                return value.model_dump(mode="json", by_alias=True)
            if is_dataclass(value):
                return {field.name: packed(getattr(value, field.name)) for field in fields(value)}
            if isinstance(value, list | tuple):
                return [packed(item) for item in value]
            return value.item() if isinstance(value, np.generic) else value

        document = {"format": FORMAT, "version": VERSION, "model": packed(model)}
        archive.writestr(zipfile.ZipInfo("model.json"), orjson.dumps(document))
    return out.getvalue()


def load_model(path: str | PathLike[str]) -> Model:
    """Open a model file that the service exported or `measurefit train` wrote."""
    return read_model(Path(path).read_bytes())


def read_model(data: bytes, limits: Limits = DEFAULT_LIMITS) -> Model:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            size = sum(member.file_size for member in archive.filelist)
            limits.enforce("max_model_bytes", size, "bytes in the model file, unpacked")
            document = orjson.loads(archive.read("model.json"))
            if document["format"] != FORMAT:
                raise ValueError(f"its format is {document['format']!r}")
            if document["version"] not in (1, VERSION):
                raise VersionError(
                    f"The model file has format version {document['version']}, and this release reads versions up to "
                    f"{VERSION}. Upgrade measurefit to open it."
                )
            unpacker = Unpacker(archive, document["model"]["summary"]["algorithm"])
            if document["version"] == 1:
                upgrade_from_1(document["model"], unpacker.array)
            model: Model = unpacker.unpack(Model, document["model"])
        check_model(model)
    except (LimitError, VersionError):
        raise
    except Exception as error:  # a damaged archive can raise nearly anything
        cause = str(error).partition("\n")[0][:200] or type(error).__name__
        raise InputError(f"This is not a measurefit model file, or it is damaged: {cause}") from error
    return model


class VersionError(InputError):
    pass


def check_model(model: Model) -> None:
    """Parts that do not fit each other must fail now, and not in some later prediction."""
    encoder = model.encoder
    if len(model.heads) != len(model.rule.heads):
        raise ValueError("its classes and its scorers differ")
    if len(model.profiles.levels) != len(model.columns):
        raise ValueError("its columns and their profiles differ")
    dates = {column.name for column in model.columns if column.type == "datetime"}
    profiled = {name for quantity in model.profiles.dates.quantities for name in quantity.columns}
    if not profiled <= dates or not model.profiles.expectations.fits(encoder):
        raise ValueError("its encoder and its profiles differ")
    for head in model.heads:
        if head.scorer.features_used().max(initial=-1) >= encoder.dense_width + encoder.sparse_width:
            raise ValueError("a scorer reads a feature that the encoder lacks")
    empty_row = model.reader.read([dict.fromkeys(column.name for column in model.columns)])
    if not np.isfinite(model.probabilities(model.scores(empty_row))).all():
        raise ValueError("its scores are not finite")


hints = cache(get_type_hints)


class Unpacker:
    def __init__(self, archive: zipfile.ZipFile, algorithm: str) -> None:
        if algorithm not in ALGORITHMS:
            raise ValueError(f"its algorithm is {algorithm!r}")
        self.archive, self.scorer = archive, ALGORITHMS[algorithm].scorer
        self.read: set[str] = set()

    def unpack(self, kind: Any, value: Any) -> Any:
        kind = self.scorer if kind is Scorer else kind
        origin, arguments = get_origin(kind), get_args(kind)
        if origin in (Union, UnionType):
            options = [option for option in arguments if option is not NoneType]
            if value is None and NoneType in arguments:
                return None
            return self.unpack(options[0] if len(options) == 1 else type(value), value)
        if origin in (list, tuple):
            return origin(self.unpack(arguments[0], item) for item in self.unpack(list, value))
        if origin is np.ndarray or getattr(origin, "__name__", "") == "NDArray":
            return value if isinstance(value, np.ndarray) else self.array(value)
        if is_dataclass(kind) and isinstance(kind, type):
            return kind(**{name: self.unpack(hints(kind)[name], item) for name, item in value.items()})
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            return kind.model_validate(value)
        if value in arguments or isinstance(value, (int, float) if kind is float else origin or kind):
            return value
        raise ValueError(f"{value!r} stands where {kind} should")

    def array(self, name: str) -> Any:
        if name in self.read:
            raise ValueError(f"{name} is named twice")
        self.read.add(name)
        array = np.lib.format.read_array(io.BytesIO(self.archive.read(name)), allow_pickle=False)
        if array.dtype.kind not in "biuf" or (array.dtype.kind == "f" and np.isnan(array).any()):
            raise ValueError(f"{name} does not hold numbers")
        return array
