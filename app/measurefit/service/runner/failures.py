"""From an exception in a job's work to its outcome: the job fails with an error code, or is tried again."""

import errno

import structlog

from measurefit.problems import InputError
from measurefit.service.errors import NotFound, StorageFull, Unavailable
from measurefit.service.processes.memory import MemoryLimitExceeded
from measurefit.service.resources.jobs import JobError
from measurefit.service.runner.messages import Interrupted

log = structlog.get_logger()


class RemoteFailure(Exception):
    """A failure that happened in another process."""

    def __init__(self, failure: JobError | Interrupted) -> None:
        super().__init__(failure)
        self.failure = failure


def failure_of(error: Exception, job_id: str) -> JobError | Interrupted:
    match error:
        case RemoteFailure():
            return error.failure
        case InputError() | NotFound():
            return JobError(code="invalid_input", message=str(error))
        case StorageFull():
            return JobError(code="out_of_disk", message=str(error))
        case Unavailable():
            return Interrupted(str(error))
        case MemoryLimitExceeded():
            return JobError(code="out_of_memory", message=str(error))
        case MemoryError():
            message = "The job ran out of memory. Use fewer columns, or more shards."
            return JobError(code="out_of_memory", message=message)
        case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG):
            return JobError(code="out_of_disk", message="The job ran out of disk space under MEASUREFIT_DATA_DIR.")
        case OSError(errno=errno.EMFILE | errno.ENFILE | errno.EIO | errno.ESTALE):
            return Interrupted(f"The machine could not read or write a file: {error.strerror}.")
    log.error("job crashed", job_id=job_id, exc_info=error)
    message = f"The job hit a bug in measurefit ({type(error).__name__}). The service's log has the details."
    return JobError(code="internal", message=message)
