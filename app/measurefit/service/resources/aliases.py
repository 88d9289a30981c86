"""Names, such as churn-prod, that can be moved from one model to another and back."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, select, update

from measurefit.model.compatibility import breaking_changes
from measurefit.problems import InputError, Record
from measurefit.service.database.connection import Database
from measurefit.service.database.notifications import MODELS_CHANGED, Notifications
from measurefit.service.database.records import restore
from measurefit.service.database.rows import ID, Page, PageRequest, find, newest_first
from measurefit.service.database.schema import aliases
from measurefit.service.errors import Conflict, NotFound
from measurefit.service.resources.model_cache import ModelCache
from measurefit.service.resources.models import ALIASES_LOCK, MODEL_PREFIX, resolve

MOVES_KEPT = 1000


class Move(Record):
    model_id: str
    moved_at: datetime
    rolled_back_at: datetime | None = None


class Alias(Record):
    name: str
    model_id: str
    history: list[Move]
    """Newest first. The alias points at the first that has not been rolled back."""


class Aliases:
    def __init__(self, database: Database, notifications: Notifications, cache: ModelCache) -> None:
        self._database, self._notifications, self._models = database, notifications, cache

    def point(self, name: str, model: str, *, force: bool = False) -> Alias:
        """Create the alias or move it, if that breaks no caller. Pointing it where it points changes nothing."""
        if not ID.fullmatch(name) or name.startswith(f"{MODEL_PREFIX}_") or name == "import":
            raise InputError(
                f"{name[:80]!r} cannot be an alias. Use up to 63 letters, digits, dots, dashes and underscores, "
                f"starting with a letter or digit. 'import' and names that start with '{MODEL_PREFIX}_' are taken."
            )
        # Models are compared outside the lock, since loading one takes time. Another move meanwhile means another try.
        while (alias := self._try_to_point(name, model, force=force)) is None:
            pass
        self._notifications.send(MODELS_CHANGED)
        return alias

    def _try_to_point(self, name: str, model: str, *, force: bool) -> Alias | None:
        with self._database.read() as connection:
            new, old = resolve(connection, model), _target(connection, name)
        if old is not None and old != new and not force:
            self._check_move(name, old, new)
        with self._database.write(lock=ALIASES_LOCK) as connection:
            move = Move(model_id=resolve(connection, new), moved_at=datetime.now(UTC))
            if _target(connection, name) != old:
                return None
            if old is None:
                return _save(connection, name, [move])
            before = _find(connection, name)
            return before if old == new else _save(connection, name, [move, *before.history][:MOVES_KEPT])

    def _check_move(self, name: str, old: str, new: str) -> None:
        if changes := breaking_changes(self._models.load(old).model, self._models.load(new).model):
            raise Conflict(
                f"Moving {name!r} from {old} to {new} would break its callers: {'; '.join(changes)}. "
                'To move it all the same, add "force": true.'
            )

    def roll_back(self, name: str) -> Alias:
        """Undo the latest move that still stands. Each further call goes one move further back."""
        with self._database.write(lock=ALIASES_LOCK) as connection:
            history = list(_find(connection, name).history)
            current, *earlier = (index for index, move in enumerate(history) if move.rolled_back_at is None)
            if not earlier:
                raise Conflict(f"The alias {name!r} has no earlier model to go back to.")
            previous = history[earlier[0]].model_id
            try:
                resolve(connection, previous)
            except NotFound:
                raise Conflict(
                    f"The earlier model, {previous}, has been deleted. Point the alias at another."
                ) from None
            history[current] = history[current].model_copy(update={"rolled_back_at": datetime.now(UTC)})
            alias = _save(connection, name, history)
        self._notifications.send(MODELS_CHANGED)
        return alias

    def get(self, name: str) -> Alias:
        with self._database.read() as connection:
            return _find(connection, name)

    def page(self, page: PageRequest) -> Page[Alias]:
        with self._database.read() as connection:
            return newest_first(connection, aliases, select(aliases.c.record), page, _read_alias)

    def delete(self, name: str) -> None:
        with self._database.write(lock=ALIASES_LOCK) as connection:
            _find(connection, name)
            connection.execute(delete(aliases).where(aliases.c.id == name))
        self._notifications.send(MODELS_CHANGED)


def _save(connection: Connection, name: str, history: list[Move]) -> Alias:
    model_id = next(move.model_id for move in history if move.rolled_back_at is None)
    alias = Alias(name=name, model_id=model_id, history=history)
    values = {"model_id": model_id, "record": alias.model_dump_json()}
    if not connection.execute(update(aliases).where(aliases.c.id == name).values(values)).rowcount:
        connection.execute(insert(aliases).values(id=name, **values))
    return alias


def _target(connection: Connection, name: str) -> str | None:
    model_id: str | None = connection.scalar(select(aliases.c.model_id).where(aliases.c.id == name))
    return model_id


def _find(connection: Connection, name: str) -> Alias:
    return _read_alias(find(connection, aliases, select(aliases.c.record), name))


def _read_alias(row: Row[Any]) -> Alias:
    return restore(Alias, row.record)
