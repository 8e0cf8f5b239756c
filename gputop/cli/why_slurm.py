"""`gputop why --job`: one verdict for each Slurm job that runs, and the ending of each that is over."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from itertools import zip_longest

from msgspec import Struct

from gputop.base.errors import UsageError
from gputop.base.text import counted
from gputop.cli import status
from gputop.cli.options import SharedOptions
from gputop.cli.progress import show_watching
from gputop.cli.result import Result
from gputop.cli.sources import open_monitor
from gputop.collect.sampling_options import SamplingOptions, StackRequest
from gputop.config import Config
from gputop.findings.nodes.restored import JobIds
from gputop.findings.wording import on_nodes
from gputop.model import SCHEMA, Ending, Snapshot
from gputop.model.filters import Filters
from gputop.model.verdict import Verdict
from gputop.monitor.profiler import JobProfiler
from gputop.output.endings import ending_text, endings_document
from gputop.output.text import Style, finding_lines
from gputop.output.why import about_silent_gpus, verdicts_text
from gputop.slurm.chosen import ALL, ChosenJobs
from gputop.slurm.records import SlurmJob
from gputop.view.draw.lines import paragraph


class Judged(Struct, frozen=True):
    """The verdicts on a job that runs, and the last snapshot of each of its nodes."""

    job_id: str
    seconds: float
    verdicts: Sequence[Verdict]
    nodes: Sequence[Snapshot]

    @property
    def gaps(self) -> list[Snapshot]:
        """The nodes with only the findings that say why something there cannot be seen."""
        return [about_silent_gpus(node) if node.gpus else node for node in self.nodes]

    def document(self) -> dict[str, object]:
        hosts, findings = [node.host for node in self.nodes], [each for node in self.gaps for each in node.findings]
        about = {"schema": SCHEMA, "slurm_job_id": self.job_id, "host": hosts[0], "hosts": hosts}
        return (
            about | {"seconds": self.seconds, "verdicts": self.verdicts} | ({"findings": findings} if findings else {})
        )

    def text(self, style: Style) -> str:
        heading = f"Job {self.job_id}{on_nodes([node.host for node in self.nodes])}"
        parts = [style.text(paragraph(heading, style.prose_width, "accent")), verdicts_text(self.verdicts, style)]
        if not self.verdicts and (count := sum(len(node.gpus) for node in self.nodes)):
            parts.append(f"It was given {counted(count, 'GPU')}, and no process of it is seen there.")
        parts += (style.text(finding_lines(node, style)) for node in self.gaps if node.findings)
        return "\n".join(filter(None, parts))


class SlurmAnswers(Result, frozen=True):
    running: Sequence[Judged]
    endings: Mapping[str, Ending]

    def documents(self) -> list[object]:
        ended = endings_document(list(self.endings.values())) | {"slurm_job_ids": list(self.endings)}
        return [*(job.document() for job in self.running), *([ended] if self.endings else [])]

    def text(self, style: Style) -> str:
        ended = (ending_text(ending, style, f"Job {job_id}") for job_id, ending in self.endings.items())
        return "\n\n".join([*(job.text(style) for job in self.running), *ended])


def answers(options: SharedOptions, config: Config, seconds: float, *, whole_stacks: bool) -> SlurmAnswers:
    chosen = ChosenJobs(options.job)
    endings = dict(_endings(chosen, options, config))
    sampling = SamplingOptions(costly_seconds=0, stacks=StackRequest(Filters()))
    profilers: dict[JobIds, JobProfiler] = {}
    units = {ids: chosen.only(ids.shown, parts) for ids, parts in _units(chosen.running).items()}
    with ExitStack() as sources:
        for ids, unit in units.items():
            monitor = open_monitor(options, config, sampling, steady=False, chosen=unit)
            sources.enter_context(closing(monitor.source))
            profilers[ids] = JobProfiler(monitor, Filters(), whole_stacks=whole_stacks)
        rounds = zip_longest(*(each.watch(seconds, options.timeout) for each in profilers.values()), fillvalue=0.0)
        show_watching(map(max, rounds), seconds)
    if not all(profiler.observations for profiler in profilers.values()):
        raise KeyboardInterrupt
    endings |= _endings_of(job for unit in units.values() for job in unit.jobs if job.is_over)  # since we began
    is_seen = not profilers or any(profiler.has_gpus for profiler in profilers.values())
    judged = [_judged(ids, profiler) for ids, profiler in profilers.items()]
    return SlurmAnswers(judged, endings, status=status.OK if is_seen else status.NO_SNAPSHOT)


def _endings(chosen: ChosenJobs, options: SharedOptions, config: Config) -> Iterator[tuple[str, Ending]]:
    """Yields those of the named jobs that are over. Raises `UsageError` for a name that neither runs nor is over.

    While an array still runs, only its tasks that went wrong are told of.
    """
    for name in chosen.names:
        jobs = chosen.jobs if name == ALL else chosen.by_name[name]
        if name == ALL or not all(job.is_over and job.is_ours for job in jobs):
            chosen.only(name, jobs).check()
            yield from _endings_of(job for job in jobs if job.is_over and job.state != "COMPLETED")
        elif jobs:
            yield from _endings_of(jobs)
        else:
            from gputop.cli.slurm_endings import endings_of_forgotten_job

            if not (endings := list(endings_of_forgotten_job(name, options, config))):
                raise UsageError(f"Slurm knows no job {name}, and there is no slurm-{name}.out here: try --log FILE")
            yield from endings


def _endings_of(jobs: Iterable[SlurmJob]) -> Iterator[tuple[str, Ending]]:
    for job in jobs:
        from gputop.cli.slurm_endings import ending_of_slurm_job

        yield job.id, ending_of_slurm_job(job)


def _units(jobs: Sequence[SlurmJob]) -> dict[JobIds, list[SlurmJob]]:
    """What is judged as one: each task of an array by itself, and the parts of a heterogeneous job together."""
    units: dict[str, list[SlurmJob]] = {}
    for job in jobs:
        units.setdefault(job.id.partition("+")[0], []).append(job)
    return {JobIds(name, parts[0].raw_id): parts for name, parts in units.items()}


def _judged(ids: JobIds, profiler: JobProfiler) -> Judged:
    nodes = profiler.last_of_nodes
    seconds = max(profiler.seconds(node.host) for node in nodes)
    return Judged(ids.shown, seconds, profiler.verdicts_across_nodes(ids), nodes)
