"""Serving the API on a socket."""

import socket
import sys

import uvicorn

from measurefit.api.app import create_app
from measurefit.service.processes.start_up import finish_warm_up
from measurefit.service.service import Service

GRACE_SECONDS = 10


class Server(uvicorn.Server):
    def __init__(self, service: Service) -> None:
        config = uvicorn.Config(
            create_app(service),
            lifespan="off",
            ws="none",
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
        super().__init__(config)
        self._service = service

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        finish_warm_up()
        # A prediction waits this long, several times over, for the GIL that another request's thread holds.
        sys.setswitchinterval(0.001)
        await super().startup(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.closing.set()
        await super().shutdown(sockets)
