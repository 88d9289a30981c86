"""What datasets, jobs, models and aliases share: ids, look-up and pages."""

import re
import secrets
from collections.abc import Callable
from typing import Annotated, Any, Generic, TypeVar

from pydantic import Field
from sqlalchemy import Connection, Row, Select, Table

from measurefit.problems import InputError, Record
from measurefit.service.errors import NotFound

T = TypeVar("T")

ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")
"""Every id and alias has this shape, so other text never needs to reach the database."""


class PageRequest(Record):
    page_size: Annotated[int, Field(ge=1, le=1000)] = 50
    page_token: str | None = None
    """The `next_page_token` of the page before."""

    def position(self) -> int | None:
        if not self.page_token:
            return None
        if not re.fullmatch(r"p[0-9]{1,18}", self.page_token):
            raise InputError("This page_token is not one that a list gave. Leave it out to get the first page.")
        return int(self.page_token[1:])


class Page(Record, Generic[T]):
    items: list[T]
    next_page_token: str | None
    """Null on the last page."""


def page_token(position: int) -> str:
    return f"p{position}"


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(10)}"


def find(connection: Connection, table: Table, query: Select[Any], row_id: str) -> Row[Any]:
    """The row of `query` that has this id in `table`."""
    if not ID.fullmatch(row_id) or (row := connection.execute(query.where(table.c.id == row_id)).first()) is None:
        raise NotFound(f"There is no {row_id[:80]!r} among the {table.name}. GET /v1/{table.name} lists them.")
    return row


def newest_first(
    connection: Connection, table: Table, query: Select[Any], page: PageRequest, read: Callable[[Row[Any]], T]
) -> Page[T]:
    """A page of `query`. Rows that come or go meanwhile make no other row repeat or go missing."""
    if (position := page.position()) is not None:
        query = query.where(table.c.position < position)
    query = query.add_columns(table.c.position.label("page_position")).order_by(table.c.position.desc())
    found = connection.execute(query.limit(page.page_size + 1)).all()
    shown = found[: page.page_size]
    token = page_token(shown[-1].page_position) if len(found) > len(shown) else None
    return Page(items=[read(row) for row in shown], next_page_token=token)
