"""`gputop watch`: prints and sends the events of one job, or of the caller's jobs and the machine."""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import TextIO

from msgspec.structs import replace

from gputop.base.errors import UsageError
from gputop.base.messages import say
from gputop.base.terminal import is_capable_terminal
from gputop.base.text import listed
from gputop.cli import status, values
from gputop.cli.interrupts import exit_on
from gputop.cli.options import FILTERS, SharedOptions, option, pid_argument, switch
from gputop.cli.result import Result, print_result
from gputop.cli.sources import callers_of, filters_of, no_such_process, open_job_history, open_monitor, pid_meant
from gputop.collect.sampling_options import SELDOM_SECONDS, SamplingOptions
from gputop.config import Config
from gputop.model import now
from gputop.monitor import Monitor, Observation
from gputop.monitor.events import Event, told_once
from gputop.notify.debounce import Debouncer
from gputop.notify.desktop import what_is_missing
from gputop.notify.notifier import Notifier
from gputop.notify.settings import open_notifier, webhook_url
from gputop.output.events import events_text
from gputop.output.report import report_sentence, report_text
from gputop.output.text import Style, style_of
from gputop.past.accounts.follower import Follower


class Options(SharedOptions, frozen=True):
    TAKES = ("json", "notify", "interval", "ascii", "store", "demo", "replay", "host", "job", *FILTERS)

    process: int | None = pid_argument("end when this job does, with its report")
    all_users: bool = switch("--all-users", help="follow everyone's jobs, and not only yours")
    exec: str | None = option(
        "--exec", type=values.filled, metavar="COMMAND", help="run it with each event on standard input"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.job and (self.all_users or self.process):
            raise UsageError(f"--job and {'--all-users' if self.all_users else 'a PID'} cannot be used together")
        if self.all_users and (self.user or self.process):
            raise UsageError(f"--all-users and {'--user' if self.user else 'a PID'} cannot be used together")

    @property
    def sends(self) -> bool:
        return self.notify is not None or bool(self.exec)


class Events(Result, frozen=True):
    events: Sequence[Event]
    names_hosts: bool

    def documents(self) -> list[object]:
        return [event.document for event in self.events]

    def text(self, style: Style) -> str:
        return events_text(self.events, style, names_hosts=self.names_hosts)


def run(options: Options, config: Config) -> Result:
    if not options.process and options.notify and options.notify.isdecimal():  # as in `watch --notify 4370`
        options = replace(options, process=int(options.notify[:18]), notify="")
    url, pid = webhook_url(options.notify, config), options.process and pid_meant(options.process, options)
    if options.sends:
        exit_on(signal.SIGTERM)  # so that messages under way get out
        if pid or options.job:
            signal.signal(signal.SIGHUP, signal.SIG_IGN)  # the message is for one who has left, and its job ends us
    sampling = SamplingOptions(slow_seconds=SELDOM_SECONDS, pid=pid or None, stacks_when_stuck=True)
    monitor = open_monitor(options, config, sampling)
    with closing(monitor.source), closing(open_notifier(url, options.exec, config)) as notifier:
        publisher = _Publisher(options, notifier)
        watch = partial(_watch_job, pid) if pid else _watch_slurm_jobs if options.job else _watch_machine
        result = watch(monitor, publisher, options, config)
        notifier.finish()
    return result


class _Publisher:
    """Sends and prints the events that are worth telling."""

    def __init__(self, options: Options, notifier: Notifier) -> None:
        self._options, self._notifier, self._debouncer = options, notifier, Debouncer()

    def publish(self, events: list[Event], observations: list[Observation]) -> None:
        moment = max(each.snapshot.time.timestamp() for each in observations)
        events = list(self._debouncer.passed(told_once(events), moment))
        for event in events:
            self._notifier.send(event)
        if events:
            self.try_to(partial(print_result, Events(events, len(observations) > 1), self._options), sys.stdout)

    def try_to(self, write: Callable[[], object], stream: TextIO) -> None:
        """Writes to the stream. While messages are sent, a lost terminal or a full disk is no reason to stop."""
        try:
            write()
        except OSError as error:
            if not self._options.sends:
                raise
            with open(os.devnull, "wb") as nothing:
                os.dup2(nothing.fileno(), stream.fileno())
            say(f"events cannot be printed ({error.strerror}), so they are only sent")


def _rounds(monitor: Monitor, options: Options) -> Iterator[tuple[int, list[Observation]]]:
    return enumerate(monitor.watch(first_wait_seconds=options.timeout, wait_seconds=options.timeout))


def _watch_machine(monitor: Monitor, publisher: _Publisher, options: Options, config: Config) -> Result:
    """Follows the caller's jobs, unless a filter names others. The demo and a recording have none of the caller's."""
    filters, has_gpus = filters_of(options), False
    if not (options.all_users or options.user or options.pid or options.demo):
        filters = replace(filters, users=callers_of(options, config))
    for number, observations in _rounds(monitor, options):
        if number == 0:
            filters.check([each.snapshot for each in observations])
            _announce("watching jobs and the machine's health")
        publisher.publish([event for each in observations for event in each.filtered(filters).events], observations)
        has_gpus = has_gpus or any(each.snapshot.gpus for each in observations)
        if not has_gpus and not options.replay:
            break
    return Result(status=status.OK if has_gpus else status.NO_SNAPSHOT)


def _watch_slurm_jobs(monitor: Monitor, publisher: _Publisher, options: Options, config: Config) -> Result:
    """A node that does not answer at first is no reason to stop, since the job's end can still be told."""
    from gputop.cli.slurm_events import SlurmEvents
    from gputop.sources.slurm import SlurmJobs

    source, filters = monitor.source, filters_of(options)
    assert isinstance(source, SlurmJobs)
    teller = SlurmEvents(source.chosen.jobs)
    for number, observations in _rounds(monitor, options):
        if number == 0:
            filters.check([each.snapshot for each in observations])
            _announce(f"watching job {listed([job.id for job in source.chosen.running])} until the end")
        has_ended = source.has_ended  # read first, so that no job's end comes after the last look
        publisher.publish(
            teller.of([each.filtered(filters) for each in observations], source.chosen.jobs), observations
        )
        if has_ended:
            break
    return Result()


def _watch_job(pid: int, monitor: Monitor, publisher: _Publisher, options: Options, config: Config) -> Result:
    follower = Follower(pid, is_local=options.is_this_machine)
    for number, observations in _rounds(monitor, options):
        events = follower.add(observations)
        if number == 0 and monitor.source.keeps_pace:
            if not any(each.snapshot.gpus for each in observations):
                return Result(status=status.NO_SNAPSHOT, error=observations[0].snapshot.findings[0].summary)
            if not (follower.has_had_a_job or follower.is_alive):
                raise no_such_process(pid, options, config)
            _announce(f"watching pid {pid} until it ends" + ("" if follower.running else ". It is on no GPU yet"))
        if follower.has_ended and (follower.has_had_a_job or monitor.source.keeps_pace):
            break
        publisher.publish(events, observations)
    else:
        events = []
        if not follower.has_had_a_job:
            raise no_such_process(pid, options, config)
    records = follower.records(partial(open_job_history, options, config))
    figures = report_sentence(records[-1]) if records else ""
    events = [replace(each, text=f"{each.text} {figures}".strip()) if each.kind == "ended" else each for each in events]
    if not follower.has_had_a_job:
        text = f"pid {pid} ended, and was never seen on a GPU."
        events.append(Event("ended", now(), observations[0].snapshot.host, text, process=follower.process))
    publisher.publish(events, observations)
    stream = sys.stderr if options.json else sys.stdout
    for record in records if stream else ():
        text = report_text(record, style_of(stream, ascii_only=bool(options.ascii)), is_running=bool(follower.running))
        publisher.try_to(partial(print, f"\n{text}", file=stream, flush=True), stream)
    return Result()


def _announce(news: str) -> None:
    if os.isatty(2) and is_capable_terminal():
        say(f"{news}. Ctrl-C stops watching.")
        if os.isatty(1) and (missing := what_is_missing()):
            say(missing)
