"""`gputop why` for jobs that have ended."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress

from gputop.base.errors import StoreError
from gputop.base.messages import complain
from gputop.base.units import DAY
from gputop.cli import status
from gputop.cli.options import SharedOptions
from gputop.cli.result import Result
from gputop.cli.sources import open_job_history
from gputop.collect.proc.procfs import host_name, is_gone
from gputop.config import Config
from gputop.findings.wording import who_all
from gputop.logs.endings import TAIL_BYTES, Log, ending_of, restored_lines
from gputop.logs.saved import STANDARD_INPUT, UnreadableLog, end_of
from gputop.model import EndedJob, Ending, Snapshot
from gputop.model.filters import Filters
from gputop.output.endings import ending_text, endings_document
from gputop.output.text import Style
from gputop.past.accounts.history import JobHistory
from gputop.past.accounts.jobs import JobSummary

NAMED_SECONDS = 7 * DAY
"""How far back a job is sought by its name."""


class Endings(Result, frozen=True):
    """How jobs ended. `name` is the job's, where that is known."""

    endings: Sequence[Ending]
    name: str | None = None

    def documents(self) -> list[object]:
        return [endings_document(self.endings)]

    def text(self, style: Style) -> str:
        return "\n\n".join(ending_text(ending, style, self.name) for ending in self.endings)


def endings_in(paths: Sequence[str]) -> Endings:
    """Judges each log by itself. One that cannot be read gets a line on standard error."""
    endings = []
    for path in paths:
        try:
            lines = restored_lines(end_of(path, TAIL_BYTES))
        except UnreadableLog as error:
            complain(error)
        else:
            name = None if path == STANDARD_INPUT else path.encode(errors="replace").decode()
            endings.append(ending_of([Log(name, lines)]))
    return Endings(endings, status=status.OK if len(endings) == len(paths) else status.UNREADABLE)


def ending_of_past_job(
    filters: Filters, snapshots: Sequence[Snapshot], options: SharedOptions, config: Config
) -> Endings | None:
    """Answers for the last job of that pid or name to have ended, from these snapshots or else from the store."""
    jobs: list[EndedJob | JobSummary] = [
        job
        for snapshot in snapshots
        for job in sorted(filters.apply(snapshot).ended_jobs, key=lambda job: job.time, reverse=True)
        if job.ending and filters.shows_name(job.name, job.title)
    ]
    if not jobs and options.is_this_machine and all(map(is_gone, filters.pids)):
        with suppress(StoreError, OSError):
            jobs += filter(None, [_last_recorded(filters, open_job_history(options, config))])
    return Endings([ending], who_all(jobs[0].processes)) if jobs and (ending := jobs[0].ending) else None


def _last_recorded(filters: Filters, history: JobHistory) -> JobSummary | None:
    if filters.pids:
        return history.last_local_job(filters.pids[0])
    jobs = history.jobs(filters, time.time() - NAMED_SECONDS, math.inf)
    named = (job for job in jobs if job.host == host_name() and filters.shows_name(job.name, job.title))
    return max(named, key=lambda job: job.last_seen, default=None)
