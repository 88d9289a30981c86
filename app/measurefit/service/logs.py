"""Log lines on standard error: readable in a terminal, JSON anywhere else."""

import logging
import sys
from contextlib import suppress

import structlog
from structlog.typing import Processor


class _Writer(structlog.WriteLogger):
    """A line that cannot be written is dropped: a full disk must not fail the request or end the thread that logs."""

    def msg(self, message: str) -> None:
        with suppress(OSError):
            super().msg(message)

    debug = info = warning = error = critical = msg


def configure_logs(level: int = logging.INFO) -> None:
    # Plain tracebacks, because the rich ones print local variables: keys, and users' rows.
    render: list[Processor] = (
        [structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback, repr_native_str=True)]
        if sys.stderr.isatty()
        else [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    )
    structlog.configure(
        processors=[structlog.processors.add_log_level, structlog.processors.TimeStamper(fmt="iso"), *render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Writer(sys.stderr),
    )
