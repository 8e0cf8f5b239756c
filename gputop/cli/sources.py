"""From the options to a source of snapshots."""

from argparse import Namespace

from gputop.findings.limits import Limits
from gputop.monitor import Monitor
from gputop.sources import Source


SCREEN_KEEP_SECONDS = 4.5  # for limits, modes and error counts; scripts get each reading afresh


def open_monitor(options: Namespace, *, for_screen: bool = False) -> Monitor:
    return Monitor(_open_source(options, for_screen), Limits(), options.interval)


def _open_source(options: Namespace, for_screen: bool) -> Source:
    if options.demo:
        from gputop.sources.demo import Demo

        return Demo()
    from gputop.sources.live import Live

    return Live(options.timeout, SCREEN_KEEP_SECONDS if for_screen else 0)
