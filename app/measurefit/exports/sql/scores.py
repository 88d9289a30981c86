"""The query's scores, probabilities and labels."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from measurefit.arrays import Floats
from measurefit.encoding.blocks import Category, MissingFlag, Vector
from measurefit.encoding.calendar import DAY
from measurefit.encoding.quantities import Quantity
from measurefit.exports.levels import lookup_for
from measurefit.exports.rules import LARGEST_LOGIT, alike, eased, entry_range
from measurefit.exports.sql import cells
from measurefit.exports.sql.query import Query, Sql, among, case, literal, total
from measurefit.learn.calibration import Calibration
from measurefit.model.decision import OneVsRest, Threshold
from measurefit.model.scorers.linear import LinearScorer
from measurefit.model.scorers.protocol import Scorer
from measurefit.model.trained import Model
from measurefit.problems import InputError
from measurefit.specification.labels import label_text
from measurefit.tables.schema import Column


def model_query(model: Model, dialect: str, table: str, keep: Sequence[str], moment: float | None) -> str:
    """Ages are counted to `moment`, in seconds since 1970, or else to the time at which the query runs."""
    scorers = [as_linear(head.scorer) for head in model.heads]
    for text in model.encoder.texts:
        raise InputError(
            f"The column {text.column!r} is free text, and SQL cannot split it into words as the model does. "
            "Export the model as ONNX, or train with that column in ignore."
        )
    sql = Query(dialect, table)
    terms = Terms(sql, model, moment)
    scores = [sql.define("score", sql("CAST(:x AS DOUBLE PRECISION)", x=total([*terms.of(each)]))) for each in scorers]
    chances = [chance(sql, score, head.calibration) for score, head in zip(scores, model.heads, strict=True)]
    match rule := model.rule:
        case Threshold():
            results = two_classes(sql, rule, scores[0], chances[0])
        case OneVsRest():
            results = one_vs_rest(sql, rule, scores, chances)
    kept = {"id": model.id_column.name} if model.id_column else {}
    for name, column in (kept | {name: name for name in keep}).items():
        if name.lower() in results:
            raise InputError(f"keep names {name!r}, and the query returns its own {name.lower()} already.")
        results[name] = sql.define(column, sql.source(column))
    return sql.text(results)


def as_linear(scorer: Scorer) -> LinearScorer:
    match scorer:
        case LinearScorer():
            return scorer
    raise InputError("An lp_mkl model compares each row with its training rows, so it has no SQL. Export it as ONNX.")


class Terms:
    """The parts of a score. The heads of a model share the values that these read."""

    def __init__(self, sql: Query, model: Model, moment: float | None) -> None:
        self._sql, self._encoder, self._moment = sql, model.encoder, moment
        self._columns = {column.name: column for column in model.columns}
        self._lookups = {
            each.column: lookup_for(each, self._columns[each.column].form) for each in model.encoder.categories
        }
        self._cells = {column.name: self._read(column) for column in model.columns}
        # One sum for each type, so that no column has to wait in the query for another type's later steps.
        checks: dict[str, list[Sql]] = {}
        for column in model.columns:
            is_unreadable = cells.is_unreadable(sql, column, self._cells[column.name])
            checks.setdefault(column.type, []).append(case([(is_unreadable, None)], 0))
        self._checks = [sql.define(f"{kind} check", total(own)) for kind, own in checks.items()]
        """0, or NULL in a row that gets no score."""
        self._dense = [self._scaled(index) for index in range(model.encoder.dense_width)]

    def of(self, scorer: LinearScorer) -> Iterator[Sql]:
        sql, encoder, ramps = self._sql, self._encoder, scorer.ramps
        yield from map(literal, [float(scorer.intercept), *self._checks])
        for features, bounds, weight in zip(ramps.features, ramps.bounds.tolist(), scorer.ramp_weights, strict=True):
            term = literal(float(weight))
            for feature, (low, high, origin) in zip(features[features >= 0], bounds, strict=False):
                ramp = clipped(sql, self._dense[feature], low, high)
                term = sql(":term * (:ramp - :origin)", term=term, ramp=ramp, origin=origin)
            yield term
        weights = np.bincount(scorer.sparse_features, scorer.sparse_weights, encoder.sparse_width).astype(float)
        for block, own in zip(encoder.blocks, np.split(weights, encoder.block_starts[1:]), strict=False):
            cell = self._cells[block.column]
            if isinstance(block, MissingFlag) and own.any():
                yield case([(sql(":x IS NULL", x=cell), float(own[0]))], 0)
            elif isinstance(block, Category) and own.any():
                yield self._by_level(cell, block, own)
            elif isinstance(block, Vector):
                yield from self._by_entry(cell, block, own)

    def _read(self, column: Column) -> Sql:
        if column.type == "category":
            return cells.word(self._sql, column, self._lookups[column.name])
        return {"number": cells.number, "datetime": cells.date, "vector": cells.vector}[column.type](self._sql, column)

    def _scaled(self, index: int) -> Sql:
        sql, numbers = self._sql, self._encoder.numbers
        feature, value = numbers.feature(index), self._measured(numbers.quantities[index])
        filled = sql("COALESCE(:x, :fill)", x=value, fill=feature.fill)
        held = between(sql, filled, numbers.low[index], numbers.high[index])
        return sql.define(feature.name, sql("(:x - :origin) / :span", x=held, origin=feature.origin, span=feature.span))

    def _measured(self, quantity: Quantity) -> Sql:
        sql, cell = self._sql, self._cells[quantity.column]
        if quantity.kind == "value":
            return cell
        if quantity.index is not None:
            return cells.entry(sql, self._columns[quantity.column], cell, quantity.index)
        if quantity.until is not None:
            return sql("(:end - :x) / :day", end=self._cells[quantity.until], x=cell, day=DAY)
        if quantity.kind == "age":
            end = cells.template(sql, "now") if self._moment is None else self._moment
            return sql("FLOOR((:end - :x) / :day)", end=end, x=cell, day=DAY)
        return cells.template(sql, quantity.kind, x=cell)

    def _by_entry(self, cell: Sql, vector: Vector, weights: Floats) -> Iterator[Sql]:
        sql, (low, high) = self._sql, entry_range(vector)
        for place in np.flatnonzero(weights):
            entry = cells.entry(sql, self._columns[vector.column], cell, int(vector.indices[place]))
            scaled = sql(":x / :span", x=entry, span=vector.spans[place])
            yield sql(":weight * :x", weight=weights[place], x=between(sql, scaled, low[place], high[place]))

    def _by_level(self, cell: Sql, category: Category, weights: Floats) -> Sql:
        *by_level, missing, other = weights.tolist()
        words = cells.words_by_place(self._lookups[category.column])
        branches = [(among(cell, own), by_level[place]) for place, own in words.items() if by_level[place] != other]
        return case([(among(cell, [""]), missing), *branches], other)


def between(sql: Query, value: Sql, low: float, high: float) -> Sql:
    """For a value that is never NULL. Unlike `clipped`, it computes the value once."""
    low, high = np.nan_to_num([low, high])
    return sql("LEAST(GREATEST(:x, :low), :high)", x=value, low=low, high=high)


def clipped(sql: Query, value: Sql, low: float, high: float) -> Sql:
    """With CASE, since Postgres's LEAST and GREATEST would turn a NULL into the bound."""
    ends = [(":x < :end", low), (":x > :end", high)]
    return case([(sql(test, x=value, end=end), end) for test, end in ends if math.isfinite(end)], value)


