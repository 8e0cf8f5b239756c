"""Plays a recording for the dashboard."""

import os
import threading
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise
from statistics import median

from gputop.findings.rule import Limits
from gputop.formats import Unreadable
from gputop.formats.recordings.index import HostIndex, Index
from gputop.formats.recordings.reader import Recording
from gputop.history import SAMPLES_PER_STEP
from gputop.model import Finding, Snapshot
from gputop.monitor import HostMonitor, Observation
from gputop.sources import Sample

SPEEDS = (0.25, 1, 4, 15, 60, 240, 900, 3600)
TICK_SECONDS, LONGEST_STILL_SECONDS = 0.25, 3
LEAD_IN = 80  # how many earlier snapshots are read after a jump, to fill the charts
FIRST_FEW, HEAD_START_SECONDS = 8, 0.25
ONE_ROUND_SECONDS, CLOCK_SKEW_SECONDS = 1, 10


class Player:
    """The dashboard's thread moves `now`, and `watch` follows on another."""

    def __init__(self, recording: Recording, limits: Limits) -> None:
        """Raises `Unreadable` if the recording has no snapshot."""
        self.is_playing = True
        self.is_reading = True
        self.speed: float = 1
        self._limits = limits
        self._for_marks = HostMonitor(limits, interval=None)
        self._index = Index(recording, self._diagnose)
        self._shown: dict[str, tuple[int, HostMonitor]] = {}
        self._moved = threading.Event()
        if os.path.exists(recording.path) and not os.path.isfile(recording.path):
            raise Unreadable("the dashboard cannot go back in a pipe, so save it to a file first")
        # The first screen needs only the first few snapshots. The rest are indexed once it is up.
        building = self._index.build()
        if not list(islice(building, FIRST_FEW)):
            raise Unreadable(recording.why_empty)
        self.now = self._opened_at = self.span[0]
        self._was_steered = False
        threading.Thread(target=self._index_the_rest, args=(building,), daemon=True).start()

    @property
    def span(self) -> tuple[float, float]:
        hosts = self._index.hosts.values()
        return min((s.times[0] for s in hosts), default=0), max((s.times[-1] for s in hosts), default=0)

    @property
    def marks(self) -> list[float]:
        return self._index.marks

    def toggle(self) -> None:
        """At the end, it starts again."""
        self.is_playing = not self.is_playing
        self.seek(self.span[0] if self.is_playing and self.now >= self.span[1] else self.now)

    def change_speed(self, steps: int) -> None:
        self.speed = SPEEDS[min(max(SPEEDS.index(self.speed) + steps, 0), len(SPEEDS) - 1)]

    def seek(self, moment: float) -> None:
        (start, end), self._was_steered = self.span, True
        self.now = min(max(moment, start), end)
        self._moved.set()

    def step(self, direction: int) -> None:
        """To the next or the last snapshot, of every host."""
        self.is_playing = False
        times = self._neighbours(direction)
        self.seek(max((t for t in times if direction < 0 or t < min(times) + ONE_ROUND_SECONDS), default=self.now))

    def jump_to_finding(self, direction: int) -> bool:
        number = bisect_right(self.marks, self.now) if direction > 0 else bisect_left(self.marks, self.now) - 1
        if exists := 0 <= number < len(self.marks):
            self.is_playing = False
            self.seek(self.marks[number])
        return exists

    def watch(self) -> Iterator[list[Observation]]:
        still_since = ticked = time.monotonic()
        while True:
            before = {host: number for host, (number, _) in self._shown.items()}
            yield [each for host, host_index in self._index.hosts.items() if (each := self._observe(host, host_index))]
            if before != {host: number for host, (number, _) in self._shown.items()}:
                still_since = time.monotonic()
            was_moved = self._moved.wait(TICK_SECONDS if self.is_playing or self.is_reading else None)
            self._moved.clear()
            elapsed, ticked = time.monotonic() - ticked, time.monotonic()
            if self.is_playing and not was_moved:
                is_in_a_gap = ticked - still_since > LONGEST_STILL_SECONDS / min(self.speed, 1)
                onward = min(self._neighbours(1), default=self.now) if is_in_a_gap else self.now
                self.now = min(max(self.now + elapsed * self.speed, onward), self.span[1])
                self.is_playing = self.is_reading or self.now < self.span[1]

    def _index_the_rest(self, building: Iterator[None]) -> None:
        time.sleep(HEAD_START_SECONDS)
        try:
            for _ in building:
                pass
        finally:
            if self.span[0] < self._opened_at and not self._was_steered:  # files were joined, the later one first
                self.now = self.span[0]
            self.is_reading = False
            self._moved.set()

    def _neighbours(self, direction: int) -> list[float]:
        places = (
            (host_index, bisect_right(host_index.times, self.now) - 1 + direction)
            for host_index in self._index.hosts.values()
        )
        return [host_index.times[number] for host_index, number in places if 0 <= number < len(host_index.times)]

    def _observe(self, host: str, host_index: HostIndex) -> Observation | None:
        if host_index.times[0] > self.now + CLOCK_SKEW_SECONDS:
            return None
        number = max(bisect_right(host_index.times, self.now) - 1, 0)
        last, monitor = self._shown.get(host, (-1, None))
        if monitor is None or number < last:
            gaps = [later - earlier for earlier, later in pairwise(host_index.times[:FIRST_FEW])]
            last, monitor = -1, HostMonitor(self._limits, round(median(gaps or [1]), 1) or 0.1)
        stride = 1 if number - last <= SAMPLES_PER_STEP else monitor.samples_per_step
        for each in reversed(range(number, last, -stride)[: max(LEAD_IN // len(self._index.hosts), 1)]):
            if recorded := self._index.load(host_index, each):
                monitor.advance(Sample(recorded.snapshot, diagnosed=recorded.document is not None))
        self._shown[host] = number, monitor
        silence = self.now - host_index.times[number]
        if monitor.latest and silence > 2 * monitor.latest.history.interval + CLOCK_SKEW_SECONDS:
            return _aged(monitor.latest, silence)
        return monitor.latest

    def _diagnose(self, snapshot: Snapshot) -> tuple[Finding, ...]:
        return self._for_marks.advance(Sample(snapshot)).snapshot.findings


def _aged(observation: Observation, seconds: float) -> Observation:
    """A host whose recording has paused or ended looks old, and so not free."""
    gpus = tuple(replace(gpu, reading_age_seconds=seconds) for gpu in observation.snapshot.gpus)
    return observation._replace(snapshot=replace(observation.snapshot, gpus=gpus))
