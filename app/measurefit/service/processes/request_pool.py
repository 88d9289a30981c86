"""A request's heavy work, in child processes: no file can then take the API's memory or its interpreter lock."""

import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from queue import Empty, LifoQueue
from typing import Any, NamedTuple, TypeVar

import structlog

from measurefit.limits import MIB
from measurefit.problems import LimitError
from measurefit.service.errors import Unavailable
from measurefit.service.processes.child_process import ChildDied, ChildProcess
from measurefit.service.processes.memory import MemoryLimitExceeded, enforce_memory_limit, resident_bytes
from measurefit.service.scratch import Scratch

T = TypeVar("T")

log = structlog.get_logger()

SMALL_BYTES = 16 * MIB
CALLS_AT_ONCE = 2
"""On small inputs, and as many again on large ones, so that the small never wait for the large."""
TICK_SECONDS = 0.05
PATIENCE_SECONDS = 0.3
"""How long a call waits for a busy process before it starts another, which takes longer than most calls."""
MOST_IDLE_BYTES = 512 * MIB


class Reply(NamedTuple):
    value: Any = None
    error: Exception | None = None


class RequestPool:
    """Calls run in the caller's own process until `start`: only a process that serves needs the protection."""

    def __init__(self, scratch: Scratch, max_memory: int) -> None:
        self._scratch, self._max_memory = scratch, max_memory
        self._turns = {is_small: threading.Semaphore(CALLS_AT_ONCE) for is_small in (True, False)}
        self._idle: LifoQueue[ChildProcess] = LifoQueue()
        self._endings: dict[ChildProcess, ExitStack] = {}
        self._starting: threading.Thread | None = None

    def start(self) -> None:
        if self._starting is None:
            self._starting = threading.Thread(target=self._call, args=(self._spawn(), os.getpid, ()), daemon=True)
            self._starting.start()

    def check(self) -> None:
        if self._starting is not None and self._starting.is_alive():
            raise Unavailable("The file readers are being loaded. Uploads wait until then.")

    def close(self) -> None:
        for child in list(self._endings):
            self._end(child)

    def run(self, size: int, function: Callable[..., T], *arguments: object) -> T:
        """A module-level `function`'s result or error. `size` is about how many bytes it reads."""
        if self._starting is None:
            return function(*arguments)
        self._starting.join()
        with self._turns[size <= SMALL_BYTES]:
            reply = self._call(self._take(), function, arguments)
        if reply.error is not None:
            raise reply.error
        value: T = reply.value
        return value

    def _call(self, child: ChildProcess, function: Callable[..., object], arguments: tuple[object, ...]) -> Reply:
        reply = None
        try:
            child.send((function, arguments))
            while not isinstance(reply := child.receive(TICK_SECONDS), Reply):
                enforce_memory_limit(child, self._max_memory, "request")
            return reply
        except MemoryLimitExceeded as excess:
            return Reply(error=LimitError(str(excess)))
        except ChildDied as death:
            if child not in self._endings:
                return Reply(error=Unavailable("The service is shutting down. Try again."))
            log.warning("request process ended", cause=str(death))
            return Reply(error=Unavailable(f"The request could not be carried out. {death}"))
        finally:
            if reply is not None and resident_bytes(child) <= MOST_IDLE_BYTES:
                self._idle.put(child)
            else:
                self._end(child)

    def _take(self) -> ChildProcess:
        with suppress(Empty):
            while not (child := self._idle.get(timeout=PATIENCE_SECONDS)).alive:
                self._end(child)
            return child
        return self._spawn()

    def _spawn(self) -> ChildProcess:
        with ExitStack() as stack:
            child = ChildProcess(
                stack.enter_context(self._scratch.folder()), "measurefit.service.processes.request_worker"
            )
            stack.callback(child.kill)
            self._endings[child] = stack.pop_all()
        return child

    def _end(self, child: ChildProcess) -> None:
        self._endings.pop(child, ExitStack()).close()
