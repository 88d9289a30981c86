"""The last step of every process's start, which spares the first request or job a pause."""

import gc

from pydantic import BaseModel

from measurefit.problems import Record


def finish_warm_up() -> None:
    """Build the validators and freeze the heap. Call it once everything is imported."""
    _build_validators(Record)
    # A full collection would otherwise walk every imported object, in the middle of some request.
    gc.collect()
    gc.freeze()


def _build_validators(record: type[BaseModel]) -> None:
    """Records build their validators on first use, which is slow, and which two threads might do at once."""
    record.model_rebuild(raise_errors=False)
    for kind in record.__subclasses__():
        _build_validators(kind)
