"""Opens what the options name: a source of snapshots, a monitor of it, or the history of jobs."""

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gputop.base.errors import StoreError, UsageError
from gputop.base.messages import complain, say
from gputop.cli.interrupts import exit_on
from gputop.cli.options import SharedOptions
from gputop.collect.sampling_options import SamplingOptions
from gputop.config import Config
from gputop.model import Snapshot
from gputop.model.filters import Filters
from gputop.sources import Source

if TYPE_CHECKING:
    from gputop.monitor import Monitor
    from gputop.past.accounts.history import JobHistory
    from gputop.past.lab.hosts import Lab
    from gputop.past.store.folder import Store
    from gputop.slurm.chosen import ChosenJobs

Censor = Callable[[Snapshot], Snapshot]


def open_monitor(
    options: SharedOptions,
    config: Config,
    sampling: SamplingOptions,
    *,
    steady: bool = True,
    censor: Censor | None = None,
    chosen: "ChosenJobs | None" = None,
) -> "Monitor":
    """A monitor of the source. On this machine, it starts from what a running recorder knows."""
    source = open_source(options, config, sampling, censor, chosen)
    source.begin()  # the rules load meanwhile
    from gputop.monitor import Monitor
    from gputop.past.store.history_cache import history_of_recorder

    known = None
    if source.is_this_machine:
        known = history_of_recorder(options.store, config.store_path, with_endings=sampling.logs and config.logs)
    interval, when_stuck = options.interval or 1, sampling.stacks_when_stuck
    return Monitor(source, config.rules, interval, steady=steady, known=known, stacks_when_stuck=when_stuck)


def open_source(
    options: SharedOptions,
    config: Config,
    sampling: SamplingOptions,
    censor: Censor | None = None,
    chosen: "ChosenJobs | None" = None,
) -> Source:
    """The source of snapshots. `censor`, and `sampling` but for its stacks, apply only where that is this machine.

    `chosen` are the jobs of `--job`, if Slurm has been asked already.
    """
    interval = options.interval or 1
    if options.demo:
        from gputop.sources.demo import Demo

        demo = Demo()
        demo.ask_for_stacks([sampling.stacks] if sampling.stacks else [])
        return demo
    if options.replay:
        from gputop.past.recordings.source import RecordingSource

        return RecordingSource(options.replay, say, config.rules)
    if options.at is not None and options.host:
        from gputop.past.lab.readings import LabSource

        return LabSource(open_lab(options, config), options.at)
    if options.at is not None:
        from gputop.past.store.source import StoreSource

        return StoreSource(open_stores(options, config), options.at, complain)
    if options.host:
        from gputop.base.hosts import expanded_hosts
        from gputop.sources.ssh import SshHosts
        from gputop.sources.stacks_variable import variables_for

        exit_on(signal.SIGTERM, signal.SIGHUP)
        return SshHosts(expanded_hosts(options.host, config.hosts), interval, options.timeout, variables_for(sampling))
    if options.job:
        from gputop.slurm.chosen import ChosenJobs

        chosen = chosen or ChosenJobs(options.job)
        chosen.check()
        from gputop.sources.slurm import SlurmJobs
        from gputop.sources.stacks_variable import variables_for

        return SlurmJobs(chosen, interval, options.timeout, variables_for(sampling))
    if options.prometheus:
        from gputop.sources.prometheus import Prometheus

        return Prometheus(options.prometheus, interval, options.timeout)
    from gputop.collect.nvml.driver import start_driver

    start_driver()  # the rest is imported while the driver starts
    from gputop.collect.sampler import Sampler
    from gputop.sources.live import Live

    return Live(Sampler(options.timeout, replace(sampling, logs=sampling.logs and config.logs)), censor)


def open_stores(options: SharedOptions, config: Config, warn: Callable[[str], object] = complain) -> list["Store"]:
    from gputop.past.store.folder import stores_at
    from gputop.past.store.location import stores_to_read

    return stores_at(stores_to_read(options.store, config.store_path), warn, are_named=bool(options.store))


def open_lab(options: SharedOptions, config: Config) -> "Lab":
    from gputop.base.hosts import expanded_hosts
    from gputop.past.lab.hosts import Lab

    exit_on(signal.SIGTERM, signal.SIGHUP)
    return Lab(expanded_hosts(options.host, config.hosts), options.store, options.timeout, complain)


def open_job_history(options: SharedOptions, config: Config) -> "JobHistory":
    from gputop.past.accounts.history import JobHistory

    return JobHistory.of_demo(config.rules) if options.demo else JobHistory.of_stores(open_stores(options, config))


def pid_meant(pid: int, options: SharedOptions) -> int:
    """The process that a typed pid stands for. top can show a thread's id, and `$!` can be that of `gputop run`."""
    if not options.is_this_machine:
        return pid
    from gputop.collect.proc.procfs import process_of_thread
    from gputop.collect.proc.supervisor import command_behind

    return command_behind(process_of_thread(pid))


def filters_of(options: SharedOptions, process: int | None = None) -> Filters:
    """The filters, with a command's PID argument in place of `--pid`."""
    pids = [process] if process else options.pid
    return Filters(options.id, options.user, [pid_meant(pid, options) for pid in pids])


def callers_of(options: SharedOptions, config: Config) -> list[str]:
    """The caller, as `--user` would name them in this source. In a recording, anyone may be."""
    from gputop.base.hosts import expanded_hosts
    from gputop.model.caller import DEMO_CALLER, own_name

    if options.host:
        return list({host.rpartition("@")[0] or own_name() for host in expanded_hosts(options.host, config.hosts)})
    return [DEMO_CALLER] if options.demo else [] if options.replay else [str(os.getuid())]


def no_such_process(pid: int, options: SharedOptions, config: Config) -> UsageError:
    """The error for an unknown pid. It points to the report, if a job of that pid has been recorded."""
    hint = ""
    with suppress(StoreError, OSError):
        if options.is_this_machine and open_job_history(options, config).last_local_job(pid):
            hint = f": its job has ended, and `gputop jobs {pid}` has the report"
    return UsageError(f"there is no process {pid}{hint}")
