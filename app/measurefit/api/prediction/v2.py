"""The request and response bodies of /v2/models/{id}/infer. A child process may import this, so it has no FastAPI."""

import re
from dataclasses import dataclass
from typing import Any, Self

import orjson
from pydantic import BaseModel
from pydantic_core import from_json

from measurefit.api.prediction.tensors import Attachment, InputTensor, columns_of, outputs_of
from measurefit.problems import InputError
from measurefit.service.resources.model_cache import LoadedModel
from measurefit.service.validation_messages import validated
from measurefit.specification.predict_options import PredictOptions


class RequestedOutput(BaseModel):
    name: str


class InferenceRequest(BaseModel):
    """Clients add fields and parameters of their own, so unknown ones are ignored."""

    id: str | None = None
    parameters: dict[str, Any] | None = None
    inputs: list[InputTensor]
    outputs: list[RequestedOutput] | None = None


@dataclass(frozen=True)
class InferenceCall:
    request: InferenceRequest
    columns: dict[str, list[Any]]
    options: PredictOptions

    @classmethod
    def read(cls, body: bytes, json_length: str | None) -> Self:
        request, attachment = _parse(body, json_length)
        given = {key: value for key, value in (request.parameters or {}).items() if key in PredictOptions.model_fields}
        return cls(request, columns_of(request.inputs, attachment), validated(PredictOptions, given))

    @property
    def rows(self) -> int:
        return self.request.inputs[0].shape[0] if self.request.inputs else 0

    def respond(self, name: str, loaded: LoadedModel) -> bytes:
        batch = loaded.model.reader.read_columns(self.columns, self.rows)
        predictions = loaded.model.predict_batches([(batch, [])], self.options)
        outputs = outputs_of(predictions)
        wanted = [output.name for output in self.request.outputs or []] or outputs
        if unknown := [each for each in wanted if each not in outputs]:
            raise InputError(f"There is no output {unknown[0][:80]!r}. The outputs are {', '.join(outputs)}.")
        # A parameter may not be a list.
        parameters = {"warnings": orjson.dumps([notice.model_dump() for notice in predictions.warnings]).decode()}
        head = {"model_name": name, "model_version": loaded.id, "id": self.request.id or "", "parameters": parameters}
        return orjson.dumps({**head, "outputs": [outputs[each] for each in dict.fromkeys(wanted)]})


def read_and_respond(body: bytes, json_length: str | None, name: str, loaded: LoadedModel) -> tuple[int, bytes]:
    """The count of rows, and the response."""
    inference = InferenceCall.read(body, json_length)
    return inference.rows, inference.respond(name, loaded)


def _parse(body: bytes, json_length: str | None) -> tuple[InferenceRequest, Attachment]:
    if json_length is not None and not re.fullmatch("[0-9]{1,18}", json_length):
        raise InputError("Inference-Header-Content-Length must be a number of bytes.")
    end = int(json_length or len(body))
    try:
        # Clients write NaN for a missing value in a tensor of floats, which orjson refuses.
        parsed = from_json(body[:end])
    except ValueError as error:
        raise InputError(f"The body is not valid JSON: {error}.") from None
    return validated(InferenceRequest, parsed), Attachment(body[end:])
