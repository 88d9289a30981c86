"""Fits that run side by side as threads, and share their rounds."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

Q = TypeVar("Q")
A = TypeVar("A")
R = TypeVar("R")

FITS_AT_ONCE = 6
"""The folds of one class and its final fit. Each holds its solver's memory in the coordinator."""


class Lockstep(Generic[Q, A]):
    """Holds each request until every running fit has submitted one, and then runs them all as one batch."""

    def __init__(self, run_batch: Callable[[list[Q]], list[A]]) -> None:
        self._run_batch, self._lock = run_batch, threading.Lock()
        self._requests: list[Q] = []
        self._responses: Future[list[A]] = Future()
        """To the batch that is being gathered. After a failure it holds that failure for good."""
        self._unfinished = 0

    def run(self, fits: Sequence[Callable[[], R]]) -> list[R]:
        """The fits' results. After a failure nothing is left running."""
        self._unfinished = len(fits)
        with ThreadPoolExecutor(FITS_AT_ONCE, "fit") as pool:
            return list(pool.map(self._run_fit, fits))

    def submit(self, request: Q) -> A:
        with self._lock:
            responses, index = self._responses, len(self._requests)
            self._requests.append(request)
            self._run_batch_if_full()
        return responses.result()[index]

    def _run_fit(self, fit: Callable[[], R]) -> R:
        try:
            result = fit()
            with self._lock:
                self._unfinished -= 1
                self._run_batch_if_full()
            return result
        except BaseException as error:
            with self._lock:
                if not self._responses.done():
                    self._responses.set_exception(error)
            raise

    def _run_batch_if_full(self) -> None:
        if not self._responses.done() and 0 < len(self._requests) == min(self._unfinished, FITS_AT_ONCE):
            self._responses.set_result(self._run_batch(self._requests))
            self._requests, self._responses = [], Future()
