"""`gputop` itself: the dashboard, one snapshot, or a stream."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import islice
from typing import TYPE_CHECKING

from gputop.cli import status
from gputop.cli.combinations import opens_dashboard
from gputop.cli.sources import open_monitor
from gputop.collect.plan import Plan
from gputop.config import Config
from gputop.model.filters import Filters

if TYPE_CHECKING:
    from gputop.monitor import Monitor, Observation


def run(options: Namespace, config: Config) -> int:
    filters = Filters(options.id, options.user, options.pid)
    if opens_dashboard(options):
        from gputop.cli.dashboard import dashboard

        return dashboard(options, config, filters)
    is_single = options.once or not options.json
    monitor = open_monitor(options, config, Plan(rates=not is_single))
    with closing(monitor.source):
        if is_single:
            return _print(monitor, [monitor.observe(options.timeout)], filters, options)
        return _print(
            monitor, islice(monitor.watch(first_wait_seconds=options.timeout), options.count), filters, options
        )


def _print(monitor: "Monitor", rounds: Iterable[Sequence["Observation"]], filters: Filters, options: Namespace) -> int:
    """A stream that begins with no GPU ends at once, unless it is a recording, which may have some later."""
    has_gpus = False
    for number, observations in enumerate(rounds):
        snapshots = [observation.snapshot for observation in observations]
        if number == 0:
            filters.check(snapshots)
        print(_text(monitor, [each.filtered(filters) for each in observations], options), flush=True)
        has_gpus = has_gpus or any(snapshot.gpus for snapshot in snapshots)
        if not has_gpus and monitor.source.keeps_pace:
            break
    return status.OK if has_gpus else status.NO_SNAPSHOT


def _text(monitor: "Monitor", observations: Sequence["Observation"], options: Namespace) -> str:
    if options.json:
        from gputop.formats.to_json import json_text

        indented = options.once and len(observations) == 1 and os.isatty(1)
        documents = (monitor.document_of(each.snapshot) or each.snapshot for each in observations)
        return "\n".join(json_text(document, indented=indented) for document in documents)
    from gputop.output.text import observation_text, style_of

    style = style_of(sys.stdout, ascii_only=bool(options.ascii))
    if options.compact:
        from gputop.output.compact import compact_text

        columns = os.environ.get("COLUMNS", "")[:4]  # as under `watch`, which gives its commands a pipe
        return compact_text(
            observations, style._replace(width=int(columns) or style.width) if columns.isdecimal() else style
        )
    return "\n\n".join(observation_text(each, style, options.group or "none") for each in observations)
