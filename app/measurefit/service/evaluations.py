"""A stored model, measured on a stored dataset. The answer is not kept: asking again gives the same."""

from measurefit.limits import Limits
from measurefit.modeling.evaluation import Findings, evaluate
from measurefit.problems import Notice, Record
from measurefit.service.model_cache import LoadedModel
from measurefit.service.service import Service
from measurefit.tables.stored import StoredTable


class EvaluationRequest(Record):
    dataset_id: str
    """Labelled rows that the model has not seen."""
    compare_with: str | None = None
    """The id or alias of another model for the same target."""


class _Subject(Record):
    model_id: str
    dataset_id: str
    compare_with: str | None
    """The id of the model in `comparison`."""


class Evaluation(Findings, _Subject):
    """How a model does on new rows."""


def evaluate_model(service: Service, name: str, request: EvaluationRequest) -> Evaluation:
    own, dataset = service.model_cache.load(name), service.datasets.get(request.dataset_id)
    rival = None if request.compare_with is None else service.model_cache.load(request.compare_with)
    table = dataset.table(service.storage)
    findings = service.datasets.work_on([dataset], _evaluate, own, rival, table, service.settings.limits)
    seen = [
        Notice(code="trained_on", message=f"{each.id} was trained on this dataset, so its figures here are too good.")
        for each in (own, rival)
        if each is not None and service.models.get(each.id).dataset_id == dataset.id
    ]
    fields = dict(findings) | {"warnings": [*dict.fromkeys(seen), *findings.warnings]}
    return Evaluation(model_id=own.id, dataset_id=dataset.id, compare_with=rival.id if rival else None, **fields)


def _evaluate(own: LoadedModel, rival: LoadedModel | None, table: StoredTable, limits: Limits) -> Findings:
    return evaluate(own.model, table, limits, rival.model if rival else None)
