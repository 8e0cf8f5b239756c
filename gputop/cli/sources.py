"""From the options to a source of snapshots."""

from argparse import Namespace

from gputop.sources import Source


def open_source(options: Namespace, *, keep_seconds: float = 0, pid: int | None = None) -> Source:
    """The last two are for this machine only: see `Sampler`."""
    if options.demo:
        from gputop.sources.demo import Demo

        return Demo()
    from gputop.collect.bystanders import Bystanders
    from gputop.collect.sampler import Sampler
    from gputop.sources.live import Live

    return Live(Sampler(options.timeout, keep_seconds=keep_seconds, bystanders=Bystanders(pid=pid)))
