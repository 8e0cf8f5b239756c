"""`gputop` itself: the dashboard, one snapshot, or a stream."""

import os
import sys
from argparse import Namespace
from contextlib import closing
from itertools import islice

from gputop.cli import status
from gputop.cli.sources import open_source
from gputop.config import Config
from gputop.filters import Filters
from gputop.monitor import Monitor


def run(options: Namespace, config: Config) -> int:
    filters = Filters(options.id, options.user, options.pid)
    if not options.once and not options.json and _is_interactive():
        from gputop.cli.dashboard import dashboard

        return dashboard(options, config, filters)
    with closing(open_source(options)) as source:
        return _print_snapshots(Monitor(source, config.limits, options.interval or 1), filters, options)


def _is_interactive() -> bool:
    return os.isatty(0) and os.isatty(1) and os.environ.get("TERM") not in ("dumb", "unknown")


def _print_snapshots(monitor: Monitor, filters: Filters, options: Namespace) -> int:
    streams = options.json and not options.once
    rounds = islice(monitor.watch(first_patience=options.timeout), options.count if streams else 1)
    for count, observations in enumerate(rounds):
        snapshots = [observation.snapshot for observation in observations]
        if count == 0:
            filters.check(snapshots)
        for snapshot in map(filters.apply, snapshots):
            if options.json:
                from gputop.output.json import json_text

                text = json_text(snapshot, indented=not streams and len(snapshots) == 1 and os.isatty(1))
            else:
                from gputop.output.text import snapshot_text, style_of

                text = snapshot_text(snapshot, style_of(sys.stdout, ascii_only=bool(options.ascii)))
            print(text, flush=True)
        if count == 0 and not any(snapshot.gpus for snapshot in snapshots):
            return status.NO_SNAPSHOT
    return status.OK
