"""The one sampling loop: from a source, through history and the rules, to what the views show."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gputop.findings import diagnose
from gputop.findings.limits import Limits
from gputop.findings.steady import Steadiness
from gputop.findings.trends import SLICES
from gputop.history import History
from gputop.model import Snapshot
from gputop.sources import Sample, Source

PATIENCE_SECONDS = 0.4  # how long a slow GPU may keep the others from being shown


class Observation(NamedTuple):
    """One host's newest snapshot, with its findings, and the history that ends in it."""

    snapshot: Snapshot
    history: History


class _Host(NamedTuple):
    sample: Sample
    observation: Observation
    steadiness: Steadiness


class Monitor:
    """With `steady`, findings are kept from flickering, at the price of coming and going a little late."""

    def __init__(self, source: Source, limits: Limits, interval: float, *, steady: bool = True) -> None:
        self.source = source
        self.interval = interval
        self._limits = limits
        self._steady = steady
        self._hosts: dict[str, _Host] = {}

    def observe(self, patience: float) -> list[Observation]:
        self._hosts = {sample.snapshot.host: self._advance(sample) for sample in self.source.read(patience)}
        return [host.observation for host in self._hosts.values()]

    def watch(self, first_patience: float = PATIENCE_SECONDS) -> Iterator[list[Observation]]:
        """Observations at a steady pace. Rounds that were missed are not made up for."""
        patience, due = first_patience, time.monotonic()
        while True:
            yield self.observe(patience)
            patience, now = PATIENCE_SECONDS, time.monotonic()
            due = due + self.interval if due + 1.5 * self.interval > now else now + self.interval
            time.sleep(max(due - now, 0))

    def _advance(self, sample: Sample) -> _Host:
        snapshot, before = sample.snapshot, self._hosts.get(sample.snapshot.host)
        if before and sample is before.sample:
            return before
        window = max(self._limits.after_seconds["memory-growth"], SLICES * self.interval)
        history = (before.observation.history if before else History(self.interval, window)).extended(snapshot)
        steadiness = (
            before.steadiness if before and self._steady else Steadiness(round(window / SLICES / self.interval))
        )
        if not sample.diagnosed:
            snapshot = replace(snapshot, findings=steadiness.apply(diagnose(snapshot, history, self._limits), snapshot))
        return _Host(sample, Observation(snapshot, history), steadiness)
