"""A far source, whose answers come when they come."""

import threading
from abc import abstractmethod
from collections.abc import Sequence

from gputop.sources import Sample, Source


class BackgroundSource(Source):
    """Its threads call `announce`. Each of them gives up on silence by itself, and reports that as a sample."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.closed = threading.Event()
        self._news = threading.Condition()
        self._is_first = True

    @abstractmethod
    def newest(self) -> tuple[Sequence[Sample], bool]:
        """The samples so far, and whether every host has one."""

    def announce(self) -> None:
        with self._news:
            self._news.notify_all()

    def read(self, patience: float) -> Sequence[Sample]:
        if self._is_first:
            self._is_first = False
            with self._news:
                self._news.wait_for(lambda: self.newest()[1], None if patience >= self.timeout else patience)
        return self.newest()[0]

    def close(self) -> None:
        self.closed.set()
