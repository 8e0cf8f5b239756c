"""The one sampling loop: from a source, through history and the rules, to what the views show."""

import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gputop.findings.diagnosis import diagnose
from gputop.findings.growth import SLICES, memory_growth
from gputop.findings.rule import RuleSettings
from gputop.findings.speed.lasting import with_verdicts
from gputop.model import Gpu, Snapshot
from gputop.model.availability import with_free
from gputop.model.filters import Filters
from gputop.model.verdict import Verdict
from gputop.monitor.events import ChangeDetector, Event, told_once
from gputop.monitor.flicker import FlickerFilter
from gputop.monitor.stack_requests import StackRequests
from gputop.sources import SLOW_PART_SECONDS, Sample, Source
from gputop.trends import History
from gputop.trends.xids import with_xids

MOST_RECENT_EVENTS = 30
SECOND_LOOK_SECONDS = 0.5


class Observation(Struct, frozen=True):
    """One host's newest snapshot, with its findings, and the history that ends in it.

    `events` came with this snapshot. `recent_events` has earlier ones too, for a screen that skips snapshots, and the
    ends of jobs that are not told yet, since their endings are awaited.
    """

    snapshot: Snapshot
    history: History
    events: tuple[Event, ...] = ()
    recent_events: tuple[Event, ...] = ()
    failed_rules: tuple[str, ...] = ()
    is_recorded: bool = False
    """Whether its history goes on from a recorder's."""
    unfiltered: Snapshot | None = None
    scope: Filters = Filters()
    """What its source has already narrowed it to."""

    @property
    def whole_gpus(self) -> tuple[Gpu, ...]:
        """The GPUs that are shown, with the processes that a filter hides: those take a GPU all the same."""
        shown = {gpu.index for gpu in self.snapshot.gpus}
        return tuple(gpu for gpu in (self.unfiltered or self.snapshot).gpus if gpu.index in shown)

    @property
    def verdicts(self) -> list[Verdict]:
        """The verdicts on the snapshot's jobs, as far as they have been watched long enough."""
        return [current.verdict for job in self.snapshot.jobs if (current := self.history.verdict_of(job))]

    def filtered(self, filters: Filters) -> "Observation":
        if filters.is_empty:
            return self

        def shown(events: tuple[Event, ...]) -> tuple[Event, ...]:
            return tuple(event for event in events if event.passes(filters))

        events, recent = shown(self.events), shown(self.recent_events)
        snapshot, whole = filters.apply(self.snapshot), self.unfiltered or self.snapshot
        return replace(self, snapshot=snapshot, events=events, recent_events=recent, unfiltered=whole)


class HostMonitor:
    """Follows one host. With no `interval`, that between its first two snapshots is taken.

    With `steady`, findings do not flicker, at the price of coming and going a little late. `known` is the history
    of another monitor of the same host, to go on from.
    """

    def __init__(
        self, rules: RuleSettings, interval: float | None, *, steady: bool = True, known: History | None = None
    ) -> None:
        self.latest: Observation | None = None
        self.sample: Sample | None = None
        self._rules = rules
        self._steady = steady
        self._knows_pace = interval is not None
        self._history = History()
        self._changes = ChangeDetector()
        self._recent_events: deque[Event] = deque(maxlen=MOST_RECENT_EVENTS)
        self._earlier_ends = known.ended_jobs if known else ()
        self._known, self._is_recorded = known, known is not None
        self._set_pace(interval or 1)

    @property
    def samples_per_step(self) -> int:
        """How many snapshots go into one column of a chart."""
        return round(self._history.step_seconds / self._history.interval)

    def advance(self, sample: Sample) -> Observation:
        if self.latest and sample is self.sample:
            return replace(self.latest, events=())
        snapshot = sample.snapshot if sample.document else with_free(sample.snapshot)
        failed_rules: tuple[str, ...] = ()
        if not self._knows_pace and self._history.time is not None:
            self._knows_pace = True
            self._set_pace(max(snapshot.time.timestamp() - self._history.time, 1))
        if self._known:
            pace = self._history.interval, self._history.growth_window
            self._history, self._known = self._known.at_pace(*pace, snapshot.time.timestamp()), None
        if failed := [job for job in self._earlier_ends if job.has_just_failed(snapshot.time)]:
            snapshot = replace(snapshot, ended_jobs=(*failed, *snapshot.ended_jobs))
        history = with_verdicts(self._history.extended(snapshot))
        if self._is_recorded:
            snapshot = with_xids(snapshot, history.xids)
        if not sample.document:
            snapshot = history.with_idle_seconds(snapshot)
        if not sample.diagnosed:
            diagnosis = diagnose(snapshot, history, self._rules)
            found, failed_rules = diagnosis.findings, diagnosis.failed_rules
            snapshot = snapshot.with_findings(self._flicker_filter.apply(found, snapshot) if self._steady else found)
        self._history = history.with_findings_of(snapshot)
        events = self._changes.events_of(snapshot)
        self._recent_events += told_once(events)
        recent = (*self._recent_events, *self._changes.held_back)
        self.sample = sample
        whole = Observation(snapshot, self._history, events, recent, failed_rules, self._is_recorded)
        self.latest = replace(whole.filtered(sample.scope), scope=sample.scope)
        return self.latest

    def _set_pace(self, interval: float) -> None:
        window = max(self._rules.wait_of(memory_growth), SLICES * interval)
        self._history = replace(self._history, interval=interval, growth_window=window)
        self._flicker_filter = FlickerFilter(round(window / SLICES / interval))


