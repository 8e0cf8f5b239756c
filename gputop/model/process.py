"""A process on a GPU."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import force_setattr

from gputop.base import commands
from gputop.model.fields import BYTES, CORE_PERCENT, COUNT, NUMBER, PERCENT, RATE, SECONDS, TEXT, Readings, reading
from gputop.model.host_memory import CgroupMemory, SharedMemory
from gputop.model.privacy import Public, PublicInProc
from gputop.model.programs import KERNEL, PROGRAMS, SERVER_WORDS, UNKNOWN, Program, framework_of, framework_with_part
from gputop.model.progress import Progress
from gputop.model.serving import ServerLog, Serving

Context = Literal["compute", "graphics", "mps"]
ThreadState = Literal["running", "sleeping", "disk", "stopped"]
ProcessKey = tuple[int, datetime | None]


class Software(Struct, frozen=True, kw_only=True):
    """What a process has loaded. The libraries and settings of another user's process are None."""

    frameworks: tuple[str, ...] = ()
    gpu_frameworks: tuple[str, ...] = ()
    """Those of them that may be the one that uses the GPU, the likeliest first."""
    version: str | None = None
    cuda_build: bool | None = None
    cuda_version: str | None = None
    cuda_libraries: tuple[str, ...] | None = None
    settings: Mapping[str, str] | None = None

    def __hash__(self) -> int:
        return hash(self.frameworks)  # `settings` has no hash


# A declaration reads best on one line.
# ruff: noqa: E501
# fmt: off
class HostSide(Readings, frozen=True, kw_only=True):
    """What a process does on the CPU, in the host's memory and on storage. Its workers are its descendants that are on no GPU."""

    state: PublicInProc[ThreadState | None] = reading("State", TEXT, "What its main thread does at this instant.")
    main_thread_percent: PublicInProc[float | None] = reading("Main thread", CORE_PERCENT, "CPU time of its main thread.")
    main_thread_wakeups_per_second: PublicInProc[float | None] = reading("Wakeups a second", NUMBER, "How often its main thread waits for something.")
    workers: PublicInProc[int | None] = reading("Workers", COUNT, "How many workers it has.")
    workers_busy: PublicInProc[int | None] = reading("Workers flat out", COUNT, "Workers that use most of a core, or more.")
    workers_cpu_percent: PublicInProc[float | None] = reading("Workers' CPU", CORE_PERCENT, "CPU time of its workers, where one core is the whole.")
    workers_on_disk: PublicInProc[int | None] = reading("Workers on disk", COUNT, "Workers that wait for storage at this instant.")
    cpu_wait_percent: PublicInProc[float | None] = reading("Waiting for a core", CORE_PERCENT, "Time in which its threads and workers were ready to run and had no core.")
    cpus_allowed: PublicInProc[int | None] = reading("Cores allowed", COUNT, "How many cores its affinity allows.")
    cpu_quota: PublicInProc[float | None] = reading("CPU quota, cores", NUMBER, "The tightest limit of its cgroups, in cores.")
    allocated_bytes: PublicInProc[int | None] = reading("Allocated", BYTES, "Its resident memory on the host, less mapped files and shared memory.")
    workers_allocated_bytes: PublicInProc[int | None] = reading("Workers' allocated", BYTES, "The sum of that for its workers. What they inherit counts for each.")
    read_bytes_per_second: int | None = reading("Storage read", RATE, "What it and its workers read from storage.")
    written_bytes_per_second: int | None = reading("Storage written", RATE, "What it and its workers write to storage.")

    @property
    def worker_cpu_percent(self) -> float | None:
        """The mean CPU use of one worker."""
        return self.workers_cpu_percent / self.workers if self.workers and self.workers_cpu_percent is not None else None


class MpsLimits(Readings, frozen=True, kw_only=True):
    """What MPS allows a client on one GPU: the tighter of its settings and the daemon's. None is no known limit.

    The figures are private, since they come from its environment.
    """

    thread_percent: float | None = reading("Thread limit", PERCENT, "The largest share of the GPU's threads that it may use.")
    memory_bytes: int | None = reading("Memory limit", BYTES, "The most memory that it may hold on this GPU.")


