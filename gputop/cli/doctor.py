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
from gputop.collect.proc import procfs
from gputop.config import Config
from gputop.findings.placement import placement
from gputop.formats.to_json import json_text
from gputop.model import Finding, Snapshot
from gputop.model.filters import Filters
from gputop.monitor import Monitor
from gputop.output.doctor import machine_report, process_report
from gputop.output.text import style_of

WATCH_SECONDS = 0.5


def run(options: Namespace, config: Config) -> int:
    if options.process and is_this_machine(options):
        options.process = procfs.process_of_thread(options.process)
    with closing(open_source(options, pid=options.process)) as source:
        snapshots = _examine(Monitor(source, config.limits, interval=1, steady=False), options)
    filters = Filters(options.id, options.user, options.pid)
    filters.check(snapshots)
    if options.process:
        return _about_process(options, config, snapshots)
    snapshots, style = list(map(filters.apply, snapshots)), style_of(sys.stdout, ascii_only=bool(options.ascii))
    reports = (json_text(s) if options.json else machine_report(s, config.limits, style) for s in snapshots)
    print(("\n" if options.json else "\n\n").join(reports), flush=True)
    return _status(snapshots, [finding for snapshot in snapshots for finding in snapshot.findings])


def _examine(monitor: Monitor, options: Namespace) -> list[Snapshot]:
    observations = monitor.observe(options.timeout)
    if monitor.source.is_this_machine and observations[0].snapshot.bystanders:
        time.sleep(WATCH_SECONDS)  # a first snapshot knows only the CPU time of a process's whole life
        observations = monitor.observe(options.timeout)
    return [snapshot for snapshot, _ in observations]


def _about_process(options: Namespace, config: Config, snapshots: list[Snapshot]) -> int:
    style, pid = style_of(sys.stdout, ascii_only=bool(options.ascii)), options.process
    reports = []
    findings: list[Finding] = []
    for snapshot in snapshots:
        if answer := placement(pid, snapshot, config.limits):
            its_own = replace(snapshot, findings=tuple(f for f in snapshot.findings if f.pid == pid))
            reports.append(json_text(snapshot) if options.json else process_report(its_own, answer, style))
            findings += its_own.findings
        elif not snapshot.gpus:
            reports.append(json_text(snapshot) if options.json else machine_report(snapshot, config.limits, style))
    if not reports:
        raise UsageError(f"there is no process {pid}")
    print("\n".join(reports), flush=True)
    return _status(snapshots, findings)


def _status(snapshots: list[Snapshot], findings: list[Finding]) -> int:
    if not any(snapshot.gpus for snapshot in snapshots):
        return status.NO_SNAPSHOT
    return status.FINDINGS if any(finding.severity != "info" for finding in findings) else status.OK
