"""Which columns can be features."""

from collections.abc import Collection

from measurefit.problems import Notice
from measurefit.tables.schema import Column, TableInfo

FEWEST_FOR_ID = 20
MOST_NOTICES = 20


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


def is_constant(column: Column, rows: int) -> bool:
    return column.type != "vector" and (column.missing == rows or (column.distinct == 1 and not column.missing))


def is_id(column: Column, rows: int) -> bool:
    known = rows - column.missing
    if known < FEWEST_FOR_ID:
        return False
    return column.serial or (column.type == "category" and (column.distinct or 0) > 0.95 * known)
