"""The entry point of a child process. Its arguments are the descriptor of its socket to its parent, and its module."""

import os
import signal
import sys
import threading
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue

from measurefit.service.processes.start_up import rare_garbage_collection


def main() -> None:
    # Ctrl-C and a service manager signal the whole group. The parent decides what becomes of the job.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # When the machine runs out of memory, Linux kills this process and not the API.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")

    parent = Connection(int(sys.argv[1]))
    inbox: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(parent, inbox), daemon=True).start()

    # Only now, so that the process does not outlive a parent that dies during the imports.
    with rare_garbage_collection():
        module = import_module(sys.argv[2])
    module.work(parent, inbox)


def _listen(parent: Connection, inbox: SimpleQueue[bytes]) -> None:
    try:
        while True:
            inbox.put(parent.recv_bytes())
    finally:
        os._exit(0)


main()
