"""The job that scores a dataset: its spans are subtasks, and their rows go into one Parquet file in order."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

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
from measurefit.service.service import Service
from measurefit.specification.predict_options import PredictOptions

TIME_LIMIT_SECONDS = 24 * 3600.0
"""Scoring has no best result so far to stop at. This only bounds a job that is stuck."""


@dataclass(frozen=True)
class Subject:
    """What every span shares. A worker gets it once."""

    model_file: bytes
    dataset: Dataset
    limits: Limits

    @cached_property
    def model(self) -> Model:
        return read_model(self.model_file, self.limits)


class BatchSpan(NamedTuple):
    subject: Subject
    span: Span
    rule: PredictOptions

    def bulk(self, context: SubtaskContext) -> BatchScorer:
        return BatchScorer(self.subject.model, self.subject.dataset.table(context.storage), self.rule)


@dataclass(frozen=True)
class BatchOutput:
    file: PredictionFile
    result: BatchResult

    @property
    def model_id(self) -> str:
        return self.file.model_id

    def keep(self, connection: Connection) -> None:
        self.file.insert(connection, self.result)


@dataclass(frozen=True)
class BatchPredictionTask:
    subject: Subject
    rule: PredictOptions
    file: PredictionFile
    posted_at: datetime
    """The default `as_of`, so that every span and every try counts ages to the same moment."""
    time_limit: float = TIME_LIMIT_SECONDS

    @classmethod
    def prepare(cls, job: Job, service: Service) -> "BatchPredictionTask":
        assert isinstance(job.request, BatchRequest)
        assert job.model_id is not None
        dataset, (_, model_file) = service.datasets.get(job.request.dataset_id), service.models.file(job.model_id)
        file = service.batch_predictions.reserve(job.id, job.model_id, dataset.id, 2 * TIME_LIMIT_SECONDS)
        return cls(Subject(model_file, dataset, service.settings.limits), job.request.rule(), file, job.created_at)

    def perform(self, context: JobContext) -> BatchOutput:
        dataset, top_k, path = self.subject.dataset, self.rule.top_k, context.folder / "predictions.parquet"
        model = self.subject.model
        rule = self.rule.model_copy(update={"as_of": model.pinned_as_of(self.rule.as_of, self.posted_at)})
        spans = BatchScorer(model, dataset.table(context.storage), rule).spans()
        parts, done = [BatchSpan(self.subject, span, rule) for span in spans], count(1)

        def each(stage: str, subtask: Subtask) -> Iterator[Any]:
            for result in context.run_subtasks(context, subtask, parts):
                yield result
                context.monitor.report(stage, 0.95 * next(done) / (len(spans) * passes))

        passes = 2 if top_k is not None and len(spans) > 1 else 1
        if top_k is not None and passes == 2:
            shares = shares_of_top(each("ranking", top_scores), top_k)
            rules = (rule.model_copy(update={"top_k": share}) for share in shares)
            parts = [part._replace(rule=own) for part, own in zip(parts, rules, strict=True)]

        tally = Tally()
        with ExitStack() as stack:
            writer = None
            for data, counted in each("scoring", score_part):
                rows = pa.ipc.open_stream(data).read_all()
                writer = writer or stack.enter_context(pq.ParquetWriter(path, rows.schema, use_dictionary=["label"]))
                writer.write_table(rows)
                tally += counted
        context.monitor.check()
        context.storage.put(self.file.key, path)
        return BatchOutput(self.file, BatchResult.of(context.job_id, dataset.rows, rule.as_of, model.warnings(tally)))

    def clean_up(self, service: Service) -> None:
        service.batch_predictions.release(self.file)


def top_scores(context: SubtaskContext, part: BatchSpan) -> Floats:
    scores = (
        replace(part.bulk(context), rule=PredictOptions(as_of=part.rule.as_of))
        .predictions(part.span, context.monitor)
        .scores[0]
    )
    return np.sort(scores)[::-1][: part.rule.top_k]


def score_part(context: SubtaskContext, part: BatchSpan) -> tuple[bytes, Tally]:
    """The span's rows as an Arrow stream, and their tally."""
    bulk = part.bulk(context)
    predictions = bulk.predictions(part.span, context.monitor)
    rows, stream = bulk.arrow(predictions), pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, rows.schema) as writer:
        writer.write_batch(rows)
    return stream.getvalue().to_pybytes(), predictions.tally
