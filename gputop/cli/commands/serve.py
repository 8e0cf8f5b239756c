"""`gputop serve`: exports this machine's metrics for Prometheus."""

import errno
import signal
import sys
import threading
from contextlib import closing

from prometheus_client import CollectorRegistry

from gputop.base.messages import say
from gputop.cli import status, values
from gputop.cli.options import FILTERS, SharedOptions, option
from gputop.cli.result import Result
from gputop.cli.sources import filters_of, open_monitor
from gputop.collect.proc.hidepid import proc_hides_processes
from gputop.collect.sampling_options import SamplingOptions
from gputop.config import Config
from gputop.output.exporter import Exporter
from gputop.output.server import MetricsServer
from gputop.past.store.public import without_hidden


class Options(SharedOptions, frozen=True):
    TAKES = ("interval", "demo", "store", *FILTERS)

    listen: tuple[str, int] = option(
        "--listen",
        default=("127.0.0.1", 9847),
        type=values.address,
        metavar="ADDRESS:PORT",
        help="where to answer (127.0.0.1:9847)",
    )


def run(options: Options, config: Config) -> Result:
    address, port = options.listen
    exporter, registry = Exporter(options.interval or 1, options.timeout), CollectorRegistry()
    registry.register(exporter)
    host = f"[{address}]" if ":" in address else address
    try:
        server = MetricsServer(address, port, registry)
    except (OSError, UnicodeError) as error:
        is_taken = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
        cause = "the port is in use; choose another with --listen" if is_taken else error
        return Result(status=status.NO_SNAPSHOT, error=f"cannot listen on {host}:{port}: {cause}")
    threading.Thread(target=server.serve_forever, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(status.OK))
    say(f"serving http://{host}:{server.server_port}/metrics")
    if proc_hides_processes() and not options.demo:
        say("/proc has hidepid, so no process is exported with its user or its name")
    filters = filters_of(options)
    monitor = open_monitor(options, config, SamplingOptions(logs=False), censor=without_hidden)
    with closing(monitor.source):
        for [observation] in monitor.watch(first_wait_seconds=options.timeout):
            exporter.update(observation.filtered(filters))
    return Result()
