"""The stored snapshots, by host and time."""

import math
import os
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress

from gputop.findings.source import unreadable
from gputop.formats import Unreadable
from gputop.formats.from_json import parse_snapshot
from gputop.sources import Sample, Source
from gputop.store.folder import LONGEST_FILE_SECONDS, OPEN_ENDING, Store, StoredFile
from gputop.store.readings import Readings
from gputop.store.sheets import read_sheet

LOOK_AGAIN_SECONDS = 2
FILES_KEPT, FILES_TRIED = 6, 24


class StoreArchive:
    """Only the files around the moment that is asked about are read. Hosts go by their folders."""

    def __init__(self, store: Store) -> None:
        self.is_reading = False
        self.marks: list[float] = []
        self.span = 0.0, 0.0
        self._store = store
        self._files: dict[str, list[StoredFile]] = {}
        self._open: dict[tuple[str, int], Readings] = {}
        self._look()

    @property
    def hosts(self) -> Sequence[str]:
        return list(self._files)

    def read_on(self) -> Iterator[None]:
        """Finds where findings begin, and then follows the recorder."""
        files = (file for host in self.hosts for file in self._store.files(host, "jobs"))
        for start, path in sorted(files, reverse=True):
            if start >= self.span[0] - LONGEST_FILE_SECONDS and (sheet := read_sheet(self._store, path)):
                self.marks = sorted({*self.marks, *sheet.marks}) if sheet.marks else self.marks
        while True:
            yield
            time.sleep(LOOK_AGAIN_SECONDS)
            self._look()

    def times(self, host: str, moment: float) -> Sequence[float]:
        """Those of its snapshots around that moment, with the last before it and the first after, if there are any."""
        return sorted({time for readings in self._around(host, moment) for time in readings.times})

    def load(self, host: str, moment: float) -> Sample | None:
        for readings in self._around(host, moment):
            number = bisect_left(readings.times, moment)
            if readings.times[number : number + 1] == [moment]:
                try:
                    snapshot, document = parse_snapshot(readings.document(number))
                except (ValueError, Unreadable):
                    self._store.damaged(readings.path)
                else:
                    return Sample(snapshot, diagnosed=True, document=document)
        return None

    def _around(self, host: str, moment: float) -> list[Readings]:
        """A file never crosses an hour, so only those that begin in the same hour as the last can overlap it."""
        files = self._files.get(host, [])
        place = bisect_right(files, moment, key=lambda file: file.start)
        found: list[Readings] = []
        for file in reversed(files[max(place - FILES_TRIED, 0) : place]):
            if len(found) > 1 and file.start // LONGEST_FILE_SECONDS < found[0].times[0] // LONGEST_FILE_SECONDS:
                break
            found += [readings] if (readings := self._read(file.path)).times else []
        later = (self._read(file.path) for file in files[place : place + FILES_TRIED])
        return found + [readings for readings in [next((each for each in later if each.times), None)] if readings]

    def _read(self, path: str) -> Readings:
        size = 0
        with suppress(OSError):
            size = os.stat(path).st_size if path.endswith(OPEN_ENDING) else 0
        readings = self._open.pop((path, size), None) or Readings(self._store, path)
        most = max(FILES_KEPT * len(self._files), FILES_TRIED + 1)
        self._open = dict([*list(self._open.items())[-most:], ((path, size), readings)])
        return readings

    def _look(self) -> None:
        found = {folder: self._store.files(folder, "readings") for folder in self._store.host_folders()}
        self._files = {folder: files for folder, files in found.items() if files}
        starts = [files[0].start for files in self._files.values()]
        ends = [time for host in self._files for time in self.times(host, math.inf)[-1:]]
        self.span = min(starts, default=0), max(ends or starts, default=0)


class Past(Source):
    """The store as it was at one moment, for all but the dashboard."""

    keeps_pace = False

    def __init__(self, store: Store, moment: float) -> None:
        self._store, self._archive, self._moment = store, StoreArchive(store), moment

    def read(self, wait_seconds: float) -> list[Sample]:
        """The last snapshot of each host at or before it."""
        samples = [sample for host in self._archive.hosts for sample in self._last(host, 0)]
        return samples or [self._nothing()]

    def window(self, seconds: float, first_wait_seconds: float) -> Iterator[list[Sample]]:
        """At least three snapshots, since a recorder takes them far apart."""
        samples = [sample for host in self._archive.hosts for sample in self._last(host, seconds)]
        return ([sample] for sample in samples or [self._nothing()])

    def rounds(self, interval: float, first_wait_seconds: float, wait_seconds: float) -> Iterator[list[Sample]]:
        """Every snapshot from that moment to the present end, a host at a time."""
        is_empty = True
        for host in self._archive.hosts:
            times = self._archive.times(host, self._moment)
            moment = max((time for time in times if time <= self._moment), default=min(times, default=None))
            while moment is not None:
                if sample := self._archive.load(host, moment):
                    is_empty = False
                    yield [sample]
                moment = next((time for time in self._archive.times(host, moment) if time > moment), None)
        if is_empty:
            yield [self._nothing()]

    def _last(self, host: str, seconds: float) -> list[Sample]:
        times = [time for time in self._archive.times(host, self._moment) if time <= self._moment]
        recent = [time for time in times if time >= times[-1] - seconds]
        chosen = times[-3:] if times and seconds and len(recent) < 3 and times[-1] - times[-3:][0] < 60 else recent
        return [sample for time in chosen if (sample := self._archive.load(host, time))]

    def _nothing(self) -> Sample:
        start = self._archive.span[0]
        began = f"; they begin at {time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(start))}" if start else ""
        fix = "Choose a later moment. Readings are kept for [store] keep_days, and `gputop jobs` goes further back."
        return Sample(unreadable(self._store.path, f"it has no readings from that moment{began}", fix), diagnosed=True)
