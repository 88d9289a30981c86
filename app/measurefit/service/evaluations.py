"""A stored model, measured on a stored dataset. The answer is not kept."""

from contextlib import suppress
from typing import NamedTuple

from measurefit.limits import Limits
from measurefit.modeling.evaluation import Findings, evaluate
from measurefit.modeling.moments import DateText
from measurefit.modeling.trained_rows import TrainedRows
from measurefit.problems import Notice, Record
from measurefit.service.datasets import Dataset
from measurefit.service.errors import NotFound
from measurefit.service.model_cache import LoadedModel
from measurefit.service.service import Service
from measurefit.service.storage import Storage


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


class Evaluation(Findings, _Subject):
    """How a model does on new rows."""


class _Candidate(NamedTuple):
    """A model, and what its training rows are known from."""

    loaded: LoadedModel
    hashes: bytes | None
    dataset: Dataset | None
    """Its training dataset, where no hashes were kept, as for a model of release 0.1.0."""

    @classmethod
    def load(cls, service: Service, name: str) -> "_Candidate":
        loaded, dataset = service.model_cache.load(name), None
        hashes = service.models.trained_rows(loaded.id)
        if hashes is None and (dataset_id := service.models.get(loaded.id).dataset_id):
            with suppress(NotFound):
                dataset = service.datasets.get(dataset_id)
        return cls(loaded, hashes, dataset)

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
) -> Findings:
    known = {each.loaded.id: each.trained_rows(storage, limits) for each in candidates}
    own, *rival = (each.loaded.model for each in candidates)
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
