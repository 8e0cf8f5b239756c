"""Writes observations to the store."""

import os
import time
import zlib
from collections.abc import Callable
from typing import NamedTuple

from gputop.formats.to_json import json_text
from gputop.monitor import Observation
from gputop.store.bookkeeper import Bookkeeper
from gputop.store.folder import LONGEST_FILE_SECONDS, Store
from gputop.store.handover import packed_history
from gputop.store.location import history_file
from gputop.store.readings import ReadingsWriter
from gputop.store.sheets import Sheet, packed

SAVE_SECONDS = 1.5


class Retention(NamedTuple):
    keep_days: float
    max_size: int


class HostWriter:
    """A live one saves as it goes. Any other writes each file once, under a name that follows from its content."""

    def __init__(self, store: Store, *, is_live: bool) -> None:
        self._store, self._is_live = store, is_live
        self._tag = os.urandom(4).hex()
        self._books = Bookkeeper()
        self._unsaved: list[Sheet] = []
        self._readings: ReadingsWriter | None = None
        self._time: float | None = None
        self.files_begun = 0

    def add(self, observation: Observation) -> None:
        """Raises `OSError` if the store cannot be written. Its jobs are counted all the same, and saved later."""
        snapshot, before = observation.snapshot, self._time
        self._time = now = snapshot.time.timestamp()
        if now == before:
            return
        self._unsaved += filter(None, [self._books.add(observation)])
        is_new_hour = before is None or now < before or now // LONGEST_FILE_SECONDS != before // LONGEST_FILE_SECONDS
        try:
            if self._readings is None or self._readings.is_full or is_new_hour:
                self._close_readings()
                self._readings = ReadingsWriter(self._store, snapshot.host, now, is_live=self._is_live)
                self.files_begun += 1
            self._readings.add(now, json_text(snapshot).encode())
        except OSError:
            if self._readings:
                self._readings.abandon()
            self._readings = None
            raise
        self._save_closed_sheets()

    def save(self) -> None:
        if self._readings:
            self._readings.sync()
        self._save_closed_sheets()
        if sheet := self._books.sheet():
            self._save_sheet(sheet)

    def close(self) -> None:
        self.save()
        self._close_readings()

    def _close_readings(self) -> None:
        readings, self._readings = self._readings, None
        if readings:
            readings.close()

    def _save_closed_sheets(self) -> None:
        while self._unsaved:
            self._save_sheet(self._unsaved[0])
            del self._unsaved[0]

    def _save_sheet(self, sheet: Sheet) -> None:
        content = packed(sheet)
        tag = self._tag if self._is_live else f"{zlib.crc32(content):08x}"
        self._store.replace(self._store.new_path(sheet.host, "jobs", sheet.start, tag), content)


class Recorder:
    """Keeps this machine's history. A store that cannot be written is reported once, and tried again each time."""

    def __init__(self, store: Store, retention: Retention, complain: Callable[[str], object]) -> None:
        self._store, self._retention, self._complain = store, retention, complain
        self._writer = HostWriter(store, is_live=True)
        self._clock_at_boot = time.time() - time.monotonic()
        self._saved_at = -SAVE_SECONDS
        self._pruned_at_file = 0
        self._is_failing = False

    def add(self, observation: Observation) -> None:
        try:
            self._prune_if_due()
            self._writer.add(observation)
            if time.monotonic() - self._saved_at >= SAVE_SECONDS or observation.events:
                self._writer.save()
                path = history_file(self._store.path, observation.snapshot.host)
                self._store.replace(path, packed_history(observation.history), is_precious=False)
                self._saved_at = time.monotonic()
        except OSError as error:
            if not self._is_failing:
                self._complain(
                    f"cannot write to {self._store.path}: {error.strerror}. Trying again with each snapshot."
                )
            self._is_failing = True
        else:
            self._is_failing = False

    def close(self) -> None:
        self._writer.close()

    def _prune_if_due(self) -> None:
        """With each new file. A clock that leaps ahead must not make everything look old."""
        if self._pruned_at_file <= self._writer.files_begun and not self._is_failing:
            self._pruned_at_file = self._writer.files_begun + 1
            self._store.prune(min(time.time(), self._clock_at_boot + time.monotonic()), *self._retention)
