"""Which columns can be features."""

from collections.abc import Collection

from measurefit.problems import InputError, Notice
from measurefit.specification.params import SharedParams
from measurefit.tables.inference.identifiers import holds_ids
from measurefit.tables.schema import Column, TableInfo

FEWEST_FOR_ID = 20
MOST_NOTICES = 20
LARGEST_UNSCALED, FINEST_UNSCALED, FARTHEST_UNCENTRED = 1e14, 1e-30, 1e6
"""Shards hold float32. The last is in standard deviations from zero."""
FINEST = 1e-303
"""A weight is divided by its column's spread, and must remain a float."""


def usable_columns(
    info: TableInfo, barred: Collection[str], keep: Collection[str]
) -> tuple[list[Column], list[Notice]]:
    """Leaves out the `barred` columns in silence, and constants and ids with a warning."""
    usable, constants, notices = [], [], []
    for column in info.columns:
        if column.name in barred:
            continue
        if is_constant(column, info.rows):
            constants.append(column.name)
        elif column.name not in keep and is_id(column, info.rows):
            message = f"{column.name!r} looks like an id, and is left out. To use it, name it in `keep`."
            notices.append(Notice(code="id_column", message=message, column=column.name))
        else:
            usable.append(column)
    for name in constants[:MOST_NOTICES]:
        message = f"{name!r} is the same in every row, and is left out."
        notices.append(Notice(code="constant_column", message=message, column=name))
    if (more := len(constants) - MOST_NOTICES) > 0:
        message = f"{more:,} more columns are the same in every row, and are left out."
        notices.append(Notice(code="constant_column", message=message))
    return usable, notices


def check_magnitudes(columns: Collection[Column], params: SharedParams) -> None:
    """Refuse a number column that training, with these parameters, would cut off or round away."""
    for column in columns:
        if column.type != "number" or not (spread := column.std):
            continue
        centre = abs(column.mean or 0.0)
        if spread < FINEST:
            cause = "too small to weigh. Multiply the column by a constant"
        elif not params.scale and (max(centre, spread) > LARGEST_UNSCALED or spread < FINEST_UNSCALED):
            cause = f"too {'small' if spread < FINEST_UNSCALED else 'large'} to use unscaled. Leave `scale` on"
        elif not (params.scale and params.fit_intercept) and centre > FARTHEST_UNCENTRED * spread:
            cause = "too far from zero to tell apart uncentred. Leave `scale` and `fit_intercept` on"
        else:
            continue
        raise InputError(
            f"The values of {column.name!r} (mean {column.mean or 0:.3g}, standard deviation {spread:.3g}) are "
            f"{cause}, or name it in `ignore`."
        )


def is_constant(column: Column, rows: int) -> bool:
    return column.type != "vector" and (column.missing == rows or (column.distinct == 1 and not column.missing))


def is_id(column: Column, rows: int) -> bool:
    known = rows - column.missing
    if known < FEWEST_FOR_ID:
        return False
    return holds_ids(column, rows) or (column.type == "category" and (column.distinct or 0) > 0.95 * known)
