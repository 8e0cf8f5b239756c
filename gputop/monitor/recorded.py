"""A recording as an archive for the player."""

import os
import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from gputop.findings.rule import Limits
from gputop.formats import Unreadable
from gputop.formats.recordings.index import Index
from gputop.formats.recordings.reader import Recording
from gputop.model import Finding, Snapshot
from gputop.monitor import HostMonitor
from gputop.sources import Sample

FIRST_FEW = 8
POLL_SECONDS, REST_FACTOR = 0.5, 4


class RecordingArchive:
    def __init__(self, recording: Recording, limits: Limits) -> None:
        """Reads only what the first screen needs. Raises `Unreadable` if the recording has no snapshot."""
        if os.path.exists(recording.path) and not os.path.isfile(recording.path):
            raise Unreadable("the dashboard cannot go back in a pipe, so save it to a file first")
        self.is_reading = True
        self._path, self._file = recording.path, _file_at(recording.path)
        self._for_marks = HostMonitor(limits, interval=None)
        self._index = Index(recording, self._diagnose)
        self.marks = self._index.marks
        self._building = self._index.build(recording)
        if not list(islice(self._building, FIRST_FEW)):
            raise Unreadable(recording.why_empty)

    @property
    def hosts(self) -> Sequence[str]:
        return list(self._index.hosts)

    @property
    def span(self) -> tuple[float, float]:
        hosts = self._index.hosts.values()
        return min(host.times[0] for host in hosts), max(host.times[-1] for host in hosts)

    def times(self, host: str, moment: float) -> Sequence[float]:
        return self._index.hosts[host].times

    def load(self, host: str, moment: float) -> Sample | None:
        places = self._index.hosts[host]
        recorded = self._index.load(places, bisect_left(places.times, moment))
        return recorded and Sample(recorded.snapshot, diagnosed=recorded.document is not None)

    def read_on(self) -> Iterator[None]:
        """To the present end, and on while the file grows. A packed file must be read anew, and so less often."""
        for _ in self._building:
            pass
        self.is_reading, pause, growing = False, POLL_SECONDS, self._index
        while True:
            if (file := _file_at(self._path)) and file != self._file:
                if self._file is None or file.inode != self._file.inode or file.size < self._file.size:  # rotated
                    growing = Index(Recording(self._path), self._diagnose)
                began, self._file = time.monotonic(), file
                for _ in growing.build(Recording(self._path)):  # a line that is half written is no loss
                    pass
                if growing.hosts.keys() >= self._index.hosts.keys():
                    self._index, self.marks = growing, growing.marks
                pause = max(POLL_SECONDS, REST_FACTOR * (time.monotonic() - began))
            yield
            time.sleep(pause)

    def _diagnose(self, snapshot: Snapshot) -> tuple[Finding, ...]:
        return self._for_marks.advance(Sample(snapshot)).snapshot.findings


class _File(NamedTuple):
    inode: int
    size: int


def _file_at(path: str) -> _File | None:
    with suppress(OSError):
        status = os.stat(path)
        return _File(status.st_ino, status.st_size)
    return None
