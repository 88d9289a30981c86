"""All that comes before the first fit: the encoder, the validation plan and the shards."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from measurefit.encoding.encoder import Encoder
from measurefit.encoding.usable import check_magnitudes
from measurefit.evaluation.duplicates import find_duplicates
from measurefit.learn.executor import Monitor
from measurefit.learn.shards import Features
from measurefit.limits import Limits
from measurefit.problems import InputError, Notice
from measurefit.tables.batch import Batch
from measurefit.tables.labelled_rows import LabelledRows
from measurefit.tables.schema import Column
from measurefit.training.encoder_fitting import fit_encoder
from measurefit.training.leakage import leak_warnings
from measurefit.training.learner import Method, TrainingSetup
from measurefit.training.problem import TrainingProblem
from measurefit.training.sharding import ShardRecipe, cut_recipes, shards_by_size
from measurefit.training.validation.plan import Plan
from measurefit.training.validation.planning import make_plan

SMALL_CELLS = 2**22
"""A table of no more cells is read into memory, and encoded once."""
CELLS_IN = {"text": 50, "vector": 100}
"""About how many numbers a cell of each type comes to."""


@dataclass(frozen=True)
class PreparedData:
    problem: TrainingProblem
    encoder: Encoder
    plan: Plan
    sample: Batch
    """Random rows of the training table, as they were read."""
    setup: TrainingSetup
    warnings: list[Notice]


def prepare(
    problem: TrainingProblem, method: Method, limits: Limits, monitor: Monitor
) -> tuple[PreparedData, list[ShardRecipe]]:
    request, columns, labels = problem.request, problem.columns_read, problem.population.labels
    check_magnitudes(columns, request.params)
    cells = len(labels) * sum(CELLS_IN.get(column.type, 1) for column in columns)
    sources = [source.load(columns) if cells <= SMALL_CELLS else source for source in problem.sources]
    sample, sampled_rows = sources[0].sample(columns, request.seed)
    encoder, warnings = checked_encoder(problem, sources[0], sample, limits)
    encoded = set(encoder.column_names)
    columns = [column for column in columns if column.name in encoded]

    monitor.check()
    monitor.report("encoding", 0.03)
    plan = plan_with_duplicates(problem, sources, columns)
    features = encode_loaded(encoder, sources)
    sample_features = encoder.encode(sample, np.float32) if features is None else features.take(sampled_rows)
    warnings += leak_warnings(encoder, sample_features, labels[sampled_rows], problem.target.heads)
    setup = TrainingSetup(
        encoder=encoder,
        rows=len(labels),
        training_parts=plan.design.train,
        sample=sample_features,
        measure=problem.measure,
        limits=limits,
        seed=request.seed,
        training_sets=plan.design.training_sets(),
        in_time=plan.design.in_time,
        labels=problem.target.labels,
    )

    count = method.shard_count(request.params, setup, request.shards, shards_by_size(len(labels), cells))
    shards = cut_recipes(count, (sources, columns, encoder) if features is None else features, labels, plan.parts)
    return PreparedData(problem, encoder, plan, sample, setup, [*problem.warnings, *plan.warnings, *warnings]), shards


def checked_encoder(
    problem: TrainingProblem, source: LabelledRows, sample: Batch, limits: Limits
) -> tuple[Encoder, list[Notice]]:
    encoder, warnings = fit_encoder(source, sample, problem.columns, problem.request.params, problem.as_of)
    if not encoder.column_names:
        causes = " ".join(notice.message for notice in warnings[:3])
        raise InputError(f"No column varies enough to predict {problem.target.column!r} from. {causes}".strip())
    limits.enforce("max_sparse_features", encoder.sparse_width, "sparse features")
    return encoder, warnings


def plan_with_duplicates(problem: TrainingProblem, sources: list[LabelledRows], columns: list[Column]) -> Plan:
    def batches_of(some: Sequence[Column]) -> Iterator[Batch]:
        return chain.from_iterable(source.batches(some) for source in sources)

    duplicates = find_duplicates(batches_of, columns, problem.population.labels)
    return make_plan(problem.request.validation, problem.population, problem.request.seed, duplicates)


def encode_loaded(encoder: Encoder, sources: list[LabelledRows]) -> Features | None:
    """All rows, if they are in memory."""
    blocks = [encoder.encode(source.loaded, np.float32) for source in sources if source.loaded is not None]
    if not blocks:
        return None
    return blocks[0] if len(blocks) == 1 else Features.stack(blocks)
