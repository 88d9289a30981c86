"""Trained and imported models. A model never changes, and an alias may stand wherever its id does."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from sqlalchemy import Connection, Row, delete, exists, insert, select

from measurefit.evaluation.operating_points import at_operating_point
from measurefit.limits import MOST_STORED_MODEL_BYTES, Limits
from measurefit.model.file import read_model, write_model
from measurefit.model.summary import Goal, ModelSummary
from measurefit.model.trained import Model
from measurefit.problems import InputError, Record
from measurefit.service.database.connection import Database
from measurefit.service.database.idempotency import IdempotencyStamp, create_once
from measurefit.service.database.notifications import MODELS_CHANGED, Notifications
from measurefit.service.database.records import restore
from measurefit.service.database.rows import Page, PageRequest, find, new_id, newest_first
from measurefit.service.database.schema import aliases, models, trained_rows
from measurefit.service.errors import Conflict

MODEL_PREFIX = "mod"
ALIASES_LOCK = "aliases"
"""Held while an alias moves, and while a model is added or deleted."""


class _ModelOrigin(Record):
    id: str
    created_at: datetime
    job_id: str | None = None
    """Null for an imported model and for an operating point."""
    dataset_id: str | None = None
    source_model_id: str | None = None
    """The model whose weights an operating point has."""


class ModelRecord(ModelSummary, _ModelOrigin):
    """A model as the service keeps it."""


@dataclass(frozen=True)
class NewModel:
    """A model's row, ready to insert."""

    id: str
    record: str
    file: bytes
    source_model_id: str | None
    trained_rows: bytes | None = None
    """Of a model that a job has trained. An operating point shares those of its source."""

    @classmethod
    def of(cls, model: Model, limits: Limits, **origin: str | None) -> Self:
        record = ModelRecord(id=new_id(MODEL_PREFIX), created_at=datetime.now(UTC), **origin, **dict(model.summary))
        text, file = record.model_dump_json(by_alias=True), write_model(model)
        if (size := len(text.encode()) + len(file)) > MOST_STORED_MODEL_BYTES:
            raise InputError(
                f"The model has {size:,} bytes, and the service can store {MOST_STORED_MODEL_BYTES:,}. "
                "Use fewer columns, classes or landmarks."
            )
        limits.enforce("max_model_bytes", size, "bytes in the model")
        return cls(record.id, text, file, record.source_model_id)

    def insert(self, connection: Connection, stamp: IdempotencyStamp | None = None) -> None:
        hashes_id = None
        if self.trained_rows is not None:
            hashes_id = self.id
            connection.execute(insert(trained_rows), {"id": self.id, "hashes": self.trained_rows})
        elif self.source_model_id is not None:
            hashes_id = _trained_rows_id(connection, self.source_model_id)
        row = {"id": self.id, "record": self.record, "file": self.file, "trained_rows_id": hashes_id}
        connection.execute(insert(models), {**row, **(stamp or {})})


class Models:
    def __init__(self, database: Database, notifications: Notifications, limits: Limits) -> None:
        self._database, self._notifications, self._limits = database, notifications, limits

    def add(self, model: NewModel, stamp: IdempotencyStamp) -> str:
        with self._database.write(lock=ALIASES_LOCK) as connection:
            model.insert(connection, stamp)
        return model.id

    def import_file(self, file: Path, idempotency_key: str | None = None) -> ModelRecord:
        def load_and_add(stamp: IdempotencyStamp) -> str:
            self._limits.enforce("max_model_bytes", file.stat().st_size, "bytes in the model file")
            return self.add(NewModel.of(read_model(file.read_bytes(), self._limits), self._limits), stamp)

        return self.get(create_once(self._database, models, idempotency_key, [file], load_and_add))

    def add_operating_point(self, name: str, goal: Goal, idempotency_key: str | None = None) -> ModelRecord:
        def move_and_add(stamp: IdempotencyStamp) -> str:
            source = self.get(name)
            moved = at_operating_point(read_model(self.file(source.id)[1], self._limits), goal)
            origin = {"dataset_id": source.dataset_id, "source_model_id": source.id}
            return self.add(NewModel.of(moved, self._limits, **origin), stamp)

        return self.get(create_once(self._database, models, idempotency_key, [name, goal], move_and_add))

    def get(self, name: str) -> ModelRecord:
        with self._database.read() as connection:
            return _read_model_record(find(connection, models, select(models.c.record), resolve(connection, name)))

    def file(self, name: str) -> tuple[str, bytes]:
        """The model's id and its file."""
        with self._database.read() as connection:
            row = find(connection, models, select(models.c.id, models.c.file), resolve(connection, name))
        return row.id, row.file

    def trained_rows(self, model_id: str) -> bytes | None:
        """The hashes of the model's training rows, where they were kept."""
        query = select(trained_rows.c.hashes).join(models, models.c.trained_rows_id == trained_rows.c.id)
        with self._database.read() as connection:
            hashes: bytes | None = connection.scalar(query.where(models.c.id == model_id))
        return hashes

    def page(self, page: PageRequest) -> Page[ModelRecord]:
        with self._database.read() as connection:
            return newest_first(connection, models, select(models.c.record), page, _read_model_record)

    def delete(self, name: str) -> None:
        with self._database.write(lock=ALIASES_LOCK, frees_space=True) as connection:
            model_id = resolve(connection, name)
            if alias := connection.scalar(select(aliases.c.id).where(aliases.c.model_id == model_id).limit(1)):
                raise Conflict(f"The alias {alias!r} points at this model. Move or delete the alias first.")
            hashes_id = _trained_rows_id(connection, model_id)
            connection.execute(delete(models).where(models.c.id == model_id))
            is_needed = exists().where(models.c.trained_rows_id == hashes_id)
            connection.execute(delete(trained_rows).where(trained_rows.c.id == hashes_id, ~is_needed))
        self._notifications.send(MODELS_CHANGED)


def resolve(connection: Connection, name: str) -> str:
    """The id of the model that has this id or alias."""
    if name.startswith(f"{MODEL_PREFIX}_"):
        return str(find(connection, models, select(models.c.id), name).id)
    return str(find(connection, aliases, select(aliases.c.model_id), name).model_id)


def _trained_rows_id(connection: Connection, model_id: str) -> str | None:
    hashes_id: str | None = find(connection, models, select(models.c.trained_rows_id), model_id).trained_rows_id
    return hashes_id


def _read_model_record(row: Row[Any]) -> ModelRecord:
    return restore(ModelRecord, row.record)
