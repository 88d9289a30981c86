"""The task of a batch prediction. Each span of rows is a subtask, and the results go into one Parquet file in order."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sqlalchemy import Connection

from measurefit.arrays import Floats
from measurefit.limits import Limits
from measurefit.model.batch_scoring import BatchScorer, Span, shares_of_top
from measurefit.model.file import read_model
from measurefit.model.monitoring.tally import Tally
from measurefit.model.trained import Model
from measurefit.service.resources.batch_predictions import PredictionFile
from measurefit.service.resources.datasets import Dataset
from measurefit.service.resources.jobs import BatchRequest, BatchResult, Job
from measurefit.service.runner.context import JobContext, Subtask, SubtaskContext
from measurefit.specification.predict_options import PredictOptions

if TYPE_CHECKING:
    # A child process has no service, and need not import one.
    from measurefit.service.service import Service

TIME_LIMIT_SECONDS = 24 * 3600.0
"""Scoring has no best result so far to stop at. This only bounds a job that is stuck."""
PROGRESS_OF_SUBTASKS = 0.95
"""The rest of a job is storing its file."""


@dataclass(frozen=True)
class BatchInput:
    """What every span shares. A worker gets it once."""

    model_file: bytes
    dataset: Dataset
    limits: Limits

    @cached_property
    def model(self) -> Model:
        return read_model(self.model_file, self.limits)


class SpanWork(NamedTuple):
    input: BatchInput
    span: Span
    options: PredictOptions

    def scorer(self, context: SubtaskContext) -> BatchScorer:
        return BatchScorer(self.input.model, self.input.dataset.table(context.storage), self.options)


@dataclass(frozen=True)
class BatchOutput:
    file: PredictionFile
    result: BatchResult

    @property
    def model_id(self) -> str:
        return self.file.model_id

    def save(self, connection: Connection) -> None:
        self.file.insert(connection, self.result)


@dataclass(frozen=True)
class BatchPredictionTask:
    input: BatchInput
    options: PredictOptions
    file: PredictionFile
    posted_at: datetime
    """The default `as_of`, so that every span and every try counts ages to the same moment."""
    time_limit: float = TIME_LIMIT_SECONDS

    @classmethod
    def prepare(cls, job: Job, service: "Service") -> "BatchPredictionTask":
        assert isinstance(job.request, BatchRequest)
        assert job.model_id is not None
        dataset = service.datasets.get(job.request.dataset_id)
        _, model_file = service.models.file(job.model_id)
        file = service.batch_predictions.reserve(job.id, job.model_id, dataset.id, 2 * TIME_LIMIT_SECONDS)
        batch_input = BatchInput(model_file, dataset, service.settings.limits)
        return cls(batch_input, job.request.options(), file, job.created_at)

    def run(self, context: JobContext) -> BatchOutput:
        model, dataset = self.input.model, self.input.dataset
        options = self.options.model_copy(update={"as_of": model.pinned_as_of(self.options.as_of, self.posted_at)})
        spans = BatchScorer(model, dataset.table(context.storage), options).spans()
        works = [SpanWork(self.input, span, options) for span in spans]
        ranking_share = 0.0
        if options.top_k is not None and len(spans) > 1:
            ranking_share = PROGRESS_OF_SUBTASKS / 2
            best_scores = _run_pass(context, "ranking", top_scores, works, 0, ranking_share)
            works = _with_own_top_k(works, shares_of_top(best_scores, options.top_k))

        path = context.folder / "predictions.parquet"
        scored = _run_pass(context, "scoring", score_span, works, ranking_share, PROGRESS_OF_SUBTASKS)
        tally = _write_parquet(scored, path)
        context.monitor.check()
        context.storage.put(self.file.key, path)
        result = BatchResult.of(context.job_id, dataset.rows, options.as_of, model.warnings(tally))
        return BatchOutput(self.file, result)

    def clean_up(self, service: "Service") -> None:
        service.batch_predictions.release(self.file)


def _run_pass(
    context: JobContext, stage: str, subtask: Subtask, works: list[SpanWork], start: float, end: float
) -> Iterator[Any]:
    """Yield the subtask's result for each span, while the job's progress goes from `start` to `end`."""
    for done, result in enumerate(context.run_subtasks(context, subtask, works), start=1):
        yield result
        context.monitor.report(stage, start + (end - start) * done / len(works))


def _with_own_top_k(works: list[SpanWork], counts: Iterable[int]) -> list[SpanWork]:
    """Have each span flag as many rows as it holds of the dataset's top k."""
    return [
        work._replace(options=work.options.model_copy(update={"top_k": count}))
        for work, count in zip(works, counts, strict=True)
    ]


def _write_parquet(scored: Iterable[tuple[bytes, Tally]], path: Path) -> Tally:
    total, writer = Tally(), None
    with ExitStack() as stack:
        for stream, tally in scored:
            rows = pa.ipc.open_stream(stream).read_all()
            writer = writer or stack.enter_context(pq.ParquetWriter(path, rows.schema, use_dictionary=["label"]))
            writer.write_table(rows)
            total += tally
    return total


def top_scores(context: SubtaskContext, work: SpanWork) -> Floats:
    """The span's `top_k` highest scores, highest first."""
    scorer = work._replace(options=PredictOptions(as_of=work.options.as_of)).scorer(context)
    scores = scorer.predictions(work.span, context.monitor).scores[0]
    return np.sort(scores)[::-1][: work.options.top_k]


def score_span(context: SubtaskContext, work: SpanWork) -> tuple[bytes, Tally]:
    """The span's predictions as an Arrow stream, and their tally."""
    scorer = work.scorer(context)
    predictions = scorer.predictions(work.span, context.monitor)
    rows, stream = scorer.arrow(predictions), pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, rows.schema) as writer:
        writer.write_batch(rows)
    return stream.getvalue().to_pybytes(), predictions.tally
