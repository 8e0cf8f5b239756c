"""`gputop why`: watches jobs for some seconds, and says what limits their speed. From a log, it says why one ended."""

import sys
from collections.abc import Sequence
from contextlib import closing

from msgspec.structs import replace

from gputop.base.errors import UsageError
from gputop.cli import status, values
from gputop.cli.options import FILTERS, SOURCES, SharedOptions, option, switch
from gputop.cli.progress import show_watching
from gputop.cli.result import Result
from gputop.cli.sources import callers_of, filters_of, no_such_process, open_monitor
from gputop.collect.sampling_options import SamplingOptions, StackRequest
from gputop.config import Config
from gputop.findings.cpu_fallback import blind_spot
from gputop.findings.placement import placement
from gputop.findings.rule import RuleSettings
from gputop.model import SCHEMA, Snapshot
from gputop.model.filters import Filters
from gputop.monitor.profiler import JobProfiler
from gputop.output.doctor import process_report
from gputop.output.text import Style, snapshot_text, style_of
from gputop.output.why import about_silent_gpus, host_report


class Options(SharedOptions, frozen=True):
    TAKES = ("json", "ascii", "store", "demo", "replay", "at", "host", "job", *FILTERS)

    target: values.JobName | None = option(
        nargs="?",
        type=values.job_name,
        metavar="PID",
        help="a job's rank, worker or launcher, HOST:PID, or the name of a job of yours; without it, every job",
    )
    seconds: float = option(
        "--seconds", default=8, type=values.window, metavar="N", help="how long to watch, or to look back (8)"
    )
    stack: bool = switch("--stack", help="also print the whole Python stacks")
    log: Sequence[str] = option(
        "--log", default=(), nargs="+", action="extend", metavar="FILE", help="say why the job that wrote it ended"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for other in (*SOURCES, *FILTERS, "store", "stack"):
            self.allow_one_of("log", other)
        for other in FILTERS:
            self.allow_one_of("job", other)
        if self.target and (self.log or self.job):
            raise UsageError(f"--{'log' if self.log else 'job'} and a PID cannot be used together")
        if self.target and self.target.host and not self.is_this_machine:
            raise UsageError("HOST:PID names its source, and takes no other")


class Verdicts(Result, frozen=True):
    """The verdicts on each host's jobs. `gpus` hides the GPUs that were not asked about."""

    profiler: JobProfiler
    gpus: Filters

    def documents(self) -> list[object]:
        return [self._document(each.snapshot) for each in self.profiler.observations]

    def text(self, style: Style) -> str:
        return "\n\n".join(self._report(each.snapshot, style) for each in self.profiler.observations)

    def _document(self, snapshot: Snapshot) -> dict[str, object]:
        host, shown = snapshot.host, self.gpus.apply(snapshot)
        gaps = {
            "unread_gpus": [gpu.index for gpu in shown.gpus if gpu.processes is None or gpu.processes_partial],
            "findings": about_silent_gpus(shown).findings if snapshot.gpus else shown.findings,
        }
        verdicts = {"seconds": self.profiler.seconds(host), "verdicts": self.profiler.verdicts(host)}
        return {"schema": SCHEMA, "host": host, **verdicts, **{key: gap for key, gap in gaps.items() if gap}}

    def _report(self, snapshot: Snapshot, style: Style) -> str:
        if not snapshot.gpus:
            return snapshot_text(snapshot, style)
        if self.profiler.is_live:
            heading = snapshot.host if len(self.profiler.observations) > 1 else ""
        else:  # a recording may end long before the moment that was asked for
            heading = f"{snapshot.host}, as recorded at {snapshot.time.astimezone():%Y-%m-%d %H:%M:%S}"
        return host_report(self.profiler.verdicts(snapshot.host), self.gpus.apply(snapshot), style, heading)


class NotInAJob(Verdicts, frozen=True):
    """What `doctor PID` would say of a process that is in no job on a GPU."""

    pid: int
    snapshots: list[Snapshot]
    rules: RuleSettings

    def text(self, style: Style) -> str:
        return "\n".join(filter(None, (process_report(self.pid, each, self.rules, style) for each in self.snapshots)))

    def caveats(self) -> list[str]:
        return [text] if sys.stderr and (text := self.text(style_of(sys.stderr))) else []


def run(options: Options, config: Config) -> Result:
    if options.log:
        from gputop.cli.endings import endings_in

        return endings_in(options.log)
    if options.job:
        from gputop.cli.why_slurm import answers

        return answers(options, config, options.seconds, whole_stacks=options.stack)
    target = options.target or values.JobName()
    if target.host:
        options = replace(options, host=[target.host], target=replace(target, host=None))
    filters = filters_of(options, target.pid)
    if target.name:
        filters = replace(filters, name=target.name, users=filters.users or callers_of(options, config))
    pid = filters.pids[0] if target.pid else None
    sampling = SamplingOptions(costly_seconds=0, pid=pid, stacks=StackRequest(filters))
    monitor = open_monitor(options, config, sampling, steady=False)
    with closing(monitor.source):
        profiler = _watch(JobProfiler(monitor, filters, whole_stacks=options.stack), options)
        gpus = Filters(ids=options.id)
        filters.check([each.snapshot for each in profiler.observations])
        if options.target and not profiler.has_jobs:
            from gputop.cli.endings import ending_of_past_job

            if ended := ending_of_past_job(filters, [each.snapshot for each in profiler.observations], options, config):
                return ended
            if target.name and profiler.has_gpus:
                raise UsageError(f"no job{'' if options.user else ' of yours'} on a GPU is called {target.name!r}")
        if not pid or profiler.has_jobs or not profiler.has_gpus:
            return Verdicts(profiler, gpus, status=status.OK if profiler.has_gpus else status.NO_SNAPSHOT)
        snapshots = [each.snapshot for each in monitor.look_twice(profiler.observations, options.timeout)]
    if not any(placement(pid, snapshot, config.rules) for snapshot in snapshots):
        error = str(no_such_process(pid, options, config))
    elif doubt := next(filter(None, map(blind_spot, snapshots)), None):
        error = f"pid {pid} is in no job that can be seen, since {doubt}"
    else:
        error = f"pid {pid} is in no job on a GPU"
    return NotInAJob(profiler, gpus, pid, snapshots, config.rules, status=status.WRONG_USAGE, error=error)


def _watch(profiler: JobProfiler, options: Options) -> JobProfiler:
    """Lets the profiler watch, with a progress bar. Ctrl-C gives the verdict so far."""
    show_watching(profiler.watch(options.seconds, options.timeout), options.seconds)
    if not profiler.observations:
        raise KeyboardInterrupt
    return profiler
