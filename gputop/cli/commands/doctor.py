"""`gputop doctor`: every finding in full, or whether one process is on a GPU, and if not, why not."""

from collections.abc import Iterable, Sequence
from contextlib import closing

from gputop.base.errors import UsageError
from gputop.cli import status
from gputop.cli.options import FILTERS, SOURCES, SharedOptions, pid_argument
from gputop.cli.result import Result
from gputop.cli.sources import filters_of, no_such_process, open_monitor, pid_meant
from gputop.collect.sampling_options import SamplingOptions
from gputop.config import Config
from gputop.findings.placement import placement
from gputop.findings.rule import RuleSettings
from gputop.model import Finding
from gputop.model.filters import Filters
from gputop.monitor import Observation
from gputop.monitor.profiler import JobProfiler
from gputop.output.doctor import machine_report, process_report
from gputop.output.text import Style

LIVE_SECONDS, RECORDED_SECONDS = 3, 8


class Options(SharedOptions, frozen=True):
    TAKES = ("json", "ascii", "store", *SOURCES, *FILTERS)

    process: int | None = pid_argument("is it on a GPU, and if not, why not?")


class MachineReports(Result, frozen=True):
    observations: Sequence[Observation]
    rules: RuleSettings
    is_this_machine: bool

    def documents(self) -> list[object]:
        return [each.snapshot for each in self.observations]

    def text(self, style: Style) -> str:
        return "\n\n".join(self._report(each, style) for each in self.observations)

    def _report(self, observation: Observation, style: Style) -> str:
        return machine_report(observation, self.rules, style, is_this_machine=self.is_this_machine)


class ProcessReports(MachineReports, frozen=True):
    """What each host that knows the process says of it. A host with no GPUs says why it has none."""

    pid: int
    profiler: JobProfiler

    def _report(self, observation: Observation, style: Style) -> str:
        snapshot = observation.snapshot
        report = process_report(self.pid, snapshot, self.rules, style, self.profiler.verdicts(snapshot.host))
        return report or super()._report(observation, style)


def run(options: Options, config: Config) -> Result:
    pid, filters = options.process and pid_meant(options.process, options), filters_of(options)
    monitor = open_monitor(options, config, SamplingOptions(costly_seconds=0, pid=pid), steady=False)
    with closing(monitor.source) as source:
        profiler = JobProfiler(monitor, Filters(pids=[pid or 0]))
        if pid and not options.json:
            list(profiler.watch(LIVE_SECONDS if source.keeps_pace else RECORDED_SECONDS, options.timeout))
        observations = monitor.look_twice(profiler.observations or monitor.observe(options.timeout), options.timeout)
    filters.check([each.snapshot for each in observations])
    if not pid:
        shown = [each.filtered(filters) for each in observations]
        findings = [finding for each in shown for finding in each.snapshot.findings]
        return MachineReports(shown, config.rules, source.is_this_machine, status=_status(observations, findings))
    shown = [each for each in observations if not each.snapshot.gpus or placement(pid, each.snapshot, config.rules)]
    if not shown and any(each.snapshot.ended_job_of(pid) for each in observations):
        raise UsageError(f"there is no process {pid}: its job has ended, and `gputop why {pid}` says why")
    if not shown:
        raise no_such_process(pid, options, config)
    findings = [finding for each in shown for finding in each.snapshot.findings if pid in finding.pids]
    return ProcessReports(shown, config.rules, False, pid, profiler, status=_status(observations, findings))


def _status(observations: Sequence[Observation], findings: Iterable[Finding]) -> int:
    if not any(each.snapshot.gpus for each in observations):
        return status.NO_SNAPSHOT
    return status.FINDINGS if any(finding.severity != "info" for finding in findings) else status.OK