class Process(Readings, frozen=True, kw_only=True):
    """One process on one GPU. Only the driver's figures are known of a pid that cannot be seen from here."""

    pid: Public[int]
    user: PublicInProc[str | None] = None
    uid: PublicInProc[int | None] = None
    name: PublicInProc[str | None] = None
    title: str | None = None
    title_is_public: PublicInProc[bool | None] = None
    command: PublicInProc[str | None] = None
    server_command: PublicInProc[str | None] = None
    contexts: Public[tuple[Context, ...]] = ()
    mps_role: Public[Literal["server", "client"] | None] = None
    mps_server_pid: Public[int | None] = None
    mps_limits: Public[MpsLimits | None] = None
    mig_uuid: Public[str | None] = None
    framework: str | None = None
    gpu_memory_bytes: Public[int | None] = reading("GPU memory", BYTES, "Memory that the process holds on this GPU.")
    sm_percent: Public[float | None] = reading("SM", PERCENT, "Share of time in which its kernels ran.")
    cpu_percent: PublicInProc[float | None] = reading("CPU", CORE_PERCENT, "CPU time over the last interval, where one core is the whole.")
    host_memory_bytes: PublicInProc[int | None] = reading("Host memory", BYTES, "Its resident memory on the host.")
    idle_seconds: Public[float | None] = reading("Idle for", SECONDS, "How long it is known to have done no work on this GPU. It is 0 only while it works.")
    start_time: PublicInProc[datetime | None] = None
    ended: Public[bool | None] = None
    parent_pid: PublicInProc[int | None] = None
    launcher_pid: PublicInProc[int | None] = None
    launcher_name: PublicInProc[str | None] = None
    launcher_undid_nohup: bool | None = None
    left_behind_pids: tuple[int, ...] | None = None
    rank: int | None = None
    worker_pids: PublicInProc[tuple[int, ...] | None] = None
    container_id: PublicInProc[str | None] = None
    container_runtime: PublicInProc[str | None] = None
    pod_uid: PublicInProc[str | None] = None
    slurm_job_id: PublicInProc[str | None] = None
    in_slurm_cgroup: PublicInProc[bool | None] = None
    slurm_end_time: datetime | None = None
    software: PublicInProc[Software | None] = None
    host: PublicInProc[HostSide | None] = None
    cgroup_memory: PublicInProc[CgroupMemory | None] = None
    shared_memory: SharedMemory | None = None
    log: str | None = None
    progress: Progress | None = None
    server_log: ServerLog | None = None
    # fmt: on

    def __post_init__(self) -> None:
        """Gives two keys one meaning in every source, also in what an older gputop recorded or sends."""
        super().__post_init__()
        if not self.idle_seconds:
            force_setattr(self, "idle_seconds", 0 if self.sm_percent else None)
        if self.mps_role == "client" and self.mps_limits is None:
            force_setattr(self, "mps_limits", MpsLimits())

    @property
    def key(self) -> ProcessKey:
        """Tells this process from a later one with the same pid."""
        return self.pid, self.start_time

    @property
    def alias(self) -> str | None:
        """What says more than its name: its title, or for an engine without one, the script that has started it."""
        return self.title or (self.launcher_name if self.server_command else None)

    @property
    def label(self) -> str | None:
        """What its owner calls it."""
        return self.alias or self.name

    @property
    def start_timestamp(self) -> float | None:
        return round(self.start_time.timestamp(), 3) if self.start_time else None

    @property
    def computes(self) -> bool:
        return self.contexts != ("graphics",)

    @property
    def thread_limit_percent(self) -> float | None:
        return self.mps_limits.thread_percent if self.mps_limits else None

    @property
    def memory_limit_bytes(self) -> int | None:
        return self.mps_limits.memory_bytes if self.mps_limits else None

    @property
    def is_closed_to_us(self) -> bool:
        """Whether its libraries and settings cannot be read, as those of another user's process cannot."""
        return self.software is None or self.software.settings is None

    @property
    def is_stopped(self) -> bool:
        return self.host is not None and self.host.state == "stopped"

    @property
    def is_notebook(self) -> bool:
        return bool(KERNEL.search(self.command or ""))

    @property
    def program(self) -> Program:
        """What is known of its framework."""
        return PROGRAMS.get(self.framework or "", UNKNOWN)

    @property
    def framework_release(self) -> tuple[int, ...]:
        """The major and the minor version of its framework, as far as they are known."""
        version = self.software.version if self.software and self.framework else None
        return tuple(map(int, re.findall(r"\d{1,4}", version or "")[:2]))

    @property
    def is_python(self) -> bool:
        """Whether it runs in Python. A title hides the interpreter, but only Python's packages give a full version."""
        return self.program.is_python or len(self.framework_release) > 1 or commands.is_python(self.command or "")

    @property
    def is_training_script(self) -> bool:
        """Whether it is Python code for a training framework. A compiled program that links one is not."""
        return self.program.trains and self.is_python

    @property
    def is_server(self) -> bool:
        """Whether it looks like one that answers requests, and so rests when there are none."""
        serves = self.program.serves and self.name not in self.program.tools and not self.is_notebook
        return serves or bool(re.search(SERVER_WORDS, (self.name or "").lower()))

    @property
    def only_serves(self) -> bool:
        """Whether it is a known model server or a part of one, and no script that has an engine inside."""
        name = (self.launcher_name if self.server_command else self.name) or ""
        if framework_with_part(name):  # no server is above it
            return False
        return self.is_server and PROGRAMS.get(framework_of(name, self.command or "") or "", UNKNOWN).serves

    @property
    def serving(self) -> Serving | None:
        return self.server_log.serving if self.server_log else None

    @property
    def settings(self) -> Mapping[str, str]:
        """The GPU settings that it is known to have started with."""
        return (self.software and self.software.settings) or {}

    @property
    def slurm_printed_id(self) -> str | None:
        """Its Slurm job as squeue prints it, such as 12345_7. `slurm_job_id` may be another id of the same job."""
        task = f"{self.settings.get('SLURM_ARRAY_JOB_ID')}_{self.settings.get('SLURM_ARRAY_TASK_ID')}"
        names = (task, self.settings.get("SLURM_JOB_ID", "")) if self.slurm_job_id else ()
        return next((name for name in names if re.fullmatch(r"[0-9]{1,10}(_[0-9]{1,10})?", name)), None)

    def option(self, *names: str) -> str | None:
        """The value of the option with any of these names, "" for a switch, and None if it is not known to be set.

        An engine or a worker has the options of its server. A variable that stands in for the option counts too.
        """
        value = commands.option_value((self.server_command or self.command or "").split(" "), *names)
        in_settings = (self.settings.get(self.program.variables.get(name, "")) for name in names)
        return next(filter(None, in_settings), None) if value is None else value

    def has_option(self, *names: str) -> bool:
        return self.option(*names) is not None


class Bystander(Struct, frozen=True, kw_only=True):
    """A process that computes on no GPU, but is busy in a framework or may hold memory that nothing explains."""

    process: Process
    gpu_relative_pid: int | None = None
    holds_gpu_files: bool = False


class OutputDetails(Struct, frozen=True):
    """More of a job's output than a snapshot has. `losses` are spread evenly over its run, the oldest first."""

    log: str | None
    last_lines: tuple[str, ...]
    progress: Progress | None = None
    losses: tuple[float, ...] = ()


class ProcessDetails(Struct, frozen=True):
    """Facts that are read on request, and are in no snapshot. `ancestors` are pids and commands, the parent first."""

    command: str
    working_directory: str | None
    ancestors: tuple[tuple[int, str], ...]
    output: OutputDetails | None = None
    title: str | None = None
    """One that root gets only for a job that it has opened."""


class SignalOrder(Struct, frozen=True):
    """A signal that a person has confirmed. With `whole_job`, it goes to the launcher and the workers too."""

    number: int
    processes: tuple[Process, ...]
    whole_job: bool = False
    launcher_pid: int | None = None
    then_continue: bool = False
    release_mps: bool = True
