"""A stored model, measured on a stored dataset. The answer is not kept: asking again gives the same."""

from measurefit.modeling.evaluation import Findings, evaluate
from measurefit.problems import InputError, LimitError, Notice, Record
from measurefit.service.service import Service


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
    try:
        findings = evaluate(own.model, table, service.settings.limits, rival.model if rival else None)
    except LimitError as error:
        # It is the stored table that is past a limit: this request is not too large.
        raise InputError(str(error)) from error
    seen = [
        Notice(code="trained_on", message=f"{each.id} was trained on this dataset, so its figures here are too good.")
        for each in (own, rival)
        if each is not None and service.models.get(each.id).dataset_id == dataset.id
    ]
    fields = dict(findings) | {"warnings": [*dict.fromkeys(seen), *findings.warnings]}
    return Evaluation(model_id=own.id, dataset_id=dataset.id, compare_with=rival.id if rival else None, **fields)
