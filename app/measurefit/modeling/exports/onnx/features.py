"""The encoder as a graph: one input for each column, and a rows × features matrix from them."""

import numpy as np

from measurefit.modeling.encoding.blocks import Category, GapFlag, Text
from measurefit.modeling.encoding.calendar import DAY
from measurefit.modeling.encoding.encoder import SparseBlock
from measurefit.modeling.encoding.quantities import Quantity
from measurefit.modeling.exports.onnx.dates import read_moment
from measurefit.modeling.exports.onnx.graph import DOUBLE, ROWS, STRING, Graph, Tensor
from measurefit.modeling.exports.onnx.strings import any_case, has_word, matches, one_hot
from measurefit.modeling.model import Model
from measurefit.problems import InputError
from measurefit.tables.cells.numbers import gap_numbers
from measurefit.tables.cells.words import gaps_of
from measurefit.tables.schema import Column, Form

MOST_WORDS = 2000
"""Each is one pass over the text."""


def encoded(graph: Graph, model: Model) -> tuple[Tensor, Tensor]:
    """The features, and what every score starts from: 0, or NaN in a row whose date cannot be read."""
    encoder, numbers = model.encoder, model.encoder.numbers
    if not model.columns:
        zeros = graph.input(ROWS, DOUBLE).op("IsNaN").op("Where", 0.0, 0.0)
        return zeros, zeros
    columns, cells, checks = {column.name: column for column in model.columns}, {}, []
    for name, column in columns.items():
        if column.type in ("number", "vector"):
            cells[name, ""] = graph.input(name, DOUBLE, column.width or 1)
            for gap in gap_numbers(column.form.gaps):
                cells[name, ""] = cells[name, ""].op("Equal", gap).op("Where", np.nan, cells[name, ""])
        elif column.type == "datetime":
            parts, check = read_moment(graph.input(name, STRING), column.form)
            cells |= {(name, part): value for part, value in (parts | {"": parts["year"]}).items()}
            checks.append(check)
        else:
            cells[name, ""] = graph.input(name, STRING)
    blocks = [sparse_block(cells[block.column, ""], block, columns[block.column]) for block in encoder.blocks]
    moment = None
    if any(quantity.kind == "age" for quantity in numbers.quantities):
        moment = read_moment(graph.input(graph.unused("as_of"), STRING), Form()).parts["seconds"]
        checks.append(moment * 0.0)

    def measured(quantity: Quantity) -> Tensor:
        name = quantity.column
        if quantity.index is not None:
            entry = cells[name, ""].take([quantity.index])
            return entry.op("IsNaN").op("Where", 0.0, entry)
        if quantity.until is not None:
            return (cells[quantity.until, "seconds"] - cells[name, "seconds"]) / float(DAY)
        if quantity.kind == "age" and moment is not None:
            return ((moment - cells[name, "seconds"]) / float(DAY)).op("Floor")
        return cells[name, quantity.kind.replace("value", "")]

    if encoder.dense_width:
        raw = graph.op("Concat", *map(measured, numbers.quantities), axis=1)
        held = raw.op("IsNaN").op("Where", numbers.fill, raw).clip(numbers.low, numbers.high)
        blocks.insert(0, (held - numbers.origin) / numbers.span)
    features = graph.op("Concat", *blocks, axis=1)
    return features, sum(checks, features.take([0]) * 0.0)


def sparse_block(cell: Tensor, block: SparseBlock, column: Column) -> Tensor:
    if isinstance(block, GapFlag):
        return cell.op("IsNaN").cast(DOUBLE)
    if isinstance(block, Category):
        return one_hot(cell, block, column.form).cast(DOUBLE)
    if isinstance(block, Text):
        if len(block) > MOST_WORDS:
            raise InputError(
                f"The model reads {len(block):,} words of the text column {column.name!r}, and an ONNX graph can "
                f"search for {MOST_WORDS:,}. Train with smlm, which keeps fewer, or with that column in ignore."
            )
        is_gap = matches(cell, any_case(gaps_of(column.form)))
        found = cell.graph.op("Concat", *(has_word(cell, word) for word in block.words), axis=1)
        return found.op("And", is_gap.op("Not")).cast(DOUBLE)
    entries = cell.take(block.indices)
    return entries.op("IsNaN").op("Where", 0.0, entries).clip(block.low, block.high) / block.spans
