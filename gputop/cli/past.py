"""The jobs that `jobs`, `usage` and the reports draw on: the store's, or the demo's."""

import math
import time
from argparse import Namespace
from collections.abc import Callable

from gputop.base.units import DAY
from gputop.cli import status
from gputop.collect.proc import procfs
from gputop.collect.proc.procfs import host_name
from gputop.config import Config
from gputop.store.accounts import SAME_START_SECONDS, SLACK_SECONDS, JobRecord, Sheets
from gputop.store.folder import Store
from gputop.store.location import stores_to_read
from gputop.store.sheets import Sheet

DEMO_SECONDS, DEMO_INTERVAL = 2400, 10


def open_store(options: Namespace, config: Config) -> Store:
    return Store.to_read(stores_to_read(options.store, config.store_path), status.complain)


def sheets_of(options: Namespace, config: Config) -> Callable[[float, float], list[Sheet]]:
    """A function from the start and the end of a time to its sheets."""
    if not options.demo:
        return Sheets(open_store(options, config)).between
    sheets = _demo_sheets(config)
    return lambda since, until: sheets


def _demo_sheets(config: Config) -> list[Sheet]:
    from gputop.monitor import HostMonitor
    from gputop.sources import Sample
    from gputop.sources.demo import Demo
    from gputop.store.bookkeeper import Bookkeeper

    demo, monitor, books = (
        Demo(lambda: time.time() - DEMO_SECONDS),
        HostMonitor(config.limits, DEMO_INTERVAL),
        Bookkeeper(),
    )
    samples = (Sample(demo.snapshot_at(second)) for second in range(0, DEMO_SECONDS + 1, DEMO_INTERVAL))
    closed = [books.add(monitor.advance(sample)) for sample in samples]
    return list(filter(None, [*closed, books.sheet()]))


def is_running(job: JobRecord) -> bool:
    """It was in its host's last snapshot. Either that is fresh, or the job is on this machine and still lives."""
    if not job.is_in_last_snapshot:
        return False
    if _is_fresh(job):
        return True
    stats = ((procfs.stat(pid), start) for pid, start in job.members.items() if job.sheet.host == host_name())
    return any(
        stat and start and abs(stat.start_time.timestamp() - start) <= SAME_START_SECONDS for stat, start in stats
    )


def is_cut_off(job: JobRecord) -> bool:
    """The readings stopped while it ran."""
    return job.outlasts_readings and not _is_fresh(job)


def _is_fresh(job: JobRecord) -> bool:
    return math.fabs(time.time() - job.last_seen) <= 2 * job.sheet.interval + SLACK_SECONDS


def has_recorded(pid: int, options: Namespace, config: Config) -> bool:
    """Whether a job of this machine had that pid within the last month."""
    sheets = sheets_of(options, config)(time.time() - 30 * DAY, math.inf)
    entries = (entry for sheet in sheets if sheet.host == host_name() for entry in sheet.entries)
    return any(pid == entry.launcher_pid or pid in dict(entry.members) for entry in entries)
