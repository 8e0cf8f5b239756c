"""`gputop jobs`: past and running jobs, or one job's report."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from gputop.base.errors import UsageError
from gputop.base.units import DAY
from gputop.cli import values
from gputop.cli.options import option, pid_argument
from gputop.cli.period_options import PeriodOptions
from gputop.cli.result import Table
from gputop.cli.sources import filters_of, open_job_history, open_lab
from gputop.config import Config
from gputop.model.filters import Filters
from gputop.output.history import jobs_text, period_text
from gputop.output.report import report_text
from gputop.output.text import Style
from gputop.past.accounts.history import JobHistory
from gputop.past.accounts.jobs import JobSummary
from gputop.past.accounts.tables import JOB_KEYS, Row, job_row

USUAL_SECONDS = 7 * DAY


class Options(PeriodOptions, frozen=True):
    USAGE = "gputop jobs [PID] [options]   (of the last 7 days)"

    process: int | None = pid_argument("this job's report")
    job: Sequence[str] = option(
        "--job",
        default=(),
        type=values.list_of(values.slurm_id),
        action="extend",
        metavar="ID",
        help="the reports on these Slurm jobs, or all of yours that run",
    )


class Jobs(Table, frozen=True):
    """`make_rows` gives the rows one by one. `origin` names the stores or the hosts that they come from."""

    make_rows: Callable[[], Iterable[Row]]
    period: tuple[float, float]
    origin: str
    has_several_stores: bool
    has_several_hosts: bool

    def rows(self) -> Iterable[Row]:
        return self.make_rows()

    def text(self, style: Style) -> str:
        if rows := list(self.rows()):
            table = jobs_text(rows, style, has_several_hosts=self.has_several_hosts)
        else:
            table = f"No job is recorded {period_text(*self.period)}."
        return f"{table}\nRead from {self.origin}." if style.is_terminal or self.has_several_stores else table

    def caveats(self) -> list[str]:
        return [f"read from {self.origin}"] if self.has_several_stores else []


class Reports(Table, frozen=True):
    """The same rows, and as text a report on each job."""

    jobs: list[JobSummary]
    history: JobHistory

    def rows(self) -> Iterable[Row]:
        return map(job_row, self.jobs)

    def text(self, style: Style) -> str:
        reports = (
            report_text(self.history.in_full(job), style, is_running=job.is_running, is_cut_off=job.is_cut_off)
            for job in self.jobs
        )
        return "\n\n".join([*reports, f"Read from {self.history.name}."])

    def caveats(self) -> list[str]:
        return [f"read from {self.history.name}"] if len(self.history.paths) > 1 else []


def run(options: Options, config: Config) -> Table:
    filters = filters_of(options, options.process)
    since, until = period = options.start(USUAL_SECONDS), options.until or math.inf
    if options.job:
        return _of_slurm_jobs(options, config, filters, since, until)
    if options.process:
        return _reports(options, config, filters, since, until)
    if options.host:
        from gputop.past.lab.hosts import name_of
        from gputop.past.lab.jobs import JobsQuestion

        lab = open_lab(options, config)
        rows, hosts, knows_several = JobsQuestion(since=since, until=options.until, filters=filters).ask(lab)
        return Jobs(JOB_KEYS, lambda: rows, period, name_of(hosts), False, knows_several or len(lab.hosts) > 1)
    history = open_job_history(options, config)
    jobs, has_several_stores = history.jobs(filters, since, until), len(history.paths) > 1
    return Jobs(
        JOB_KEYS, partial(map, job_row, jobs), period, history.name, has_several_stores, history.has_several_hosts
    )


def _reports(options: Options, config: Config, filters: Filters, since: float, until: float) -> Reports:
    looks_further = options.since is None  # a pid is sought in the last days first
    if options.host:
        from gputop.past.lab.reports import ReportsQuestion

        question = ReportsQuestion(since=since, until=options.until, filters=filters, looks_further=looks_further)
        history = question.ask(open_lab(options, config))
    else:
        history = open_job_history(options, config)
    if not (jobs := history.sought(filters, since, until, looks_further=looks_further)):
        raise UsageError(f"no job with the pid {options.process} is recorded in {history.name}")
    return Reports(JOB_KEYS, jobs, history)


def _of_slurm_jobs(options: Options, config: Config, filters: Filters, since: float, until: float) -> Reports:
    """Reads only the store. An id that the last days lack is sought in all of it."""
    history = open_job_history(options, config)

    def is_named(job: JobSummary, name: str) -> bool:
        is_current = bool(job.slurm_job_id) and job.uid == os.getuid() and job.is_running
        return is_current if name == "all" else job.is_of_slurm_job(name)

    def lacking(jobs: list[JobSummary]) -> list[str]:
        return [name for name in options.job if not any(is_named(job, name) for job in jobs)]

    jobs = history.jobs(filters, since, until)
    if options.since is None and set(lacking(jobs)) - {"all"}:
        jobs = history.jobs(filters, 0, until)
    if names := lacking(jobs):
        what = "running Slurm job of yours" if names[0] == "all" else f"Slurm job {names[0]}"
        raise UsageError(f"no {what} is recorded in {history.name}")
    return Reports(JOB_KEYS, [job for job in jobs if any(is_named(job, name) for name in options.job)], history)
