"""measurefit serve"""

import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

from measurefit.problems import InputError
from measurefit.service.logs import configure_logs
from measurefit.service.processes.start_up import rare_garbage_collection
from measurefit.service.runner.runner import Runner
from measurefit.service.service import open_service
from measurefit.service.settings import Settings, is_loopback, read_settings

if TYPE_CHECKING:
    from measurefit.api.server import Server

log = structlog.get_logger()


def serve(host: str, port: int, data_dir: Path | None) -> None:
    settings = read_settings(data_dir=data_dir)
    configure_logs()
    # The server raises the signal again once it has shut down. Leaving by an exception lets the jobs be handed over.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with listen(host, port, settings) as listener, open_server(settings) as server:
        log.info("listening", url=url_of(listener), docs=f"{url_of(listener)}/docs", data_dir=str(settings.data_dir))
        server.run([listener])


@contextmanager
def open_server(settings: Settings) -> Iterator["Server"]:
    """The API, and beside it a job runner unless a cluster does the training."""
    with ExitStack() as stack:
        service = stack.enter_context(open_service(settings))
        if settings.broker_url is None:
            service.checks["runner"] = stack.enter_context(Runner(service)).check
        service.request_pool.start()
        # Only now, so that the child processes load their libraries while this one loads FastAPI.
        with rare_garbage_collection():
            from measurefit.api.server import Server

            server = Server(service)
        yield server


def listen(host: str, port: int, settings: Settings) -> socket.socket:
    if not settings.has_keys and not is_loopback(host):
        raise InputError(
            f"Serving on {host!r} would let anyone on the network read and delete everything. "
            "Set MEASUREFIT_API_KEYS, or leave --host at 127.0.0.1."
        )
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port}: {error.strerror}. Change --host or --port.") from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"
