"""The encoder as a graph: one input for each column, and a rows × features matrix from them."""

import numpy as np

from measurefit.encoding.blocks import Category, MissingFlag, Text, Vector
from measurefit.encoding.calendar import DAY
from measurefit.encoding.quantities import Quantity
from measurefit.exports.levels import lookup_for
from measurefit.exports.onnx.dates import read_date
from measurefit.exports.onnx.graph import DOUBLE, ROWS, STRING, Graph, Tensor
from measurefit.exports.onnx.strings import NO_PLACE, TIDIED_TEXT, any_case, has_word, matches, place_of
from measurefit.exports.rules import entry_range, missing_dates
from measurefit.model.trained import Model
from measurefit.problems import InputError
from measurefit.tables.cells.numbers import missing_numbers
from measurefit.tables.cells.words import missing_spellings_of
from measurefit.tables.schema import Column

MOST_WORDS = 2000
"""Each is one pass over the text."""


def encoded(graph: Graph, model: Model) -> tuple[Tensor, Tensor]:
    """The features, and for each row whether it has a cell that cannot be read."""
    encoder, numbers = model.encoder, model.encoder.numbers
    if not model.columns:
        zeros = graph.input(ROWS, DOUBLE).op("IsNaN").op("Where", 0.0, 0.0)
        return zeros, zeros.op("IsNaN")
    inputs = Inputs(graph, model)
    blocks = [inputs.features(block) for block in encoder.blocks]
    if encoder.dense_width:
        raw = graph.op("Concat", *map(inputs.measured, numbers.quantities), axis=1)
        held = raw.filled(numbers.fill).clip(numbers.low, numbers.high)
        blocks.insert(0, (held - numbers.origin) / numbers.span)
    unreadable = graph.op("Concat", *inputs.unreadable, axis=1).cast(DOUBLE).op("ReduceSum", [1])
    return graph.op("Concat", *blocks, axis=1), unreadable.op("Greater", 0.0)


class Inputs:
    """The graph's inputs, and what the encoder takes from them."""

    def __init__(self, graph: Graph, model: Model) -> None:
        self._graph, self._forms = graph, {column.name: column.form for column in model.columns}
        self.unreadable: list[Tensor] = []
        """Flags, each rows × something. A row in which any is set gets no score."""
        self._cells = {column.name: self._read(column) for column in model.columns}
        if any(quantity.kind == "age" for quantity in model.encoder.numbers.quantities):
            text = graph.input(graph.unused("as_of"), STRING)
            self._moment = read_date(text, matches(text, []))["value"]
            self.unreadable.append(self._moment.op("IsInf"))

    def measured(self, quantity: Quantity) -> Tensor:
        cell = self._cells[quantity.column]
        if quantity.index is not None:
            return cell["value"].take([quantity.index]).filled(0.0)
        if quantity.until is not None:
            return (self._cells[quantity.until]["value"] - cell["value"]) / float(DAY)
        if quantity.kind == "age":
            return ((self._moment - cell["value"]) / float(DAY)).op("Floor")
        return cell[quantity.kind]

    def features(self, block: MissingFlag | Category | Text | Vector) -> Tensor:
        cell, form = self._cells[block.column]["value"], self._forms[block.column]
        if isinstance(block, MissingFlag):
            return cell.op("IsNaN").cast(DOUBLE)
        if isinstance(block, Vector):
            return (cell.take(block.indices).filled(0.0) / block.spans).clip(*entry_range(block))
        if isinstance(block, Category):
            place = place_of(cell, lookup_for(block, form), len(block.levels))
            self.unreadable.append(place.op("Equal", NO_PLACE))
            return place.op("Equal", np.arange(len(block))).cast(DOUBLE)
        if len(block) > MOST_WORDS:
            raise InputError(
                f"The model reads {len(block):,} words of the text column {block.column!r}, and an ONNX graph can "
                f"search for {MOST_WORDS:,}. Train with smlm, which keeps fewer, or with that column in ignore."
            )
        self.unreadable.append(matches(cell, TIDIED_TEXT))
        found = self._graph.op("Concat", *(has_word(cell, word) for word in block.words), axis=1)
        return found.op("And", matches(cell, any_case(missing_spellings_of(form))).op("Not")).cast(DOUBLE)

    def _read(self, column: Column) -> dict[str, Tensor]:
        """The column's `value`, and a date's parts."""
        if column.type in ("category", "text"):
            return {"value": self._graph.input(column.name, STRING)}
        if column.type == "datetime":
            text = self._graph.input(column.name, STRING)
            cell = read_date(text, matches(text, any_case(missing_dates(column.form))))
        else:
            value = self._graph.input(column.name, DOUBLE, column.width or 1)
            for placeholder in missing_numbers(column.form.gaps):
                value = value.op("Equal", placeholder).op("Where", np.nan, value)
            cell = {"value": value}
        self.unreadable.append(cell["value"].op("IsInf"))
        return cell
