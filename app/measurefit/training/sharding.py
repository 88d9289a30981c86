"""Shards as recipes. Encoding is deterministic, so any node can make any shard from the stored table, and again."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from measurefit.arrays import Flags, Integers, SparseRows
from measurefit.encoding.encoder import Encoder
from measurefit.learn.executor import Executor, Monitor
from measurefit.learn.shards import Features, Shard
from measurefit.learn.threads import ThreadExecutor, side_by_side
from measurefit.tables.labelled_rows import LabelledRows, Table, kept_rows
from measurefit.tables.schema import Column
from measurefit.training.problem import Tables

ONE_SHARD_ROWS = 100_000
SHARD_CELLS = 2**26


class Segment(NamedTuple):
    table: str
    """Its key."""
    start: int
    labelled: Flags
    """For each row from `start` on."""


class StoredRows(NamedTuple):
    segments: list[Segment]
    columns: list[Column]
    encoder: Encoder


@dataclass(frozen=True)
class ShardRecipe:
    rows: Features | StoredRows
    """A small table is encoded once, and travels as it is."""
    labels: Integers
    parts: Integers
    first_row: int


OpenExecutor: TypeAlias = Callable[[Sequence[ShardRecipe], Monitor], AbstractContextManager[Executor]]


def shards_by_size(rows: int, cells: int) -> int:
    """One where whole fits are the better grain. Otherwise a power of two, which spreads evenly over workers."""
    if rows <= ONE_SHARD_ROWS and cells <= SHARD_CELLS:
        return 1
    return int(2 ** max(math.ceil(math.log2(cells / SHARD_CELLS)), 1))


def cut_recipes(
    count: int, rows: Features | tuple[Sequence[LabelledRows], list[Column], Encoder], labels: Integers, parts: Integers
) -> list[ShardRecipe]:
    edges = np.linspace(0, len(labels), min(count, len(labels)) + 1).astype(int).tolist()
    spans = list(pairwise(edges))
    contents: list[Any]
    if isinstance(rows, Features):
        contents = [rows] if len(spans) == 1 else [rows.take(np.arange(start, stop)) for start, stop in spans]
    else:
        sources, columns, encoder = rows
        contents = [StoredRows(segments, columns, encoder) for segments in segments_of(sources, spans)]
    return [ShardRecipe(c, labels[a:b], parts[a:b], a) for c, (a, b) in zip(contents, spans, strict=True)]


def segments_of(sources: Sequence[LabelledRows], spans: list[tuple[int, int]]) -> list[list[Segment]]:
    """For each span of labelled rows, where they lie in the tables."""
    segments: list[list[Segment]] = [[] for _ in spans]
    before = 0
    for source in sources:
        places = np.flatnonzero(source.labelled)
        for found, (start, stop) in zip(segments, spans, strict=True):
            if len(inside := places[max(start - before, 0) : max(stop - before, 0)]):
                found.append(Segment(source.table.key, int(inside[0]), source.labelled[inside[0] : inside[-1] + 1]))
        before += len(places)
    return segments


def write_features(recipe: ShardRecipe, tables: Mapping[str, Table], folder: Path, monitor: Monitor) -> None:
    """Encode a shard's stored rows into files in `folder`, a batch at a time."""
    assert isinstance(recipe.rows, StoredRows)
    (segments, columns, encoder), total, done, entries = recipe.rows, len(recipe.labels), 0, 0
    folder.mkdir(parents=True, exist_ok=True)
    # Written, not mapped: a full disk is then an error, where a mapped write would be a crash.
    with (
        (folder / "dense").open("wb") as dense,
        (folder / "starts").open("wb") as starts,
        (folder / "indices").open("wb") as indices,
        (folder / "values").open("wb") as values,
    ):
        starts.write(np.int64(0).tobytes())
        for key, start, labelled in segments:
            for batch in kept_rows(tables[key].batches(columns, start, start + len(labelled)), labelled):
                monitor.check()
                features = encoder.encode(batch, np.float32)
                for index, feature in enumerate(features.dense):
                    dense.seek(feature.itemsize * (index * total + done))
                    dense.write(feature.data)
                starts.write((features.sparse.starts[1:] + entries).data)
                indices.write(features.sparse.indices.data)
                values.write(features.sparse.values.data)
                done, entries = done + batch.rows, entries + len(features.sparse.indices)


def open_shard(recipe: ShardRecipe, folder: Path) -> Shard:
    """The shard of a recipe that holds its rows, or whose features have been written to `folder`."""

    def mapped(name: str, dtype: Any) -> Any:
        # Nothing writes to it, but a read-only array would make numba compile every loop a second time.
        return (
            np.asarray(np.memmap(folder / name, dtype, "r+")) if (folder / name).stat().st_size else np.empty(0, dtype)
        )

    features = recipe.rows
    if isinstance(features, StoredRows):
        blocks = mapped("starts", np.int64), mapped("indices", np.int32), mapped("values", np.float32)
        dense = mapped("dense", np.float32).reshape(features.encoder.dense_width, len(recipe.labels))
        features = Features(dense, SparseRows(*blocks, features.encoder.sparse_width))
    return Shard(features, recipe.labels, recipe.parts, recipe.first_row)


def local_executor(tables: Tables | None, folder: Path, threads: int) -> OpenExecutor:
    """Threads on this machine. Large shards are files in `folder`, which the caller removes."""
    by_key = {table.key: table for table in tables.by_role().values()} if tables else {}

    @contextmanager
    def open_executor(recipes: Sequence[ShardRecipe], monitor: Monitor) -> Iterator[Executor]:
        def build(recipe: ShardRecipe) -> Shard:
            if isinstance(recipe.rows, StoredRows):
                write_features(recipe, by_key, folder / str(recipe.first_row), monitor)
            return open_shard(recipe, folder / str(recipe.first_row))

        with ThreadPoolExecutor(threads, "fit") as threaded:
            pool = threaded if threads > 1 else None
            yield ThreadExecutor(side_by_side(pool, build, recipes), monitor, pool)

    return open_executor
