"""The request and response bodies of /v1/models/{id}/predict. A child process may import this, so it has no FastAPI."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from measurefit.api.json_text import parse_json
from measurefit.limits import Limits
from measurefit.model.predictions import Predictions
from measurefit.problems import InputError, Record
from measurefit.service.resources.model_cache import LoadedModel
from measurefit.service.validation_messages import validated
from measurefit.specification.predict_options import PredictOptions
from measurefit.tables.schema import ReadOptions, SourceFile

MAX_WARNINGS_HEADER = 2000


class JsonRows(Record):
    rows: list[dict[str, Any]]
    """Raw values by column, as in the training file. Null is a missing value, and unused columns are ignored."""


class EncodedResponse(NamedTuple):
    """A response whose body is in a file."""

    rows: int
    headers: dict[str, str]


class PredictCall(NamedTuple):
    """A model and how to answer. In a child process the response may be of any size, and goes to the file `out`."""

    loaded: LoadedModel
    options: PredictOptions
    as_csv: bool

    def score_files(
        self, out: Path, sources: Sequence[SourceFile], read_options: ReadOptions, limits: Limits
    ) -> EncodedResponse:
        return self._write(out, self.loaded.model.predict_files(sources, read_options, limits, self.options))

    def score_json(self, out: Path, body: bytes) -> EncodedResponse:
        return self._write(out, self.loaded.model.predict_rows(parse_rows(body), self.options))

    def _write(self, out: Path, predictions: Predictions) -> EncodedResponse:
        model_id = self.loaded.id
        with out.open("wb") as file:
            file.writelines(predictions.csv() if self.as_csv else [as_json(model_id, predictions)])
            length = {"Content-Length": str(file.tell())}
        headers = csv_headers(model_id, predictions) if self.as_csv else {"Content-Type": "application/json"}
        return EncodedResponse(len(predictions), headers | length)


def parse_rows(body: bytes) -> list[dict[str, Any]]:
    parsed = parse_json(body)
    if type(parsed) is not dict:
        raise InputError('The body must be an object such as {"rows": [{"column": 1}]}. A JSON file needs ?filename=.')
    rows = parsed.get("rows")
    if len(parsed) == 1 and type(rows) is list and set(map(type, rows)) <= {dict}:
        return rows
    return validated(JsonRows, parsed).rows


def as_json(model_id: str, predictions: Predictions) -> bytes:
    warnings = [notice.model_dump() for notice in predictions.warnings]
    return orjson.dumps({"model_id": model_id, "predictions": predictions.records(), "warnings": warnings})


def csv_headers(model_id: str, predictions: Predictions) -> dict[str, str]:
    shown = [notice.model_dump() for notice in predictions.warnings]
    # JSON in ASCII is safe in a header, but proxies refuse a long one.
    while len(warnings := json.dumps(shown).replace("\x7f", "\\u007f")) > MAX_WARNINGS_HEADER:
        rest = f"Ask for JSON to see all {len(predictions.warnings)} warnings."
        shown = [*shown[: (len(shown) - 1) // 2], {"code": "more_warnings", "message": rest}]
    return {"Content-Type": "text/csv; charset=utf-8", "Measurefit-Model": model_id, "Measurefit-Warnings": warnings}
