"""From the options to a source of snapshots."""

from argparse import Namespace

from gputop.findings.limits import Limits
from gputop.monitor import Monitor
from gputop.sources import Source


def open_monitor(options: Namespace) -> Monitor:
    return Monitor(_open_source(options), Limits(), options.interval)


def _open_source(options: Namespace) -> Source:
    if options.demo:
        from gputop.sources.demo import Demo

        return Demo()
    from gputop.sources.live import Live

    return Live(options.timeout)
