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
from measurefit.service.resources.datasets import Dataset
from measurefit.service.resources.jobs import JobRequest
from measurefit.service.resources.model_cache import LoadedModel
from measurefit.service.service import Service
from measurefit.service.storage import Storage
from measurefit.specification.as_of import DateText


class EvaluationRequest(Record):
    dataset_id: str
    """New rows. Those with a label give the metrics, and all of them give the drift."""
    compare_with: str | None = None
    """The id or alias of another model for the same target."""
    as_of: DateText | None = None
    """The moment of scoring, for a model that was trained with a date as its `as_of`. By default it is now."""


class _Subject(Record):
    model_id: str
    dataset_id: str
    compare_with: str | None
    """The id of the model in `comparison`."""


class Evaluation(EvaluationResult, _Subject):
    """How a model does on new rows."""


class _Candidate(NamedTuple):
    """A model, and what its training rows are known from."""

    loaded: LoadedModel
    hashes: bytes | None
    dataset: Dataset | None
    """Its training dataset, where no hashes were kept, as for a model of release 0.1.0."""
    group_column: str | None
    """From its job, since a model of that release does not name its own."""

    @classmethod
    def load(cls, service: Service, name: str) -> "_Candidate":
        loaded, dataset, group_column = service.model_cache.load(name), None, None
        if (hashes := service.models.trained_rows(loaded.id)) is None:
            record = service.models.get(loaded.id)
            with suppress(NotFound):
                dataset = service.datasets.get(record.dataset_id) if record.dataset_id else None
            with suppress(NotFound):
                while record.source_model_id is not None:
                    record = service.models.get(record.source_model_id)
                if record.job_id and isinstance(request := service.jobs.get(record.job_id).request, JobRequest):
                    group_column = request.validation.group_column
        return cls(loaded, hashes, dataset, group_column)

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


def evaluate_model(service: Service, name: str, request: EvaluationRequest) -> Evaluation:
    candidates = [_Candidate.load(service, each) for each in (name, request.compare_with) if each is not None]
    dataset = service.datasets.get(request.dataset_id)
    used = [dataset, *(each.dataset for each in candidates if each.dataset is not None)]
    arguments = (candidates, dataset, request.as_of, service.storage, service.settings.limits)
    findings = service.datasets.work_on(used, _evaluate, *arguments)
    own, *rival = (each.loaded.id for each in candidates)
    return Evaluation(model_id=own, dataset_id=dataset.id, compare_with=rival[0] if rival else None, **dict(findings))


def _evaluate(
    candidates: list[_Candidate], dataset: Dataset, as_of: str | None, storage: Storage, limits: Limits
) -> EvaluationResult:
    known = {each.loaded.id: each.trained_rows(storage, limits) for each in candidates}
    own, *rival = (each.model() for each in candidates)
    trained_on = [rows for rows in known.values() if rows is not None]
    findings = evaluate(own, dataset.table(storage), limits, *rival, as_of=as_of, trained_on=trained_on)
    unknown = [
        Notice(
            code="training_rows_unknown",
            message=f"The service does not know the rows that {model_id} was trained on. If any are in this dataset, "
            "its figures are too good.",
        )
        for model_id, rows in known.items()
        if rows is None and findings.metrics
    ]
    return findings.model_copy(update={"warnings": [*findings.warnings, *unknown]})
