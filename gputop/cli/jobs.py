"""`gputop jobs`."""

import gc
import math
import sys
import time
from argparse import Namespace

from gputop.base.units import DAY
from gputop.cli import status
from gputop.cli.past import is_cut_off, is_running, sheets_of
from gputop.config import Config
from gputop.formats.to_json import json_text
from gputop.model.filters import Filters
from gputop.store.accounts import JobRecord, whole_jobs
from gputop.store.tables import JOB_KEYS, job_row, passes

USUAL_SECONDS = 7 * DAY


def run(options: Namespace, config: Config) -> int:
    gc.disable()  # all that is read is kept to the end
    jobs = _chosen(options, config)
    if options.process and not jobs:
        return status.fail(status.WRONG_USAGE, f"no job with the pid {options.process} is recorded")
    print(_text(jobs, options), flush=True)
    return status.OK


def _chosen(options: Namespace, config: Config) -> list[JobRecord]:
    """A pid is sought in the last days first, and then in all that is kept."""
    sheets = sheets_of(options, config)
    filters = Filters(options.id, options.user, [options.process] if options.process else options.pid)
    until = math.inf if options.until is None else options.until
    since = min(until, time.time()) - USUAL_SECONDS if options.since is None else options.since
    jobs = [job for job in whole_jobs(sheets, since, until) if passes(job, filters)]
    if options.process and not jobs and options.since is None:
        return [job for job in whole_jobs(sheets, 0, until) if passes(job, filters)]
    return jobs


def _text(jobs: list[JobRecord], options: Namespace) -> str:
    rows = [job_row(job, is_running=is_running(job)) for job in jobs]
    if options.json:
        return json_text(rows)
    from gputop.output.history import csv_text, jobs_text
    from gputop.output.report import report_text
    from gputop.output.text import style_of

    style = style_of(sys.stdout, ascii_only=bool(options.ascii))
    if options.csv:
        return csv_text(rows, JOB_KEYS)
    if options.process:
        reports = (report_text(job, style, is_running=is_running(job), is_cut_off=is_cut_off(job)) for job in jobs)
        return "\n\n".join(reports)
    return jobs_text(rows, style) if rows else "No job is recorded for that time."
