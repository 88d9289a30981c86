"""The graph's scores, probabilities and labels."""

from collections.abc import Iterator, Sequence
from functools import singledispatch
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray
from onnx import helper

from measurefit.exports.onnx.features import encoded
from measurefit.exports.onnx.graph import DOUBLE, INT64, Graph, Tensor, traced
from measurefit.exports.rules import LARGEST_LOGIT, eased
from measurefit.learn.mkl.formulas import MIN_EXPONENT
from measurefit.learn.smlm.ramps import HIGH, LOW, ORIGIN
from measurefit.model.decision import DecisionRule, OneVsRest, Threshold
from measurefit.model.scorers.kernel import KernelScorer, Support
from measurefit.model.scorers.linear import LinearScorer
from measurefit.model.scorers.protocol import Scorer
from measurefit.model.trained import Model
from measurefit.problems import InputError
from measurefit.specification.labels import label_text
from measurefit.tables.cells.numbers import LARGEST_EXACT

MOST_NUMBERS = 2**26
"""In the support rows, which a graph holds densely. Its file cannot pass 2 GB."""


def model_graph(model: Model) -> bytes:
    refuse_if_too_large(model)
    summary, graph = model.summary, Graph(column.name for column in model.columns)
    features, unreadable = encoded(graph, model)
    zeros = unreadable.cast(DOUBLE) * 0.0
    scores = graph.op("Concat", *(sum(parts_of(head.scorer, features), zeros) for head in model.heads), axis=1)
    slopes, offsets = np.array([[head.calibration.slope, head.calibration.offset] for head in model.heads]).T
    odds_against = (scores * -slopes - offsets).op("Clip", -LARGEST_LOGIT, LARGEST_LOGIT).op("Exp")
    chances = (odds_against + 1.0).op("Reciprocal")
    codes, results = decided(model.rule, scores, chances)
    names = labels_and_none(model.rule.labels)
    label = graph.op("Gather", names, unreadable.op("Where", len(names) - 1, codes).take(0))
    graph.output("label", label, helper.np_dtype_to_tensor_dtype(names.dtype))
    for name, (value, shape) in results.items():
        value = unreadable.op("Where", np.nan, value)
        graph.output(name, value if shape else value.take(0), DOUBLE, shape)
    told = {"target", "classes", "positive_label", "threshold"}
    return graph.to_bytes({name: orjson.dumps(getattr(summary, name)).decode() for name in sorted(told)})


def decided(rule: DecisionRule, scores: Tensor, chances: Tensor) -> tuple[Tensor, dict[str, tuple[Tensor, list[int]]]]:
    """Each row's place in the labels, and the other outputs, each with the shape of one row."""
    match rule:
        case Threshold():
            codes = chances.op("GreaterOrEqual", eased(rule.threshold)).cast(INT64)
            return codes, {"probability": (chances, []), "score": (scores, [])}
        case OneVsRest():
            codes = (chances.op("Log") + rule.offsets).op("ArgMax", axis=1)
            return codes, {"probabilities": (chances / chances.op("ReduceSum", [1]), [len(rule.labels)])}


def labels_and_none(labels: Sequence[Any]) -> NDArray[Any]:
    """The labels, then what stands for none. Integers and booleans have no such value, so they become doubles."""
    if all(not isinstance(label, str) and abs(label) <= LARGEST_EXACT for label in labels):
        return np.array([*labels, np.nan], float)
    return np.array([*map(label_text, labels), ""])


@singledispatch
def dense_size(scorer: Scorer) -> int:
    """How many numbers of training rows the graph holds."""
    return 0


@dense_size.register
def kernel_dense_size(scorer: KernelScorer) -> int:
    return sum(len(part.sparse) * (len(part.dense_features) + len(part.sparse_features)) for part in scorer.supports)


def refuse_if_too_large(model: Model) -> None:
    size = sum(dense_size(head.scorer) for head in model.heads)
    if size > MOST_NUMBERS:
        widest = model.encoder.column_names[np.bincount(model.encoder.feature_columns).argmax()]
        raise InputError(
            f"As ONNX the model would hold {size:,} numbers, and {MOST_NUMBERS:,} fit. The column {widest!r} has the "
            "most features: train with it in ignore, with fewer landmarks, or with smlm."
        )


@singledispatch
def parts_of(scorer: Scorer, features: Tensor) -> Iterator[Tensor | float]:
    """What a score adds up, each rows × 1."""
    raise NotImplementedError(type(scorer))


@parts_of.register
def linear_parts(scorer: LinearScorer, features: Tensor) -> Iterator[Tensor | float]:
    yield float(scorer.intercept)
    if len(scorer.sparse_features):
        yield features.take(scorer.sparse_features + scorer.dense_width) @ scorer.sparse_weights
    if len(ramps := scorer.ramps):
        first, second = (
            features.take(np.maximum(sources, 0)).clip(bounds[:, LOW], bounds[:, HIGH]) - bounds[:, ORIGIN]
            for sources, bounds in zip(ramps.features.T, ramps.bounds.swapaxes(0, 1), strict=True)
        )
        yield (first * (second + 1.0 * (ramps.features[:, 1] < 0))) @ scorer.ramp_weights


@parts_of.register
def kernel_parts(scorer: KernelScorer, features: Tensor) -> Iterator[Tensor | float]:
    yield float(scorer.intercept)
    if len(scorer.slopes.features):
        yield features.take(scorer.slopes.features) @ scorer.slopes.weights
    if len((bumps := scorer.bumps).features):
        apart = features.take(bumps.features) - bumps.knots
        yield (apart * apart * -bumps.gammas).op("Max", MIN_EXPONENT).op("Exp") @ bumps.weights
    for support in scorer.supports:
        yield from support_parts(support, features)


def support_parts(support: Support, features: Tensor) -> Iterator[Tensor]:
    rare = np.zeros((len(support.sparse_features), len(support.sparse)))
    rare[support.sparse.indices, support.sparse.row_numbers()] = support.sparse.values
    rows, origin = np.vstack([support.dense, rare]), np.append(support.origin, np.zeros(len(rare)))
    points = features.take(np.concatenate([support.dense_features, support.sparse_features])) - origin
    products = points @ rows
    distances = (points.op("ReduceSumSquare", [1]) + (rows * rows).sum(axis=0) - products - products).op("Max", 0.0)
    for curve in support.curves:
        yield traced(curve.at, distances if curve.of_distance else products) @ curve.weights
