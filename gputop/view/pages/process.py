"""The page with the details of one process."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from gputop.base.units import duration_text, mebibytes
from gputop.findings.wording import who
from gputop.model import Ending, Gpu, HostSide, Job, Process, ProcessDetails
from gputop.model.fields import declared
from gputop.model.process import OutputDetails
from gputop.model.serving import Serving
from gputop.monitor import Observation
from gputop.view.draw.charts import captioned_charts
from gputop.view.draw.lines import Line, gap, labelled, paragraph, side_by_side
from gputop.view.pages.scrolling import ScrollingPage, finding_blocks, known_readings, section
from gputop.view.pages.signal_dialog import ask_to_signal
from gputop.view.parts import endings
from gputop.view.parts.alerts import INDENT, Block, alerts_of
from gputop.view.parts.job_output import last_lines, loss_chart, progress_lines
from gputop.view.parts.job_pane import NARROWEST_CHART, evidence_charts, verdict_blocks
from gputop.view.parts.process_rows import Row, process_type
from gputop.view.parts.readings import short_name
from gputop.view.state import DashboardState, Hint, hints_that_apply

CHART_HEIGHT = 3
READING_WIDTH = 39
NO_OUTPUT = OutputDetails(None, ())


class ProcessPage(ScrollingPage):
    def __init__(self, state: DashboardState, row: Row) -> None:
        super().__init__(state)
        self._row = row
        self._details: ProcessDetails | None = None

    def hints(self) -> Sequence[Hint]:
        return [*super().hints(), *hints_that_apply(("x", "signal", self.state.can_signal))]

    def press(self, key: str) -> bool:
        if key not in ("x", "f9"):
            return super().press(key)
        ask_to_signal(self.state, [self._row])
        return True

    def blocks(self, width: int) -> Iterator[Block]:
        observation = self.state.observation_of(self._row.snapshot.host)
        key = self._row.process.key
        placements = [(gpu, p) for gpu, p in observation.snapshot.placements() if p.key == key] if observation else []
        if observation and placements:
            held = observation.history.verdicts.get(key)
            verdict = held.verdict if held else None
            gpu, here = min(placements, key=lambda each: each[0].index != self._row.gpu.index)
            self._row = replace(self._row, snapshot=observation.snapshot, gpu=gpu, process=here, verdict=verdict)
        process = self._row.process
        if self.state.machine and placements and process.user:
            self._details = self.state.machine.details(process) or self._details

        yield Block([[(who(process), "strong"), ("" if placements else "  is no longer on a GPU", "warning")]])
        yield Block(labelled(self._command(process), width - 2, len("  Directory  ")))
        if observation and not placements and (ending := _ending_of(process, observation)):
            yield Block([[], [("How it ended", "accent")]])
            yield from endings.in_full(ending, width)
        output = (self._details and self._details.output) or self.state.made_up_output(process) or NO_OUTPUT
        progress = (self._row.progress or output.progress) if placements else None
        yield section(
            "Its load" if isinstance(progress, Serving) else "How far it is", progress_lines(progress, width - 2)
        )
        job = self._row.job if placements else None
        self.looks_into = process.pid if job else None
        if observation and job:
            yield from self._speed_blocks(job, observation, width)
        yield section("Its output", _output(output, process, width - 2))
        yield section("The process", labelled(self._facts(process), width - 2))
        if observation:
            yield from (
                section(_title(gpu), _charts(observation, gpu, p, width))
                for gpu, p in placements or [(self._row.gpu, process)]
            )
        yield section("On the host", _host_side(process, width))
        yield section("GPU settings at its start", _settings(process, width - 2))
        ancestors = self._details.ancestors if self._details else ()
        yield section("Ancestors", labelled(((str(pid), command) for pid, command in ancestors), width - 2, 11))
        yield from finding_blocks((a for a in alerts_of([self._row.snapshot]) if process.pid in a.finding.pids), width)

    def _speed_blocks(self, job: Job, observation: Observation, width: int) -> Iterator[Block]:
        from gputop.view.parts.live_places import live_places, not_live, without_places  # slow to import

        row, recent = self._row, observation.history.recent
        if self.state.look_into or (row.verdict and row.verdict.where):  # another host sends those of a stuck job
            where = live_places(job, row.verdict, recent, width - 2, is_mine=row.is_mine)
        else:
            where = not_live(width - 2)
        yield Block([[], *where, [], [("What limits its speed", "accent")]])
        yield from verdict_blocks(replace(row, verdict=row.verdict and without_places(row.verdict)), width)

    def _command(self, process: Process) -> Iterator[tuple[str, object]]:
        details = self._details
        yield "Notebook" if process.is_notebook else "Model", process.title or (details and details.title)
        yield "Command", (details and details.command) or process.command or "not visible from here"
        yield "Server", process.server_command
        yield "Directory", details and (details.working_directory or "closed to you")

    def _facts(self, process: Process) -> Iterator[tuple[str, object]]:
        software, age = process.software, self._row.age
        if process.start_time and age is not None:
            yield "Started", f"{process.start_time.astimezone():%Y-%m-%d %H:%M:%S}, {duration_text(age)} ago"
        yield "Framework", process.framework and f"{process.framework} {(software and software.version) or ''}"
        yield "CUDA libraries", ", ".join((software and software.cuda_libraries) or ()) or None
        yield "Type", process_type(process)
        yield "Its MPS server", process.mps_server_pid
        if limits := process.mps_limits:
            yield "MPS threads", limits.thread_percent and f"at most {limits.thread_percent:g}%"
            yield (
                "MPS memory",
                limits.memory_bytes and f"at most {mebibytes(limits.memory_bytes)} of GPU {self._row.gpu.index}",
            )
        yield "Rank", process.rank
        yield "Its launcher", process.launcher_pid and f"{process.launcher_pid} {process.launcher_name or ''}"
        yield "Slurm job", process.slurm_job_id
        yield "Pod", process.pod_uid
        yield "Container", process.container_id and f"{process.container_id} {process.container_runtime or ''}"
        yield from known_readings(process, (declared(Process)[name] for name in ("cpu_percent", "host_memory_bytes")))


def _ending_of(process: Process, observation: Observation) -> Ending | None:
    told = (event for event in reversed(observation.recent_events) if event.ending and event.job)
    return next((event.ending for event in told if process.pid in event.pids), None)


def _output(output: OutputDetails, process: Process, cells: int) -> list[Line]:
    log = output.log or process.log
    path = paragraph(log, cells, "dim", lead=[gap(INDENT)]) if log else []
    return [*loss_chart(output.losses, cells), *path, *last_lines(output.last_lines, cells)]


def _host_side(process: Process, width: int) -> list[Line]:
    facts = list(known_readings(process.host, declared(HostSide).values())) if process.host else []
    limits = {"Cgroup memory left": process.cgroup_memory, "/dev/shm left": process.shared_memory}
    facts += [(label, mebibytes(memory.free_bytes)) for label, memory in limits.items() if memory]
    return side_by_side(labelled(facts, READING_WIDTH), READING_WIDTH, width)


def _title(gpu: Gpu) -> str:
    return f"On GPU {gpu.index}, {short_name(gpu)}"


def _charts(observation: Observation, gpu: Gpu, process: Process, width: int) -> list[Line]:
    history = observation.history
    charts = evidence_charts(history, gpu, process)[:4]
    across = 4 if width >= 4 * NARROWEST_CHART else 2
    return captioned_charts(charts, across, width, CHART_HEIGHT, history.step_seconds)


def _settings(process: Process, width: int) -> list[Line]:
    if process.software is None:
        return []
    if process.software.settings is None:
        return [[("  closed to you", "dim")]]
    return labelled(process.settings.items(), width) or [[("  none", "dim")]]
