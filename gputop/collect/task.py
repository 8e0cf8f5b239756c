"""Runs calls that may never return."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

T = TypeVar("T")


class Worker:
    """A daemon thread that runs one call after another until the program ends, which is cheaper than a new one each."""

    def __init__(self) -> None:
        from queue import SimpleQueue

        self._calls: SimpleQueue[Callable[[], None]] = SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    def submit(self, call: Callable[[], None]) -> None:
        self._calls.put(call)

    def _serve(self) -> None:
        while True:
            self._calls.get()()


class Task(Generic[T]):
    """Runs a function on a daemon thread, so that a hang holds up neither the caller nor the exit.

    `concurrent.futures` would not do: it joins its threads when the interpreter ends.
    """

    def __init__(self, function: Callable[[], T], worker: Worker | None = None) -> None:
        self.started = time.monotonic()
        self.finished: float | None = None
        self._error: Exception | None = None
        self._running = threading.Lock()
        self._running.acquire()
        if worker:
            worker.submit(partial(self._run, function))
        else:
            threading.Thread(target=self._run, args=(function,), daemon=True).start()

    def _run(self, function: Callable[[], T]) -> None:
        try:
            self._value = function()
        except Exception as error:
            self._error = error
        self.finished = time.monotonic()
        self._running.release()

    def wait(self, deadline: float) -> bool:
        """Whether it has finished by the given reading of `time.monotonic`."""
        if self.finished is None and self._running.acquire(timeout=max(0, deadline - time.monotonic())):
            self._running.release()
        return self.finished is not None

    def join(self) -> T:
        """Waits for a function that cannot hang, and returns its result."""
        with self._running:
            return self.result()

    def is_stale(self, seconds: float) -> bool:
        """Whether it has finished, and was started at least so long ago."""
        return self.finished is not None and time.monotonic() - self.started >= seconds

    @property
    def has_failed(self) -> bool:
        return self._error is not None

    def result(self) -> T:
        """What the finished function returned or raised."""
        if self._error:
            raise self._error
        return self._value