def chance(sql: Query, score: Sql, calibration: Calibration) -> Sql:
    logit = sql.define(
        "logit", sql(":slope * :x + :offset", x=score, slope=calibration.slope, offset=calibration.offset)
    )
    return sql.define("chance", sql("1 / (1 + EXP(-(:x)))", x=clipped(sql, logit, -LARGEST_LOGIT, LARGEST_LOGIT)))


def two_classes(sql: Query, rule: Threshold, score: Sql, chance: Sql) -> dict[str, Sql]:
    no, yes = alike(rule.labels)
    template = "CASE WHEN :x >= :threshold THEN :yes WHEN :x < :threshold THEN :no END"
    label = sql(template, x=chance, threshold=eased(rule.threshold), yes=yes, no=no)
    return {"score": score, "probability": chance, "label": label}


def one_vs_rest(sql: Query, rule: OneVsRest, scores: list[Sql], chances: list[Sql]) -> dict[str, Sql]:
    """`score` and `probability` are those of the row's label."""
    classes, offsets = rule.labels, rule.offsets
    merits = [
        sql.define("merit", sql("LN(:x) + :offset", x=each, offset=offset))
        for each, offset in zip(chances, offsets, strict=True)
    ]
    best, whole = sql.define("best", sql.greatest(merits)), sql.define("whole", total([x.copy() for x in chances]))

    def of_best(values: Sequence[object]) -> Sql:
        return case(zip([sql(":x = :best", x=each, best=best) for each in merits], values, strict=True), None)

    shares = [sql(":x / :whole", x=each, whole=whole) for each in chances]
    results = {"score": of_best(scores), "probability": of_best(shares), "label": of_best(alike(classes))}
    return results | {f"probability_{label_text(label)}": x for label, x in zip(classes, shares, strict=True)}
