"""A stored model, measured on a stored dataset. The answer is not kept."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from measurefit.evaluation.evaluate import EvaluationResult, evaluate
from measurefit.evaluation.trained_rows import TrainedRows
from measurefit.limits import Limits
from measurefit.model.trained import Model
from measurefit.problems import Notice, Record
from measurefit.service.errors import NotFound
from measurefit.service.resources.datasets import Dataset, Datasets
from measurefit.service.resources.jobs import JobRequest, Jobs
from measurefit.service.resources.model_cache import LoadedModel, ModelCache
from measurefit.service.resources.models import ModelRecord, Models
from measurefit.service.storage import Storage
from measurefit.specification.as_of import DateText


class EvaluationRequest(Record):
    dataset_id: str
    """New rows. Those with a label give the metrics, and all of them give the drift."""
    compare_with: str | None = None
    """The id or alias of another model for the same target."""
    as_of: DateText | None = None
    """The moment of scoring, for a model that was trained with a date as its `as_of`. By default it is now."""


class _EvaluationIds(Record):
    model_id: str
    dataset_id: str
    compare_with: str | None
    """The id of the model in `comparison`."""


class Evaluation(EvaluationResult, _EvaluationIds):
    """How a model does on new rows."""


class _EvaluatedModel(NamedTuple):
    """A model, and what its training rows are known from."""

    loaded: LoadedModel
    hashes: bytes | None
    dataset: Dataset | None
    """Its training dataset, where no hashes were kept, as for a model of release 0.1.0."""
    group_column: str | None
    """From its job, since a model of that release does not name its own."""

    def model(self) -> Model:
        model = self.loaded.model
        if self.group_column is None:
            return model
        validation = model.summary.validation.model_copy(update={"group_column": self.group_column})
        return replace(model, summary=model.summary.model_copy(update={"validation": validation}))

    def trained_rows(self, storage: Storage, limits: Limits) -> TrainedRows | None:
        if self.hashes is not None:
            return TrainedRows.from_bytes(self.hashes)
        return None if self.dataset is None else TrainedRows.of(self.loaded.model, self.dataset.table(storage), limits)


class Evaluations:
    def __init__(
        self, models: Models, cache: ModelCache, datasets: Datasets, jobs: Jobs, storage: Storage, limits: Limits
    ) -> None:
        self._models, self._cache, self._datasets, self._jobs = models, cache, datasets, jobs
        self._storage, self._limits = storage, limits

    def run(self, model_name: str, request: EvaluationRequest) -> Evaluation:
        models = [self._load(name) for name in (model_name, request.compare_with) if name is not None]
        dataset = self._datasets.get(request.dataset_id)
        used = [dataset, *(model.dataset for model in models if model.dataset is not None)]
        arguments = (models, dataset, request.as_of, self._storage, self._limits)
        result = self._datasets.run_in_child(used, _evaluate, *arguments)
        other_id = None if request.compare_with is None else models[1].loaded.id
        return Evaluation(model_id=models[0].loaded.id, dataset_id=dataset.id, compare_with=other_id, **dict(result))

    def _load(self, name: str) -> _EvaluatedModel:
        loaded = self._cache.load(name)
        if (hashes := self._models.trained_rows(loaded.id)) is not None:
            return _EvaluatedModel(loaded, hashes, None, None)
        record = self._models.get(loaded.id)
        return _EvaluatedModel(loaded, None, self._training_dataset(record), self._group_column(record))

    def _training_dataset(self, record: ModelRecord) -> Dataset | None:
        with suppress(NotFound):
            return self._datasets.get(record.dataset_id) if record.dataset_id else None
        return None

    def _group_column(self, record: ModelRecord) -> str | None:
        with suppress(NotFound):
            while record.source_model_id is not None:
                record = self._models.get(record.source_model_id)
            if record.job_id and isinstance(request := self._jobs.get(record.job_id).request, JobRequest):
                return request.validation.group_column
        return None


def _evaluate(
    models: list[_EvaluatedModel], dataset: Dataset, as_of: str | None, storage: Storage, limits: Limits
) -> EvaluationResult:
    rows_by_model = {each.loaded.id: each.trained_rows(storage, limits) for each in models}
    own, *other = (each.model() for each in models)
    trained_on = [rows for rows in rows_by_model.values() if rows is not None]
    result = evaluate(own, dataset.table(storage), limits, *other, as_of=as_of, trained_on=trained_on)
    unknown = [
        Notice(
            code="training_rows_unknown",
            message=f"The service does not know the rows that {model_id} was trained on. If any are in this dataset, "
            "its metrics are too good.",
        )
        for model_id, rows in rows_by_model.items()
        if rows is None and result.metrics
    ]
    return result.model_copy(update={"warnings": [*result.warnings, *unknown]})
