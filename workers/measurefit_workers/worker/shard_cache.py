"""The shards on a worker's disk. Any of them can be evicted, and encoded again from the stored table."""

import secrets
import shutil
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeAlias

from measurefit.learn.shards import Shard
from measurefit.service.runner.context import SubtaskContext
from measurefit.tables.dataset.stored import StoredTable
from measurefit.tables.schema import TableInfo
from measurefit.training.sharding import ShardRecipe, StoredRows, open_shard, write_features

LoadRecipe: TypeAlias = Callable[[], tuple[ShardRecipe, Mapping[str, TableInfo]]]


@dataclass
class _CachedShard:
    folder: Path
    shard: Shard | None = None
    size: int = 0
    building: threading.Lock = field(default_factory=threading.Lock)


class ShardCache:
    """Past `max_bytes` on disk, the least recently used shards are evicted."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._entries: dict[tuple[str, str], _CachedShard] = {}
        """The most recently used is last."""
        self._lock = threading.Lock()

    def get(self, job_id: str, digest: str, load_recipe: LoadRecipe, context: SubtaskContext) -> Shard:
        key = job_id, digest
        with self._lock:
            entry = self._entries.pop(key, None) or _CachedShard(self._folder / f"shard-{secrets.token_hex(8)}")
            self._entries[key] = entry
        with entry.building:
            if entry.shard is None:
                entry.shard = _build(*load_recipe(), entry.folder, context)
                entry.size = sum(file.stat().st_size for file in entry.folder.glob("*"))
                self._make_room(entry)
            return entry.shard

    def forget(self, job_id: str) -> None:
        for key in self._entries.copy():
            if key[0] == job_id:
                self._evict(key)

    def _make_room(self, newest: _CachedShard) -> None:
        total_bytes = newest.size
        for key, entry in reversed(self._entries.copy().items()):
            if entry.size and entry is not newest:
                total_bytes += entry.size
                if total_bytes > self._max_bytes:
                    self._evict(key)

    def _evict(self, key: tuple[str, str]) -> None:
        """A task that is still reading the shard keeps its mapping."""
        if entry := self._entries.pop(key, None):
            shutil.rmtree(entry.folder, ignore_errors=True)


def _build(recipe: ShardRecipe, infos: Mapping[str, TableInfo], folder: Path, context: SubtaskContext) -> Shard:
    tables = {key: StoredTable(key, info, partial(context.storage.open, key)) for key, info in infos.items()}
    try:
        if isinstance(recipe.rows, StoredRows):
            write_features(recipe, tables, folder, context.monitor)
        return open_shard(recipe, folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
