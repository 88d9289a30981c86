"""Paying at start for what the first request or job would otherwise pay for."""

import gc

from pydantic import BaseModel

from measurefit.limits import Limits
from measurefit.modeling.problem import Tables, check_request
from measurefit.problems import Record
from measurefit.service.example import example_csv
from measurefit.service.jobs import JobRequest
from measurefit.service.scratch import Scratch
from measurefit.tables.ingest import ingest
from measurefit.tables.schema import ReadOptions, Source
from measurefit.tables.stored import StoredTable


def rehearse(scratch: Scratch) -> None:
    """Read a table and check a job on it, storing nothing."""
    with scratch.folder() as folder:
        raw, typed = folder / "churn.csv", folder / "churn.parquet"
        raw.write_text(example_csv())
        info = ingest([Source(raw, raw.name)], ReadOptions(), Limits(), typed)
        request = JobRequest(dataset_id="example", target="churned")
        check_request(request, Tables(StoredTable("example", info, lambda: typed)), Limits())


def settle() -> None:
    """Call it once everything is imported."""
    _build(Record)
    # A full collection would otherwise walk every imported object, in the middle of some request.
    gc.collect()
    gc.freeze()


def _build(record: type[BaseModel]) -> None:
    """Records build their validators on first use, which is slow, and which two threads might do at once."""
    record.model_rebuild(raise_errors=False)
    for kind in record.__subclasses__():
        _build(kind)
