"""Loaded models, so that a prediction needs no database."""

import threading
import time
from contextlib import suppress
from functools import lru_cache

from sqlalchemy import select

from measurefit.limits import MIB, Limits
from measurefit.model.file import read_model
from measurefit.service.database.connection import Database
from measurefit.service.database.schema import aliases, models
from measurefit.service.errors import Unavailable
from measurefit.service.resources.models import Models, resolve
from measurefit.service.settings import Settings

REFRESH_SECONDS = 0.5
MIN_MODEL_BYTES = MIB // 4


class LoadedModel:
    def __init__(self, id: str, file: bytes, limits: Limits) -> None:
        self.id, self._file, self._limits = id, file, limits
        self.model = read_model(file, limits)
        self.size = max(2 * len(file), MIN_MODEL_BYTES)
        """Of the file, and of the arrays that were read from it."""
        self.used_at = time.monotonic()

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle it as its file, which a child process parses only when it does not hold the model yet."""
        return _load_in_child, (self.id, self._file, self._limits)


# Two, because an evaluation may compare two models.
@lru_cache(maxsize=2)
def _load_in_child(id: str, file: bytes, limits: Limits) -> LoadedModel:
    return LoadedModel(id, file, limits)


class ModelCache:
    """Holds models by id and by alias, and drops the least recently used when they exceed the budget."""

    def __init__(self, database: Database, store: Models, settings: Settings) -> None:
        self._database, self._store, self._settings = database, store, settings
        self._loaded: dict[str, LoadedModel] = {}
        self._model_ids: dict[str, str] = {}
        # Held from reading a name in the database to noting it here, so that an old answer never replaces a new one.
        self._names_lock = threading.Lock()
        # Many first requests for one model load it once.
        self._load_lock = threading.Lock()

    def peek(self, name: str) -> LoadedModel | None:
        """The model with this id or alias, if it is loaded. Never blocks."""
        if loaded := self._loaded.get(self._model_ids.get(name, "")):
            loaded.used_at = time.monotonic()
        return loaded

    def load(self, name: str) -> LoadedModel:
        model_id = self._resolve(name)
        with self._load_lock:
            if (loaded := self._loaded.get(model_id)) is None:
                loaded = LoadedModel(*self._store.file(model_id), self._settings.limits)
                self._make_room(loaded.size)
                self._loaded[model_id] = loaded
        # A refresh while the model was loading forgets its name, which an outage would then leave unanswered.
        with self._names_lock:
            is_forgotten = name not in self._model_ids
        if is_forgotten:
            with suppress(Unavailable):
                self._resolve(name)
        return loaded

    def _resolve(self, name: str) -> str:
        with self._database.read() as connection, self._names_lock:
            model_id = self._model_ids[name] = resolve(connection, name)
        return model_id

    def refresh(self) -> None:
        """Forget deleted models and follow moved aliases. While the database is down, everything stays."""
        if not self._model_ids:
            return
        with suppress(Unavailable), self._database.read() as connection, self._names_lock:
            held = [*self._loaded]
            # Only the names of held models, since a statement has room for some 30,000 values.
            names = [name for name, model_id in self._model_ids.items() if model_id in self._loaded]
            by_id = select(models.c.id, models.c.id.label("model_id")).where(models.c.id.in_([*names, *held]))
            by_alias = select(aliases.c.id, aliases.c.model_id).where(aliases.c.id.in_(names))
            self._model_ids = {row.id: row.model_id for row in connection.execute(by_id.union_all(by_alias))}
            for deleted in set(held) - self._model_ids.keys():
                self._loaded.pop(deleted, None)

    def _make_room(self, size: int) -> None:
        room = self._settings.model_cache_bytes - size
        for loaded in sorted(self._loaded.copy().values(), key=lambda loaded: -loaded.used_at):
            room -= loaded.size
            if room < 0:
                self._loaded.pop(loaded.id, None)
