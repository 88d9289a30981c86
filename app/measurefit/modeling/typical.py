"""The typical row, which a model's reasons are measured against."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from measurefit.modeling.encoding.encoder import Encoder
from measurefit.tables.schema import Column


def typical_row(encoder: Encoder, columns: Sequence[Column], rows: int) -> dict[str, Any]:
    """Raw values: each number's median, each category's commonest value, no text and no vector entries.

    A column that is mostly gaps has a gap. `columns` need their profiles, which count `rows` rows.
    """
    numbers = encoder.numbers
    medians = dict(zip(zip(numbers.columns, numbers.parts, strict=True), numbers.fill.tolist(), strict=True))

    def value(column: Column) -> Any:
        if column.type == "category":
            return column.top[0].value if column.top and column.top[0].rows >= column.missing else None
        if column.type in ("text", "vector") or 2 * column.missing > rows:
            return None
        if column.type == "datetime":
            return typical_date(column.name, medians)
        return medians.get((column.name, ""), column.mean or 0.0)

    return {column.name: value(column) for column in columns}


def typical_date(column: str, medians: Mapping[tuple[str, str], float]) -> str:
    """A moment that has the median year, month, weekday and hour."""
    usual = {"year": 2000, "month": 1, "weekday": 1, "hour": 0}
    year, month, weekday, hour = (int(medians.get((column, part), default)) for part, default in usual.items())
    first = datetime(min(max(year, 1), 9999), month, 1, hour)
    return (first + timedelta(days=(weekday - first.isoweekday()) % 7)).isoformat(" ")
