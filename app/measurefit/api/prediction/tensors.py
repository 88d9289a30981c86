"""The tensors of the Open Inference protocol: one input for each column, and an output for each field."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import numpy as np
import orjson
from pydantic import BaseModel, Field

from measurefit.exports.rules import alike
from measurefit.model.predictions import Predictions
from measurefit.model.trained import Model
from measurefit.problems import InputError, Record

Datatype = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64", "FP16", "FP32", "FP64", "BYTES"
]
DATATYPES: dict[type, Datatype] = {bool: "BOOL", int: "INT64", float: "FP64", str: "BYTES"}


class TensorMetadata(Record):
    name: str
    datatype: Datatype
    shape: list[int]


class OutputTensor(TensorMetadata):
    data: list[Any]


class InputTensor(BaseModel):
    name: str
    datatype: Datatype
    shape: Annotated[list[Annotated[int, Field(ge=0, lt=2**31)]], Field(min_length=1, max_length=2)]
    parameters: dict[str, Any] | None = None
    data: list[Any] | None = None


class Attachment:
    """The bytes that follow a request's JSON in the binary tensor extension, which Triton's clients use by default."""

    def __init__(self, content: bytes) -> None:
        self._rest = memoryview(content)

    def cells(self, tensor: InputTensor, size: object) -> list[Any]:
        if type(size) is not int or not 0 <= size <= len(self._rest):
            raise InputError(f"The input {tensor.name!r} has no data, and its binary_data_size is not in the body.")
        raw, self._rest = self._rest[:size], self._rest[size:]
        try:
            if tensor.datatype == "BYTES":
                return list(_strings(raw))
            kind = np.dtype(tensor.datatype.lower().replace("fp", "float")).newbyteorder("<")
            return list(np.frombuffer(raw, kind).tolist())
        except ValueError as error:
            raise InputError(f"The bytes of the input {tensor.name!r} are not {tensor.datatype}: {error}.") from None


def _strings(raw: memoryview) -> Iterator[str]:
    while raw:
        if (end := 4 + int.from_bytes(raw[:4], "little")) > len(raw):
            raise ValueError("a string runs past their end")
        yield str(raw[4:end], "utf-8")
        raw = raw[end:]


def columns_of(inputs: list[InputTensor], attachment: Attachment) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {}
    for tensor in inputs:
        if tensor.name in columns:
            raise InputError(f"The input {tensor.name!r} is given twice.")
        if tensor.shape[0] != (rows := inputs[0].shape[0]):
            raise InputError(
                f"The input {tensor.name!r} has {tensor.shape[0]} rows, and {inputs[0].name!r} has {rows}."
            )
        columns[tensor.name] = _column(tensor, attachment)
    return columns


def _column(tensor: InputTensor, attachment: Attachment) -> list[Any]:
    """A tensor wider than one cell is a vector column."""
    cells, width = tensor.data, math.prod(tensor.shape[1:])
    if cells is None:
        cells = attachment.cells(tensor, (tensor.parameters or {}).get("binary_data_size"))
    elif cells and type(cells[0]) is list and set(map(type, cells)) == {list}:
        cells = [cell for row in cells for cell in row]
    if not width or len(cells) != tensor.shape[0] * width:
        raise InputError(f"The input {tensor.name!r} has {len(cells)} values, which do not fill {tensor.shape}.")
    if width == 1:
        return cells
    rows = (cells[start : start + width] for start in range(0, len(cells), width))
    return [{str(index): value for index, value in enumerate(row) if value != 0} for row in rows]


def inputs_of(model: Model) -> list[TensorMetadata]:
    """A vector of one entry could not be told from a number, so its tensor has room for two."""
    return [
        TensorMetadata(
            name=column.name,
            datatype="FP64" if column.type in ("number", "vector") else "BYTES",
            shape=[-1, max(column.width or 0, 2)] if column.type == "vector" else [-1],
        )
        for column in model.columns
    ]


def outputs_of(predictions: Predictions) -> dict[str, dict[str, Any]]:
    """By name, each in the shape of an `OutputTensor`."""
    rows, labels = len(predictions), alike(predictions.classes)
    outputs = [("label", DATATYPES[type(labels[0])], [rows], [labels[code] for code in predictions.codes.tolist()])]
    numbers = predictions.rule.outputs(predictions.scores, predictions.probabilities)
    outputs += [(name, "FP64", list(values.shape), values.ravel().tolist()) for name, values in numbers.items()]
    if predictions.reasons:
        outputs.append(("reasons", "BYTES", [rows], [orjson.dumps(row).decode() for row in predictions.reasons.by_row]))
    return {each[0]: dict(zip(("name", "datatype", "shape", "data"), each, strict=True)) for each in outputs}
