"""Decides whose stacks a monitor that keeps running asks its source for."""

import threading

from gputop.collect.ownership import may_look_into
from gputop.collect.sampling_options import DETAILS_CORES, STUCK_CORES, StackRequest
from gputop.model import Snapshot
from gputop.model.filters import Filters
from gputop.sources import Source
from gputop.trends import History

STANDING_STILL = ("stuck", "waiting", "idle")


class StackRequests:
    """Asks for the job that is looked into, and with `when_stuck` for each that is stuck."""

    def __init__(self, source: Source, *, when_stuck: bool) -> None:
        self._source, self._when_stuck = source, when_stuck
        self._pid: int | None = None
        self._stuck: list[int] = []
        self._lock = threading.Lock()

    def look_into(self, pid: int | None) -> None:
        with self._lock:
            self._pid = pid
            self._ask()

    def see(self, snapshot: Snapshot, history: History) -> None:
        """Stacks may give a stuck job another verdict. They are asked for until it moves, or that would flicker."""
        stuck = []
        for job, current in history.jobs_judged(snapshot, *STANDING_STILL) if self._when_stuck else ():
            has_ranks = len(job.pids) > 1 and not job.lead.is_server  # those that wait in gloo sleep, and look idle
            verdicts = STANDING_STILL if job.lead.pid in self._stuck else ("stuck", "idle") if has_ranks else ("stuck",)
            if current.verdict.id in verdicts and may_look_into(job.lead, is_named=True):
                stuck.append(job.lead.pid)
        if stuck != self._stuck:
            with self._lock:
                self._stuck = stuck
                self._ask()

    def _ask(self) -> None:
        opened = [StackRequest(Filters(pids=[self._pid]), DETAILS_CORES, is_named=True)] if self._pid else []
        stuck = [StackRequest(Filters(pids=self._stuck), STUCK_CORES)] if self._stuck else []
        self._source.ask_for_stacks(opened + stuck)
