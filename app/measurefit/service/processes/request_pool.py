"""A request's heavy work, in child processes: no file can then take the API's memory or its interpreter lock."""

import os
import pickle
import threading
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from queue import Empty, LifoQueue, SimpleQueue
from typing import Any, NamedTuple, TypeVar

import structlog

from measurefit.limits import MIB
from measurefit.problems import InputError, LimitError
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
SPAWN_AFTER_SECONDS = 0.3
"""How long a call waits for a busy process before it starts another, which takes longer than most calls."""
MAX_IDLE_BYTES = 512 * MIB


class Reply(NamedTuple):
    value: Any = None
    error: Exception | None = None


class RequestPool:
    """Calls run in the caller's own process until `start`: only a process that serves needs the protection."""

    def __init__(self, scratch: Scratch, max_memory: int, child_module: str) -> None:
        """`child_module.work` warms a child up, and then calls `answer_calls`."""
        self._scratch, self._max_memory, self._child_module = scratch, max_memory, child_module
        self._semaphores = {is_small: threading.Semaphore(CALLS_AT_ONCE) for is_small in (True, False)}
        self._idle: LifoQueue[ChildProcess] = LifoQueue()
        self._cleanups: dict[ChildProcess, ExitStack] = {}
        self._starting: threading.Thread | None = None

    def start(self) -> None:
        if self._starting is None:
            self._starting = threading.Thread(target=self._call, args=(self._spawn(), os.getpid, ()), daemon=True)
            self._starting.start()

    def check(self) -> None:
        if self._starting is not None and self._starting.is_alive():
            raise Unavailable("The file readers are being loaded. Uploads wait until then.")

    def close(self) -> None:
        for child in list(self._cleanups):
            self._retire(child)

    def run(self, size: int, function: Callable[..., T], *arguments: object) -> T:
        """Call a module-level function in a child, and return or raise as it does. It reads about `size` bytes."""
        if self._starting is None:
            return function(*arguments)
        self._starting.join()
        with self._semaphores[size <= SMALL_BYTES]:
            reply = self._call(self._idle_or_new_child(), function, arguments)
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
            if child not in self._cleanups:
                return Reply(error=Unavailable("The service is shutting down. Try again."))
            log.warning("request process ended", cause=str(death))
            return Reply(error=Unavailable(f"The request could not be carried out. {death}"))
        finally:
            if reply is not None and resident_bytes(child) <= MAX_IDLE_BYTES:
                self._idle.put(child)
            else:
                self._retire(child)

    def _idle_or_new_child(self) -> ChildProcess:
        with suppress(Empty):
            while not (child := self._idle.get(timeout=SPAWN_AFTER_SECONDS)).alive:
                self._retire(child)
            return child
        return self._spawn()

    def _spawn(self) -> ChildProcess:
        with ExitStack() as stack:
            child = ChildProcess(stack.enter_context(self._scratch.folder()), self._child_module)
            stack.callback(child.kill)
            self._cleanups[child] = stack.pop_all()
        return child

    def _retire(self, child: ChildProcess) -> None:
        self._cleanups.pop(child, ExitStack()).close()


def answer_calls(pool: Connection, inbox: SimpleQueue[bytes]) -> None:
    """The child's side: make one call after another."""
    while True:
        pool.send(_reply(inbox.get()))


def _reply(call: bytes) -> Reply:
    try:
        function, arguments = pickle.loads(call)
        return Reply(function(*arguments))
    except Exception as error:
        return Reply(error=_picklable(error))


def _picklable(error: Exception) -> Exception:
    """The error as an instance of a class that is sure to reach the parent."""
    if isinstance(error, OSError) and error.errno:
        return OSError(error.errno, os.strerror(error.errno))
    for kind in (LimitError, InputError, Unavailable, MemoryError):
        if isinstance(error, kind):
            return kind(str(error))
    return RuntimeError("".join(traceback.format_exception(error)))
