"""Idempotency keys: a request creates its row once, however often it is sent. A key lasts as long as that row."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import Table, select
from sqlalchemy.exc import IntegrityError

from measurefit.problems import InputError
from measurefit.service.database.connection import Database

RequestPart = str | Path | BaseModel
IdempotencyStamp = Mapping[str, str]
"""The columns that tie a new row to its request."""


def create_once(
    database: Database,
    table: Table,
    key: str | None,
    request: Iterable[RequestPart],
    create: Callable[[IdempotencyStamp], str],
) -> str:
    """The id of the row that this `key` made before, or else of the one that `create` inserts with the stamp.

    `request` is the texts, files and records that say what is asked for.
    """
    if key is None:
        return create({})
    stamp = {"idempotency_key": _digest(key), "fingerprint": _digest(" ".join(map(_digest, request)))}
    if earlier := _created_before(database, table, stamp):
        return earlier
    try:
        return create(stamp)
    except IntegrityError:
        if concurrent := _created_before(database, table, stamp):
            return concurrent
        raise


def _created_before(database: Database, table: Table, stamp: IdempotencyStamp) -> str | None:
    query = select(table.c.id, table.c.fingerprint).where(table.c.idempotency_key == stamp["idempotency_key"])
    with database.read() as connection:
        row = connection.execute(query).first()
    if row is None:
        return None
    if row.fingerprint != stamp["fingerprint"]:
        raise InputError(f"This Idempotency-Key created {row.id} from a different request. Use a new key.")
    return str(row.id)


def _digest(part: RequestPart) -> str:
    if isinstance(part, BaseModel):
        # Without defaults, so that a release which adds a field still knows a request that is sent again.
        part = part.model_dump_json(exclude_defaults=True)
    if isinstance(part, str):
        return hashlib.sha256(part.encode()).hexdigest()
    with part.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
