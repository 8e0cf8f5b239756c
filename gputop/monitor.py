"""The one sampling loop: from a source, through history and the rules, to what the views show."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gputop.findings import diagnose
from gputop.findings.limits import Limits
from gputop.history import History
from gputop.model import Snapshot
from gputop.sources import Sample, Source

PATIENCE_SECONDS = 0.4  # how long a slow GPU may keep the others from being shown


class Observation(NamedTuple):
    """One host's newest snapshot, with its findings, and the history that ends in it."""

    snapshot: Snapshot
    history: History


class Monitor:
    def __init__(self, source: Source, limits: Limits, interval: float) -> None:
        self.source = source
        self.interval = interval
        self._limits = limits
        self._latest: dict[str, tuple[Sample, Observation]] = {}

    def observe(self, patience: float) -> list[Observation]:
        self._latest = {
            sample.snapshot.host: (sample, self._observation(sample)) for sample in self.source.read(patience)
        }
        return [observation for _, observation in self._latest.values()]

    def watch(self, first_patience: float = PATIENCE_SECONDS) -> Iterator[list[Observation]]:
        """Observations at a steady pace. Rounds that were missed are not made up for."""
        patience, due = first_patience, time.monotonic()
        while True:
            yield self.observe(patience)
            patience, now = PATIENCE_SECONDS, time.monotonic()
            due = due + self.interval if due + 1.5 * self.interval > now else now + self.interval
            time.sleep(max(due - now, 0))

    def _observation(self, sample: Sample) -> Observation:
        snapshot = sample.snapshot
        before, earlier = self._latest.get(snapshot.host, (None, None))
        if earlier and sample is before:
            return earlier
        history = (earlier.history if earlier else History(self.interval)).extended(snapshot)
        if not sample.diagnosed:
            snapshot = replace(snapshot, findings=diagnose(snapshot, history, self._limits))
        return Observation(snapshot, history)
