"""A handle on one child process."""

import os
import signal
import subprocess
import sys
from multiprocessing import Pipe
from pathlib import Path

NICENESS = 5
"""Enough for predictions to come first, and not so much that any busy program starves a child."""


class ChildReady:
    """A child's message that it has nothing left to import or compile."""


class ChildDied(Exception):
    """A child process has ended. The message says how."""


class ChildProcess:
    def __init__(self, folder: Path, module: str) -> None:
        """Start a process that runs `module.work(parent, inbox)`, with `folder` for its temporary files."""
        self._socket, child_end = Pipe()
        # glibc gives threads up to eight heaps a core, and each keeps the most that it ever held.
        env = {"MALLOC_ARENA_MAX": str(os.cpu_count() or 1)} | os.environ | {"TMPDIR": str(folder)}
        with child_end:
            # -P keeps the working directory, which may hold anything, off the import path.
            command = [sys.executable, "-P", "-m", "measurefit.service.processes", str(child_end.fileno()), module]
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[child_end.fileno()], env=env)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def send(self, message: object) -> None:
        try:
            self._socket.send(message)
        except OSError:
            raise self._cause_of_death() from None

    def receive(self, seconds: float) -> object:
        """The next message, or None if none comes in time."""
        try:
            return self._socket.recv() if self._socket.poll(seconds) else None
        except (EOFError, OSError):
            raise self._cause_of_death() from None

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._socket.close()

    def _cause_of_death(self) -> ChildDied:
        self.kill()
        code = self._process.returncode
        if code == -signal.SIGKILL:
            return ChildDied("Its process was killed, which most often means that the machine ran out of memory.")
        return ChildDied(f"Its process ended with {f'signal {-code}' if code < 0 else f'status {code}'}.")
