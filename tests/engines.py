"""Runs a model's exports in the engines that they are for."""

import json
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import onnx
import onnxruntime

from measurefit.exports import ExportOptions, export

SQL_TYPES = {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE PRECISION", str: "TEXT", Decimal: "NUMERIC"}
SQL_TYPES |= {date: "DATE", datetime: "TIMESTAMPTZ", bytes: "BYTEA"}
TABLE = 'new "rows"; --'


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def run_sql(connection, dialect, model, rows, types=(), **options):
    """A column has the type of its values, and a date column is a timestamp, unless `types` gives another.

    In SQLite the columns have no other type than that in `types`, so that each value keeps its own.
    """

    def stored(value):
        if isinstance(value, date) and dialect == "sqlite":
            return value.isoformat()
        return json.dumps(value) if isinstance(value, dict) else value

    rows = [{name: stored(value) for name, value in row.items()} for row in rows]
    kinds = dict.fromkeys(rows[0], "") | dict(types)
    if dialect == "postgres":
        own = {"number": "DOUBLE PRECISION"}
        kinds = dict.fromkeys(kinds, "TEXT") | {each.name: own.get(each.type, "TEXT") for each in model.columns}
        kinds |= {name: SQL_TYPES[type(value)] for row in rows for name, value in row.items() if value is not None}
        dates = [each.name for each in model.columns if each.type == "datetime"]
        kinds |= {name: "TIMESTAMP" for name in dates if kinds[name] == "TEXT"} | dict(types)
    connection.execute(f"DROP TABLE IF EXISTS {quoted(TABLE)}")
    connection.execute(f"CREATE TABLE {quoted(TABLE)} ({', '.join(f'{quoted(n)} {kinds[n]}' for n in kinds)})")
    marks = ", ".join(["?" if dialect == "sqlite" else "%s"] * len(kinds))
    values = [[row[name] for name in kinds] for row in rows]
    connection.cursor().executemany(f"INSERT INTO {quoted(TABLE)} VALUES ({marks})", values)
    query = export(model, ExportOptions(format="sql", dialect=dialect, table=TABLE, **options)).decode()
    cursor = connection.execute(query)
    return dict(zip([part[0] for part in cursor.description], map(list, zip(*cursor, strict=True)), strict=True))


def without_score(results):
    """For each row, whether it has no score. Such a row has no probability and no label either."""
    outputs = [values for name, values in results.items() if name.startswith(("score", "probability", "label"))]
    absent = [{value is None or value != value for value in row} for row in zip(*outputs, strict=True)]
    assert all(len(row) == 1 for row in absent), results
    return [True in row for row in absent]


def run_onnx(model, rows, as_of=None):
    graph = export(model, ExportOptions(format="onnx", training_rows=True))
    onnx.checker.check_model(graph, full_check=True)
    session, feed = onnxruntime.InferenceSession(graph), {}
    for each in session.get_inputs():
        cells = [row.get(each.name, as_of if each.name == "as_of" else None) for row in rows]
        if each.type == "tensor(string)":
            feed[each.name] = np.array([["" if cell is None else str(cell)] for cell in cells], object)
        elif each.shape[1] > 1:
            feed[each.name] = np.array([[(x or {}).get(str(i), 0.0) for i in range(each.shape[1])] for x in cells])
        else:
            feed[each.name] = np.array(cells, float)[:, None]
    names = [each.name.removeprefix("model_") for each in session.get_outputs()]
    results = dict(zip(names, session.run(None, feed), strict=True))
    labels = model.summary.classes
    if results["label"].dtype == float:
        results["label"] = np.array(
            [next((each for each in labels if each == x), None) for x in results["label"]], object
        )
    else:
        results["label"] = np.where(results["label"] == "", None, results["label"])
    by_class = zip(model.summary.classes, results.pop("probabilities", np.empty((0, 0))).T, strict=False)
    return {name: x.tolist() for name, x in (results | {f"probability_{c}": x for c, x in by_class}).items()}
