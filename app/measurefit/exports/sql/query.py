"""A query as a chain of steps, each of which names some values for the next."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

import sqlglot
from sqlglot import exp

from measurefit.problems import InputError

Sql: TypeAlias = exp.Expr
MOST_COLUMNS = 1600
"""In one step. Postgres allows 1,664, and SQLite 2,000."""
FAN = 32
"""Longer sums are nested in groups of this many: SQLite refuses an expression that is 1,000 deep."""


@cache
def _parsed(template: str, dialect: str) -> Sql:
    # Alone, SQLite's REPLACE would be taken for the statement.
    expression: Sql = sqlglot.parse_one(f"SELECT {template}", read=dialect).expressions[0]
    return expression


class Query:
    """Users' names and values enter only as identifiers and literals of the syntax tree, never as SQL text."""

    def __init__(self, dialect: str, table: str) -> None:
        *schemas, name = parts = table.split(".")
        if len(parts) > 3 or not all(parts):
            raise InputError(f"table must be a name or schema.name; got {table[:80]!r}.")
        self.dialect, self._name = dialect, name
        places = dict(zip(("db", "catalog"), reversed(schemas), strict=False))
        self._table = exp.table_(name, quoted=True, **places).as_("source")
        self._values: dict[str, tuple[Sql, str]] = {}
        self._made: dict[str, int] = {}
        self._last_read: dict[str, int] = {}

    def __call__(self, template: str, **parts: Any) -> Sql:
        """The template, which is SQL of this dialect, with each `:name` replaced."""

        def filled(node: Sql) -> Sql:
            return literal(parts[node.name]) if isinstance(node, exp.Placeholder) else node

        return _parsed(template, self.dialect).transform(filled)

    def source(self, column: str) -> Sql:
        # Without a table's name before it, SQLite would take a column that is not there for a string.
        return exp.column(column, "source", quoted=True)

    def define(self, about: str, value: Sql) -> Sql:
        """Compute the value once, in the first step that can."""
        name = f"{re.sub('[^a-z0-9]+', '_', about.lower())[:24].strip('_')}_{len(self._values)}"
        self._made[name], self._values[name] = self._place([value]), (value, about)
        return exp.column(name, quoted=True)

    def greatest(self, values: Sequence[Sql]) -> Sql:
        if len(values) > FAN:
            return self.greatest([self.greatest(values[at : at + FAN]) for at in range(0, len(values), FAN)])
        name = "MAX" if self.dialect == "sqlite" else "GREATEST"
        return exp.Anonymous(this=name, expressions=[*map(literal, values)]) if len(values) > 1 else values[0]

    def text(self, results: Mapping[str, Sql]) -> str:
        last = self._place(results.values())
        table, steps = self._table, []
        for step in range(last):
            names = [name for name, made in self._made.items() if made <= step < self._last_read.get(name, 0)]
            if len(names) > MOST_COLUMNS:
                raise InputError(
                    f"The model has more than the {MOST_COLUMNS:,} values that one SQL query can hold, from "
                    f"{self._values[names[MOST_COLUMNS]][1]!r} on. Train with max_columns, or export it as ONNX."
                )
            values = [
                self._values[name][0].as_(name, quoted=True)
                if self._made[name] == step
                else exp.column(name, quoted=True)
                for name in names
            ]
            # The offset keeps a planner from pasting a value's formula into every place that reads it.
            select = exp.Select(expressions=values).from_(table, copy=False).offset(0, copy=False)
            table = exp.table_(f"step_{step + 1}_of_{self._name}", quoted=True)
            steps.append(exp.CTE(this=select, alias=exp.TableAlias(this=table.this.copy())))
        query = exp.Select(expressions=[value.as_(name, quoted=True) for name, value in results.items()])
        query.set("with_", exp.With(expressions=steps))
        return query.from_(table, copy=False).sql(self.dialect, copy=False, pretty=True) + "\n"

    def _place(self, values: Iterable[Sql]) -> int:
        names = {column.name for value in values for column in value.find_all(exp.Column) if not column.table}
        step = max((self._made[name] + 1 for name in names), default=0)
        for name in names:
            self._last_read[name] = max(step, self._last_read.get(name, 0))
        return step


def literal(value: Any) -> Sql:
    if isinstance(value, exp.Expr):
        return value.copy()
    return exp.convert(float(value) if isinstance(value, float) else value)


def among(value: Sql, options: Iterable[Any]) -> Sql:
    return exp.In(this=value.copy(), expressions=[literal(option) for option in options])


def case(branches: Iterable[tuple[Sql, Any]], otherwise: Any) -> Sql:
    ifs = [exp.If(this=test, true=literal(value)) for test, value in branches]
    return exp.Case(ifs=ifs, default=literal(otherwise)) if ifs else literal(otherwise)


def total(terms: Sequence[Sql]) -> Sql:
    if len(terms) > FAN:
        return total([exp.Paren(this=total(terms[at : at + FAN])) for at in range(0, len(terms), FAN)])
    result = terms[0]
    for term in terms[1:]:
        result = exp.Add(this=result, expression=term)
    return result
