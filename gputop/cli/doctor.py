"""`gputop doctor`."""

import sys
import time
from argparse import Namespace
from contextlib import closing
from dataclasses import replace

from gputop.base.errors import UsageError
from gputop.cli import status
from gputop.cli.arguments import is_this_machine
from gputop.cli.sources import open_source
from gputop.collect.plan import Plan
from gputop.collect.proc import procfs
from gputop.config import Config
from gputop.findings.placement import placement
from gputop.formats.to_json import json_text
from gputop.model import Finding, Snapshot
from gputop.model.filters import Filters
from gputop.monitor import Monitor, Observation
from gputop.output.doctor import machine_report, process_report
from gputop.output.text import style_of

WATCH_SECONDS = 0.5


def run(options: Namespace, config: Config) -> int:
    if options.process and is_this_machine(options):
        options.process = procfs.process_of_thread(options.process)
    with closing(open_source(options, Plan(costly_seconds=0, pid=options.process))) as source:
        observations = _examine(Monitor(source, config.limits, interval=1, steady=False), options)
    snapshots = [observation.snapshot for observation in observations]
    filters = Filters(options.id, options.user, options.pid)
    filters.check(snapshots)
    if options.process:
        return _about_process(options, config, observations)
    style = style_of(sys.stdout, ascii_only=bool(options.ascii))
    shown = [observation.filtered(filters) for observation in observations]
    snapshots = [observation.snapshot for observation in shown]
    reports = (json_text(o.snapshot) if options.json else machine_report(o, config.limits, style) for o in shown)
    print(("\n" if options.json else "\n\n").join(reports), flush=True)
    return _status(snapshots, [finding for snapshot in snapshots for finding in snapshot.findings])


def _examine(monitor: Monitor, options: Namespace) -> list[Observation]:
    observations = monitor.observe(options.timeout)
    first = observations[0].snapshot
    # A first snapshot knows only the CPU time of a process's whole life, and may catch a job as it ends.
    if monitor.source.is_this_machine and (first.bystanders or any(p.ended for _, p in first.placements())):
        time.sleep(WATCH_SECONDS)
        observations = monitor.observe(options.timeout)
    return observations


def _about_process(options: Namespace, config: Config, observations: list[Observation]) -> int:
    style, pid = style_of(sys.stdout, ascii_only=bool(options.ascii)), options.process
    reports = []
    findings: list[Finding] = []
    for observation in observations:
        snapshot = observation.snapshot
        if answer := placement(pid, snapshot, config.limits):
            its_own = replace(snapshot, findings=tuple(f for f in snapshot.findings if pid in f.pids))
            reports.append(json_text(snapshot) if options.json else process_report(its_own, answer, style))
            findings += its_own.findings
        elif not snapshot.gpus:
            reports.append(json_text(snapshot) if options.json else machine_report(observation, config.limits, style))
    if not reports:
        raise UsageError(f"there is no process {pid}")
    print("\n".join(reports), flush=True)
    return _status([observation.snapshot for observation in observations], findings)


def _status(snapshots: list[Snapshot], findings: list[Finding]) -> int:
    if not any(snapshot.gpus for snapshot in snapshots):
        return status.NO_SNAPSHOT
    return status.FINDINGS if any(finding.severity != "info" for finding in findings) else status.OK
