"""A call that may never return."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Task(Generic[T]):
    """Runs a function on a daemon thread, so that a hang holds up neither the caller nor the exit.

    `concurrent.futures` would not do: it joins its threads when the interpreter ends.
    """

    def __init__(self, function: Callable[[], T]) -> None:
        self.started = time.monotonic()
        self.finished: float | None = None
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, args=(function,), daemon=True)
        self._thread.start()

    def _run(self, function: Callable[[], T]) -> None:
        try:
            self._value = function()
        except Exception as error:
            self._error = error
        self.finished = time.monotonic()

    def wait(self, deadline: float) -> bool:
        """Whether it has finished by the given reading of `time.monotonic`."""
        self._thread.join(max(0, deadline - time.monotonic()))
        return self.finished is not None

    @property
    def has_failed(self) -> bool:
        return self._error is not None

    def result(self) -> T:
        """What the finished function returned or raised."""
        if self._error:
            raise self._error
        return self._value