class Monitor:
    """Follows all hosts of a source, each with a `HostMonitor`.

    With `stacks_when_stuck`, it asks the source for the stacks of each job that is stuck.
    """

    def __init__(
        self,
        source: Source,
        rules: RuleSettings,
        interval: float,
        *,
        steady: bool = True,
        known: History | None = None,
        stacks_when_stuck: bool = False,
    ) -> None:
        self.source = source
        self._stacks = StackRequests(source, when_stuck=stacks_when_stuck)
        self._interval = interval
        self._new_host = partial(
            HostMonitor, rules, interval if source.keeps_pace else None, steady=steady, known=known
        )
        self._hosts: dict[str, HostMonitor] = {}

    def observe(self, wait_seconds: float) -> list[Observation]:
        return self._follow(self.source.read(wait_seconds))

    def look_into(self, pid: int | None) -> None:
        """Has the coming snapshots carry the stacks of this pid's job, until the next call. Any thread may call it."""
        self._stacks.look_into(pid)

    def look_twice(self, observations: list[Observation], wait_seconds: float) -> list[Observation]:
        """Observes again if these leave a doubt.

        A first snapshot knows only the CPU time of a process's whole life, and may catch a job as it ends.
        """
        first = observations[0].snapshot
        if not self.source.is_this_machine or not (first.bystanders or any(p.ended for _, p in first.placements())):
            return observations
        time.sleep(SECOND_LOOK_SECONDS)
        return self.observe(wait_seconds)

    def watch(
        self, first_wait_seconds: float = SLOW_PART_SECONDS, wait_seconds: float = SLOW_PART_SECONDS
    ) -> Iterator[list[Observation]]:
        return map(self._follow, self.source.rounds(self._interval, first_wait_seconds, wait_seconds))

    def window(self, seconds: float, first_wait_seconds: float) -> Iterator[list[Observation]]:
        """Observes the coming seconds of a live source, or the last ones of a recording."""
        return map(self._follow, self.source.window(seconds, first_wait_seconds))

    def document_of(self, snapshot: Snapshot) -> Mapping[str, Any] | None:
        """Returns the JSON that a recorded snapshot was read from, which may have keys of a later release."""
        sample = self._hosts[snapshot.host].sample
        return sample.document if sample and sample.snapshot is snapshot else None

    def _follow(self, samples: Sequence[Sample]) -> list[Observation]:
        hosts = [sample.snapshot.host for sample in samples]
        present = {host: self._hosts.get(host) or self._new_host() for host in hosts}
        self._hosts = present if self.source.keeps_pace else self._hosts | present  # a recording gives one at a time
        observations = [self._hosts[host].advance(sample) for host, sample in zip(hosts, samples, strict=True)]
        if observations and self.source.is_this_machine:
            self._stacks.see(observations[0].snapshot, observations[0].history)
        return observations
