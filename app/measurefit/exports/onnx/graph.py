"""Tensors whose arithmetic writes a graph."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from itertools import count
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

OPSET, IR_VERSION = 20, 9
"""The first with RegexFullMatch."""
DOUBLE, INT64, STRING = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.STRING
ROWS = "rows"
OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "negative": "Neg",
    "exp": "Exp",
    "log": "Log",
    "sqrt": "Sqrt",
    "minimum": "Min",
    "maximum": "Max",
}
"""By the name of NumPy's function."""


@dataclass(frozen=True)
class Tensor:
    """Mostly rows × something."""

    graph: "Graph"
    name: str

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: Any) -> "Tensor":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        """Of integers, rounded towards zero."""
        return self.op("Div", other)

    def __matmul__(self, other: Any) -> "Tensor":
        # Gemm, since onnxruntime folds a MatMul and a factor beside it into one step with a float32 factor.
        return self.op("Gemm", np.asarray(other, float).reshape(len(other), -1))

    def cast(self, kind: int) -> "Tensor":
        return self.op("Cast", to=kind)

    def clip(self, low: Any, high: Any) -> "Tensor":
        return self.op("Max", low).op("Min", high)

    def filled(self, fill: Any) -> "Tensor":
        """With `fill` in place of NaN."""
        return self.op("IsNaN").op("Where", fill, self)

    def take(self, columns: Any) -> "Tensor":
        return self.op("Gather", np.asarray(columns, np.int64), axis=1)


def traced(formula: Callable[[Any], Any], doubles: Tensor) -> Tensor:
    """A formula that was written for NumPy, as nodes of the graph."""
    result: Tensor = formula(_Traced(doubles)).tensor
    return result


class _Traced(NDArrayOperatorsMixin):
    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **_: Any) -> "_Traced":
        operands = [each.tensor if isinstance(each, _Traced) else float(each) for each in inputs]
        return _Traced(self.tensor.graph.op(OPERATORS[ufunc.__name__], *operands))


class Graph:
    def __init__(self, input_names: Iterable[str]) -> None:
        self._taken = set(input_names)
        self._names = (name for number in count() if (name := f"t{number}") not in self._taken)
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []

    def input(self, name: str, kind: int, width: int = 1) -> Tensor:
        self._inputs.append(helper.make_tensor_value_info(name, kind, [ROWS, width]))
        return Tensor(self, name)

    def unused(self, name: str) -> str:
        """Names are unique in a graph, so one that a column has gets `model_` before it."""
        while name in self._taken:
            name = f"model_{name}"
        return name

    def output(self, name: str, value: Tensor, kind: int, shape: Sequence[int] = ()) -> None:
        name = self.unused(name)
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, kind, [ROWS, *shape]))

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> Tensor:
        """An input that is no Tensor becomes a constant."""
        names = [(each if isinstance(each, Tensor) else self._constant(each)).name for each in inputs]
        result = Tensor(self, next(self._names))
        self._nodes.append(helper.make_node(kind, names, [result.name], **attributes))
        return result

    def to_bytes(self, properties: Mapping[str, str]) -> bytes:
        model = helper.make_model(
            helper.make_graph(self._nodes, "measurefit", self._inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="measurefit",
            producer_version=version("measurefit"),
        )
        helper.set_model_props(model, dict(properties))
        return bytes(model.SerializeToString())

    def _constant(self, value: Any) -> Tensor:
        array = np.asarray(value)
        array = array.astype(np.float64) if array.dtype.kind == "f" else array
        self._constants.append(numpy_helper.from_array(array, name := next(self._names)))
        return Tensor(self, name)
