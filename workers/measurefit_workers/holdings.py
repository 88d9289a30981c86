"""The shards that a worker holds. Any of them can be dropped, and made again from the stored table."""

import secrets
import shutil
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from measurefit.learn.shards import Shard
from measurefit.service.runner.context import SubtaskContext
from measurefit.tables.dataset.stored import StoredTable
from measurefit.tables.schema import TableInfo
from measurefit.training.sharding import ShardRecipe, StoredRows, open_shard, write_features


@dataclass
class _Held:
    folder: Path
    shard: Shard | None = None
    size: int = 0
    used_at: float = 0.0
    building: threading.Lock = field(default_factory=threading.Lock)


class Holdings:
    """Past `max_bytes` on disk, the shards that were used longest ago are dropped."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._held: dict[tuple[str, str], _Held] = {}
        self._lock = threading.Lock()

    def shard(
        self,
        job_id: str,
        digest: str,
        fetch: Callable[[], tuple[ShardRecipe, Mapping[str, TableInfo]]],
        site: SubtaskContext,
    ) -> Shard:
        with self._lock:
            if (held := self._held.get((job_id, digest))) is None:
                held = self._held[job_id, digest] = _Held(self._folder / f"shard-{secrets.token_hex(8)}")
            held.used_at = time.monotonic()
        with held.building:
            if held.shard is None:
                held.shard = _build(*fetch(), held.folder, site)
                held.size = sum(file.stat().st_size for file in held.folder.glob("*"))
                self._make_room(held)
            return held.shard

    def drop(self, job_id: str) -> None:
        self._drop([key for key in self._held.copy() if key[0] == job_id])

    def _make_room(self, newest: _Held) -> None:
        room, excess = self._max_bytes - newest.size, []
        for key, held in sorted(self._held.copy().items(), key=lambda item: -item[1].used_at):
            if held.size and held is not newest and (room := room - held.size) < 0:
                excess.append(key)
        self._drop(excess)

    def _drop(self, keys: list[tuple[str, str]]) -> None:
        with self._lock:
            dropped = [self._held.pop(key) for key in keys if key in self._held]
        for held in dropped:
            # A task that is still reading it keeps its mapping.
            shutil.rmtree(held.folder, ignore_errors=True)


def _build(recipe: ShardRecipe, infos: Mapping[str, TableInfo], folder: Path, site: SubtaskContext) -> Shard:
    tables = {key: StoredTable(key, info, partial(site.storage.open, key)) for key, info in infos.items()}
    try:
        if isinstance(recipe.rows, StoredRows):
            write_features(recipe, tables, folder, site.monitor)
        return open_shard(recipe, folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
