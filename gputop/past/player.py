"""Plays a recording, or the store, for the dashboard."""

import threading
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import Protocol

from msgspec.structs import replace

from gputop.base.log import log_failure
from gputop.findings.rule import RuleSettings
from gputop.model.availability import with_free, without_free
from gputop.monitor import HostMonitor, Observation
from gputop.sources import Sample
from gputop.trends import SAMPLES_PER_STEP

SPEEDS = (0.25, 1, 4, 15, 60, 240, 900, 3600)
TICK_SECONDS, LONGEST_STILL_SECONDS = 0.25, 3
LEAD_IN = 80  # how many earlier snapshots are read after a jump, to fill the charts
PACE_FROM, HEAD_START_SECONDS = 8, 0.25
ONE_ROUND_SECONDS, CLOCK_SKEW_SECONDS = 1, 10


class Archive(Protocol):
    """Snapshots by host and time, from a recording or from the store."""

    is_reading: bool
    """Whether the present end has yet to be reached."""
    marks: list[float]
    """The times at which a finding first appears."""

    @property
    def hosts(self) -> Sequence[str]: ...

    @property
    def span(self) -> tuple[float, float]: ...

    def times(self, host: str, moment: float) -> Sequence[float]:
        """Returns the times of the host's snapshots in order, and at least those next to that moment."""

    def load(self, host: str, moment: float) -> Sample | None: ...

    def read_on(self) -> Iterator[None]:
        """Runs on a thread of its own, for as long as more may come. It yields when the end may have moved."""


class Player:
    """Shows an archive as it was at the time `now`. With `at`, it opens there, paused.

    The dashboard's thread moves `now`, and `watch` follows on another.
    """

    def __init__(self, archive: Archive, rules: RuleSettings, at: float | None = None) -> None:
        self.archive = archive
        self.is_playing = at is None
        self.speed: float = 1
        self._rules = rules
        self._shown: dict[str, tuple[float, HostMonitor]] = {}
        self._moved = threading.Event()
        self._was_steered = at is not None
        # A moment after the end stays, so that the last snapshot is shown with its age.
        self.now = self._opened_at = archive.span[0] if at is None else max(at, archive.span[0])
        threading.Thread(target=self._read_on, daemon=True).start()

    @property
    def is_at_end(self) -> bool:
        """Whether all has been played. If it is still playing then, it shows what is added."""
        return self.now >= self.archive.span[1] and not self.archive.is_reading

    def toggle(self) -> None:
        """Plays or pauses. At the end, it starts again."""
        starts_again = self.is_at_end
        self.is_playing = starts_again or not self.is_playing
        self.seek(self.archive.span[0] if starts_again else self.now)

    def change_speed(self, steps: int) -> None:
        self.speed = SPEEDS[min(max(SPEEDS.index(self.speed) + steps, 0), len(SPEEDS) - 1)]

    def seek(self, moment: float) -> None:
        (start, end), self._was_steered = self.archive.span, True
        self.now = min(max(moment, start), end)
        self._moved.set()

    def go_to_end(self) -> None:
        self.is_playing = True
        self.seek(self.archive.span[1])

    def step(self, direction: int) -> None:
        """Goes to the next or the previous snapshot of every host."""
        self.is_playing = False
        times = self._neighbours(direction)
        self.seek(max((t for t in times if direction < 0 or t < min(times) + ONE_ROUND_SECONDS), default=self.now))

    def jump_to_finding(self, direction: int) -> bool:
        marks = self.archive.marks
        number = bisect_right(marks, self.now) if direction > 0 else bisect_left(marks, self.now) - 1
        if exists := 0 <= number < len(marks):
            self.is_playing = False
            self.seek(marks[number])
        return exists

    def watch(self) -> Iterator[list[Observation]]:
        still_since = ticked = time.monotonic()
        while True:
            before = self._positions()
            yield [each for host in self.archive.hosts if (each := self._observe(host))]
            if before != self._positions():
                still_since = time.monotonic()
            is_moving = self.archive.is_reading or (self.is_playing and not self.is_at_end)
            was_moved = self._moved.wait(TICK_SECONDS if is_moving else None)
            self._moved.clear()
            elapsed, ticked = time.monotonic() - ticked, time.monotonic()
            if self.is_playing and not was_moved:
                is_in_a_gap = ticked - still_since > LONGEST_STILL_SECONDS / min(self.speed, 1)
                onward = min(self._neighbours(1), default=self.now) if is_in_a_gap else self.now
                self.now = min(max(self.now + elapsed * self.speed, onward), self.archive.span[1])

    def _positions(self) -> dict[str, float]:
        return {host: moment for host, (moment, _) in self._shown.items()}

    def _read_on(self) -> None:
        time.sleep(HEAD_START_SECONDS)  # the first screen comes first
        span, was_at_end = self.archive.span, self.is_at_end
        try:
            for _ in self.archive.read_on():
                if self.archive.span[0] < self._opened_at and not self._was_steered:  # the later file was joined first
                    self.now = self._opened_at = self.archive.span[0]
                if was_at_end and self.is_playing and self.now >= span[1]:
                    self.now = self.archive.span[1]
                if (self.archive.span, self.is_at_end) != (span, was_at_end) or not self.is_playing:
                    self._moved.set()
                span, was_at_end = self.archive.span, self.is_at_end
        except Exception:
            log_failure("reading on")
        finally:
            self.archive.is_reading = False
            self._moved.set()

    def _neighbours(self, direction: int) -> list[float]:
        neighbours = []
        for host in self.archive.hosts:
            times = self.archive.times(host, self.now)
            if 0 <= (number := bisect_right(times, self.now) - 1 + direction) < len(times):
                neighbours.append(times[number])
        return neighbours

    def _observe(self, host: str) -> Observation | None:
        times = self.archive.times(host, self.now)
        if not times or times[0] > self.now + CLOCK_SKEW_SECONDS:
            return None
        number = max(bisect_right(times, self.now) - 1, 0)
        shown, monitor = self._shown.get(host, (None, None))
        if monitor is None or shown is None or times[number] < shown:
            gaps = [later - earlier for earlier, later in pairwise(times[:PACE_FROM])]
            shown, monitor = None, HostMonitor(self._rules, round(median(gaps or [1]), 1) or 0.1)
        last = -1 if shown is None else bisect_right(times, shown) - 1
        stride = 1 if number - last <= SAMPLES_PER_STEP else monitor.samples_per_step
        for each in reversed(range(number, last, -stride)[: max(LEAD_IN // len(self.archive.hosts), 1)]):
            if sample := self.archive.load(host, times[each]):
                monitor.advance(sample)
        self._shown[host] = times[number], monitor
        silence = self.now - times[number]
        if monitor.latest and silence > 2 * monitor.latest.history.interval + CLOCK_SKEW_SECONDS:
            return _aged(monitor.latest, silence)
        return monitor.latest


def _aged(observation: Observation, seconds: float) -> Observation:
    """Marks the readings as old, so that a host whose recording has paused or ended does not look free."""
    gpus = tuple(replace(without_free(gpu), reading_age_seconds=seconds) for gpu in observation.snapshot.gpus)
    return replace(observation, snapshot=with_free(replace(observation.snapshot, gpus=gpus)))
