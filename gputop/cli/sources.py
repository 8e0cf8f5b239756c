"""From the options to a source of snapshots."""

import signal
import sys
from argparse import Namespace

from gputop.cli import status
from gputop.cli.arguments import is_this_machine
from gputop.collect.plan import Plan
from gputop.config import Config
from gputop.sources import Source


def open_source(options: Namespace, plan: Plan | None = None) -> Source:
    """The plan is for this machine only."""
    interval = options.interval or 1
    if options.demo:
        from gputop.sources.demo import Demo

        return Demo()
    if options.replay:
        from gputop.sources.replay import Replay

        return Replay(options.replay, status.say)
    if options.host:
        from gputop.sources.ssh import SshHosts

        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, lambda number, _: sys.exit(128 + number))  # so that the source is closed
        return SshHosts(options.host, interval, options.timeout)
    if options.prometheus:
        from gputop.sources.prometheus import Prometheus

        return Prometheus(options.prometheus, interval, options.timeout)
    from gputop.collect.sampler import Sampler
    from gputop.sources.live import Live

    return Live(Sampler(options.timeout, plan or Plan()))


def process_meant(options: Namespace) -> int | None:
    """The PID argument. top and htop can show a thread's id as if it were one."""
    if not options.process or not is_this_machine(options):
        return options.process or None
    from gputop.collect.proc import procfs

    return procfs.process_of_thread(options.process)


def no_such_process(pid: int, options: Namespace, config: Config) -> int:
    return status.fail(status.WRONG_USAGE, f"there is no process {pid}")
