"""Fits that run side by side as threads, and share their rounds."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

Q = TypeVar("Q")
A = TypeVar("A")
R = TypeVar("R")

FITS_AT_ONCE = 6
"""The folds of one class and its final fit. Each holds its solver's memory in the runner."""


class Lockstep(Generic[Q, A]):
    """Holds each question until every running fit has asked one, and then has them all answered together."""

    def __init__(self, answer_all: Callable[[list[Q]], list[A]]) -> None:
        self._answer_all = answer_all
        self._changed = threading.Condition()
        self._waiting: list[tuple[Q, Future[A]]] = []
        self._unfinished = 0
        self._failure: BaseException | None = None

    def ask(self, question: Q) -> A:
        answer: Future[A] = Future()
        with self._changed:
            if self._failure is not None:
                raise self._failure
            self._waiting.append((question, answer))
            self._changed.notify()
        return answer.result()

    def run(self, fits: Sequence[Callable[[], R]]) -> list[R]:
        """The fits' results. After a failure nothing is left running."""
        self._unfinished = len(fits)
        with ThreadPoolExecutor(FITS_AT_ONCE, "fit") as pool:
            results = [pool.submit(fit) for fit in fits]
            for result in results:
                result.add_done_callback(self._finished)
            try:
                while asked := self._gather():
                    answers = self._answer_all([question for question, _ in asked])
                    self._waiting = []
                    for (_, future), answer in zip(asked, answers, strict=True):
                        future.set_result(answer)
            except BaseException as error:
                with self._changed:
                    self._failure = error
                    for _, future in self._waiting:
                        future.set_exception(error)
                pool.shutdown(cancel_futures=True)
                raise
        return [result.result() for result in results]

    def _gather(self) -> list[tuple[Q, Future[A]]]:
        with self._changed:
            self._changed.wait_for(lambda: self._failure or len(self._waiting) >= min(self._unfinished, FITS_AT_ONCE))
            if self._failure is not None:
                raise self._failure
            return self._waiting

    def _finished(self, result: Future[R]) -> None:
        with self._changed:
            self._unfinished -= 1
            if not result.cancelled():
                self._failure = self._failure or result.exception()
            self._changed.notify()
