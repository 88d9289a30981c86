"""Runs a model's exports in the engines that they are for."""

import json
from datetime import datetime

import numpy as np
import onnx
import onnxruntime

from measurefit.modeling.exports import ExportOptions, export

SQL_TYPES = {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE PRECISION", str: "TEXT", datetime: "TIMESTAMPTZ"}
TABLE = 'new "rows"; --'


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def run_sql(connection, dialect, model, rows, **options):
    """The table's types are those of the rows' values."""
    rows = [{name: json.dumps(x) if isinstance(x, dict) else x for name, x in row.items()} for row in rows]
    kinds = {name: next(SQL_TYPES[type(row[name])] for row in rows if row[name] is not None) for name in rows[0]}
    connection.execute(f"DROP TABLE IF EXISTS {quoted(TABLE)}")
    connection.execute(f"CREATE TABLE {quoted(TABLE)} ({', '.join(f'{quoted(n)} {kinds[n]}' for n in kinds)})")
    marks = ", ".join(["?" if dialect == "sqlite" else "%s"] * len(kinds))
    values = [[row[name] for name in kinds] for row in rows]
    connection.cursor().executemany(f"INSERT INTO {quoted(TABLE)} VALUES ({marks})", values)
    query = export(model, ExportOptions(format="sql", dialect=dialect, table=TABLE, **options)).decode()
    cursor = connection.execute(query)
    return dict(zip([part[0] for part in cursor.description], map(list, zip(*cursor, strict=True)), strict=True))


def run_onnx(model, rows, as_of=None):
    graph = export(model, ExportOptions(format="onnx"))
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
    by_class = zip(model.summary.classes, results.pop("probabilities", np.empty((0, 0))).T, strict=False)
    return {name: x.tolist() for name, x in (results | {f"probability_{c}": x for c, x in by_class}).items()}
